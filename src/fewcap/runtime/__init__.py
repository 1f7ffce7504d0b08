"""Processes, devices, storage, progress and other plumbing."""
