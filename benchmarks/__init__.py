"""The timings in docs/speed.md. `python -m benchmarks --help` tells how to run them."""
