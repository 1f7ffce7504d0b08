"""A folder of images with its captions, and how it is split."""
