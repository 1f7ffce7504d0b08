"""A trained model: its parts, its files and what users call."""
