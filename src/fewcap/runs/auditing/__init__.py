"""A measured error rate, from a random sample of drafts that a person marks."""
