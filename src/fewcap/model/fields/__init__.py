"""A model that fills several fields of each image's record: free texts, choices from a list, and sets of tags."""
