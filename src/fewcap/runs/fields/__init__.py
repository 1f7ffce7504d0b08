"""A run that fills several fields. Each has a folder in the run's, and edits and a record of its own."""
