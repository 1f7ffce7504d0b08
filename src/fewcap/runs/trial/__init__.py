"""Trying a model on held-out images, to learn what the saved one should be."""
