"""The report.html of a run of several fields."""

import random
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import Problem, by_kind
from fewcap.report.rendering import embedded, render

SHOWN, SIDE = 18, 224


def fields_page(
    out: Path,
    images: Path,
    bands: str,
    metrics: Mapping[str, Mapping[str, Any]],
    drafts: Mapping[str, Mapping[str, Draft]],
    given: Mapping[str, Mapping[str, str]],
    problems: Sequence[Problem],
) -> str:
    """`metrics` and `drafts` are by field. `given` has each image's own cells."""
    names = sorted({name for column in drafts.values() for name in column if (images / name).exists()})
    rows = [
        (embedded(images / name, SIDE, bands), name, {field: column.get(name) for field, column in drafts.items()})
        for name in random.Random(0).sample(names, min(SHOWN, len(names)))
    ]
    flags = {field: Counter(flag for one in column.values() for flag in one.flags) for field, column in drafts.items()}
    facts = {"name": out.resolve().name, "out": shlex.quote(str(out)), "problems": by_kind(problems)}
    return render("fields.html", metrics=metrics, drafts=drafts, flags=flags, rows=rows, given=given, **facts)
