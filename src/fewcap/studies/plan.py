"""A study's file: which settings to run, with which seeds."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from fewcap.errors import FewcapError, choose, naming
from fewcap.methods import METHODS
from fewcap.methods.base import Method
from fewcap.training.run_folder import FORMAT_VERSION
from fewcap.training.settings import Settings, read_settings, resolve

NAMED = {path.stem: path for path in sorted((Path(__file__).parent / "named").glob("*.toml"))}
SECTIONS = {"seeds": list, "settings": dict, "rows": dict, "grid": dict}
DEFAULTS = {"write_captions": False}


@dataclass(frozen=True)
class Trial:
    """One run of a study."""

    row: str
    settings: Settings
    baseline: str = ""  # the row that it is compared with

    @property
    def folder(self) -> str:
        """Named for the settings, so that rows and studies share a run, and a changed row gets a new one."""
        usual = _flatten(asdict(Settings()))  # a setting that a later release adds must not rename the folder
        changed = {name: value for name, value in _flatten(asdict(self.settings)).items() if value != usual[name]}
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:12]


def find_study(name: str) -> Path:
    return Path(name) if Path(name).is_file() or Path(name).suffix else choose("study", name, NAMED)


def read_plan(
    path: Path,
    preset: str,
    changes: Mapping[str, Any],
    seeds: Sequence[int],
    only: Sequence[str],
    version: int = FORMAT_VERSION,
) -> list[Trial]:
    """Each row, at each point of the grid, with each seed. `changes` and `seeds` override the file's."""
    plan = read_settings(path)
    with naming(path):
        for key, value in plan.items():
            if not isinstance(value, kind := choose("section", key, SECTIONS)):
                raise FewcapError(f"{key} must be a {'list' if kind is list else 'table'}")
        grid = _flatten(plan.get("grid", {}))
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
                wanted = {key: value for layer in layers for key, value in _flatten(layer).items()}
                own_preset, own_seeds = wanted.pop("preset", preset), wanted.pop("seeds", plan.get("seeds", [0]))
                if "seed" in wanted or not (isinstance(own_seeds, list) and own_seeds):
                    raise FewcapError("give the seeds as a list, as in seeds = [0, 1, 2]")
                if not METHODS.get(str(wanted.get("method")), Method).uses_corpus:
                    wanted.pop("corpus", None)
                for seed in seeds or own_seeds:
                    settings = resolve(str(own_preset), _nest(wanted), {"seed": seed, "fallback": False}, version)
                    trials.append(Trial(label, settings, baseline))
    return list(dict.fromkeys(trials))


def _label(row: str, point: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [row, *(f"{key} = {value}" for key, value in point.items())])) or "defaults"


def _flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in table.items():
        flat.update(_flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value})
    return flat


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, key = name.split(".")
        table = reduce(lambda outer, section: outer.setdefault(section, {}), sections, nested)
        if not isinstance(table, dict):
            raise FewcapError(f"{name}: {sections[-1]} is given both a value and a table of settings")
        table[key] = value
    return nested
