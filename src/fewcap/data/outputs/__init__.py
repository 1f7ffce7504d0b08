"""Captions on their way out, one writer a format. None replaces a caption that a person wrote."""
