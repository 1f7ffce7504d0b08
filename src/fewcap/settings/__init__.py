"""A run's settings, and the captioners and methods that they name."""
