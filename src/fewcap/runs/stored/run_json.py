"""A lenient reader of a run's JSON files. The page and the audit must start without torch, which `folder` needs."""

import json
from pathlib import Path
from typing import Any


def record_of(run: Path | None, name: str) -> dict[str, Any]:
    """Empty if the file cannot be read."""
    try:
        return dict(json.loads((run / name).read_bytes())) if run else {}
    except (OSError, ValueError, TypeError):
        return {}
