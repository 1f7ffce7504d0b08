"""Captioners: they take images, and give and score text. `protocol.py` says how."""
