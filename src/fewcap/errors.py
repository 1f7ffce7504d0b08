"""The error that a user's mistake raises."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class FewcapError(ValueError):
    """A problem with the input or the settings. The message is one line, and names the cause."""


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    """Look a name up in a table of methods, captioners or the like."""
    if name not in table:
        raise FewcapError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    return table[name]
