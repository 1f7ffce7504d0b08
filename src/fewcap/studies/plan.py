"""A study's file: which settings to run, with which seeds."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from fewcap.data.collection.reading import Item
from fewcap.model import migrations
from fewcap.runs.stored.folder import settings_of
from fewcap.runtime.config import flatten
from fewcap.runtime.errors import FewcapError, choose, naming
from fewcap.settings.registry import METHODS
from fewcap.settings.request import Request
from fewcap.settings.run_settings import Settings, read_settings

NAMED = {path.stem: path for path in sorted((Path(__file__).parent / "named").glob("*.toml"))}
SECTIONS = {"seeds": list, "settings": dict, "rows": dict, "grid": dict}
DEFAULTS = {"write_captions": False}


@dataclass(frozen=True)
class Trial:
    """One run of a study."""

    row: str
    settings: Settings
    baseline: str  # the row that it is compared with
    request: Request = field(compare=False)
    stored: str = ""  # the folder of its run, if that has begun

    @property
    def folder(self) -> str:
        """Named for the settings, so that rows and studies share a run, and a changed row gets a new one."""
        return self.stored or hashlib.sha256(json.dumps(asdict(self.settings)).encode()).hexdigest()[:12]


def place_trials(trials: Sequence[Trial], items: list[Item], runs: Path) -> list[Trial]:
    """With the settings for this collection's language, or those of a run in the folder that is the same trial."""
    stored, placed = {}, []
    for folder in sorted(runs.glob("*")):
        with suppress(FewcapError):  # another study's, whose captioner may not be installed
            stored[settings_of(folder)] = folder.name
    for trial in trials:
        with naming(Path(trial.row)):
            settings = trial.request.for_collection(items)
        earlier = migrations.as_run_8(trial.settings, flatten(trial.request.asked))
        settings = earlier if earlier in stored and settings not in stored else settings
        placed.append(replace(trial, settings=settings, stored=stored.get(settings, "")))
    return placed


def find_study(name: str) -> Path:
    return Path(name) if Path(name).is_file() or Path(name).suffix else choose("study", name, NAMED | {"suite": Path()})


def read_plan(
    path: Path,
    preset: str | None,
    changes: Mapping[str, Any],
    seeds: Sequence[int],
    only: Sequence[str],
) -> list[Trial]:
    """Each row, at each point of the grid, with each seed. `preset`, `changes` and `seeds` override the file's."""
    plan = read_settings(path)
    with naming(path):
        for key, value in plan.items():
            if not isinstance(value, kind := choose("section", key, SECTIONS)):
                raise FewcapError(f"{key} must be a {'list' if kind is list else 'table'}")
        grid = flatten(plan.get("grid", {}))
        if bad := [name for name, values in grid.items() if not (isinstance(values, list) and values)]:
            raise FewcapError(f"{bad[0]} in the grid must be a list of values")
        rows = plan.get("rows") or {"": {}}
        if bad := [name for name, row in rows.items() if not isinstance(row, dict)]:
            raise FewcapError(f"the row {bad[0]!r} must be a table of settings")
        trials, points = [], [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        for name, row in ({name: choose("row", name, rows) for name in only} or rows).items():
            for point in points:
                label, baseline = _label(name, point), _label(next(iter(rows)), point if len(rows) > 1 else points[0])
                layers = (DEFAULTS, plan.get("settings", {}), row, point, changes)
                wanted = {key: value for layer in layers for key, value in flatten(layer).items()}
                own_preset, own_seeds = wanted.pop("preset", None), wanted.pop("seeds", plan.get("seeds", [0]))
                if "seed" in wanted or not (isinstance(own_seeds, list) and own_seeds):
                    raise FewcapError("give the seeds as a list, as in seeds = [0, 1, 2]")
                if not ((method := METHODS.get(str(wanted.get("method")))) and method.uses_corpus):
                    wanted.pop("corpus", None)
                for seed in seeds or own_seeds:
                    request = Request.of(_nest(wanted), preset=preset or own_preset, seed=seed, fallback=False)
                    trials.append(Trial(label, request.settings(), baseline, request))
    return list(dict.fromkeys(trials))


def _label(row: str, point: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [row, *(f"{key} = {value}" for key, value in point.items())])) or "defaults"


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, key = name.split(".")
        table = reduce(lambda outer, section: outer.setdefault(section, {}), sections, nested)
        if not isinstance(table, dict):
            raise FewcapError(f"{name}: {sections[-1]} is given both a value and a table of settings")
        table[key] = value
    return nested
