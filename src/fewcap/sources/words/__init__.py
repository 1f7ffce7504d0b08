"""Captioners that are trained from nothing, with a token for each word of the user's captions."""
