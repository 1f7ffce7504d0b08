"""The scene graphs of images, and the distance between those and the graphs of captions."""
