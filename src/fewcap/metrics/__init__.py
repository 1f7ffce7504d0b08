"""Caption scorers."""
