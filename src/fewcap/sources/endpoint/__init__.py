"""Captions from a large model behind an OpenAI-compatible server."""
