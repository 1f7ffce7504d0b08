"""The folder of fewcap's cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("FEWCAP_CACHE") or user_cache_path("fewcap")).expanduser()
