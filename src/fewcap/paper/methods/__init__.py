"""The semi-supervised and unpaired systems that the paper compares with, one to a file, and what they share."""
