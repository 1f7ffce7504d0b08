"""The 16 systems that the paper compares with, and detectors' regions. `settings/registry.py` loads each on use."""
