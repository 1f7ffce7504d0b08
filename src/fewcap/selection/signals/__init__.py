"""One file a signal. Each gives a cost for every candidate of every image."""
