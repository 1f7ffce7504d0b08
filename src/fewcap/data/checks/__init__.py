"""Checks that find problems in a collection, for `inspect` and for warnings."""
