"""Collections of images and captions, their file formats and their splits."""
