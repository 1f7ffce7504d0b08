"""Checking and overriding the frozen dataclasses that configure each part."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, reduce
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, StrictBool, TypeAdapter, ValidationError

from fewcap.runtime.errors import FewcapError

T = TypeVar("T")

Changes = Mapping[str, Any]  # a nested table of settings

Switch = StrictBool
Count = Annotated[int, Field(strict=True, ge=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]
Weight = Annotated[float, Field(strict=True, ge=0)]
Positive = Annotated[Weight, Field(gt=0)]
Share = Annotated[Weight, Field(le=1)]
BelowOne = Annotated[Weight, Field(lt=1)]
Rate = Annotated[Positive, Field(le=1)]


class Config:
    """The base of every dataclass of settings."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)


def validated(kind: type[T], values: Changes) -> T:
    """Settings from a nested table. An unknown key or a bad value is an error that names it."""
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as errors:
        error = errors.errors()[0]
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "unexpected_keyword_argument":
        raise FewcapError(f"unknown setting {name!r}")
    if error["type"] == "value_error":
        raise FewcapError(str(error["ctx"]["error"]))
    rule = "should be a table of settings" if error["type"] == "dataclass_type" else error["msg"].removeprefix("Input ")
    raise FewcapError(f"{name} {rule}, not {error['input']!r}")


def override(config: T, *layers: Changes) -> T:
    """A copy with each layer of changes applied in turn."""
    return validated(type(config), reduce(merge, layers, asdict(config)))  # type: ignore[call-overload]


def merge(first: Changes, second: Changes) -> dict[str, Any]:
    merged = dict(first)
    for key, value in second.items():
        both = isinstance(value, Mapping) and isinstance(first.get(key), Mapping)
        merged[key] = merge(first[key], value) if both else value
    return merged


def flatten(table: Changes, prefix: str = "") -> dict[str, Any]:
    """With names such as "model.width"."""
    flat = {}
    for key, value in table.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value})
    return flat


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
