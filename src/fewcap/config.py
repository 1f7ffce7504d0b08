"""Checking and overriding the frozen dataclasses that configure each part."""

import math
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from fewcap.errors import FewcapError, choose

Config = TypeVar("Config")


def require(config: object, rule: str, holds: Callable[[Any], bool], *names: str) -> None:
    for name in names:
        if not holds(value := getattr(config, name)):
            raise FewcapError(f"{name} must be {rule}, not {value!r}")


def override(config: Config, changes: Mapping[str, Any], section: str = "") -> Config:
    """A copy with nested `changes` applied. An unknown key or a value of the wrong type is an error."""
    types = get_type_hints(type(config))
    values = {}
    for key, value in changes.items():
        wanted = choose(f"setting in [{section}]" if section else "setting", key, types)
        name = f"{section}.{key}" if section else key
        if is_dataclass(wanted):
            if not isinstance(value, Mapping):
                raise FewcapError(f"{name} must be a table of settings, not {value!r}")
            value = override(getattr(config, key), value, name)
        elif get_origin(wanted) is Literal:
            choose(name, str(value), dict.fromkeys(get_args(wanted)))
        elif wanted is float and type(value) in (int, float) and math.isfinite(value):
            value = float(value)
        elif wanted is float or type(value) not in (get_args(wanted) or (wanted,)):
            raise FewcapError(f"{name} must be of type {getattr(wanted, '__name__', wanted)}, not {value!r}")
        values[key] = value
    return replace(config, **values)  # type: ignore[type-var]
