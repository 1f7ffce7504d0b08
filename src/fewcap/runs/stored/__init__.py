"""A run's folder: its files, and opening or updating a finished one."""
