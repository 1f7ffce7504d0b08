"""The `fewcap` command."""
