"""Scene graphs of sentences and of images, and the distance between them."""
