"""The error that a user's mistake raises."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class FewcapError(ValueError):
    """A problem with the input or the settings. The message is one line, and names the cause."""


class CannotKeep(FewcapError):
    """Filling the user's workbook would lose or spoil a part of it."""


@contextmanager
def naming(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Put a file's name before the message of a `FewcapError`, or of an error of the kinds in `also`."""
    kinds: tuple[type[Exception], ...] = (FewcapError, *also)
    try:
        yield
    except kinds as error:
        raise FewcapError(f"{path}: {error}") from None


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    """Look a name up in a table of methods, captioners or the like."""
    if name not in table:
        raise FewcapError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    return table[name]
