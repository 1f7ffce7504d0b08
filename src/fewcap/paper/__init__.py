"""The 16 systems that the paper compares with, and detectors' regions. `training/registry.py` loads each on use."""
