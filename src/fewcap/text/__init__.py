"""The tokeniser and the vocabulary."""
