"""Rewriting the references in a formula or a range, after rows were inserted in one sheet."""

import re
from dataclasses import dataclass

from fewcap.data.outputs.workbook.areas import MAX_ROWS
from fewcap.runtime.errors import CannotKeep

_WORD = r"""[^\s"'!(),;:+\-*/^&=<>{}%@\#\[\]]"""
_COLUMN = r"\$?[A-Za-z]{1,3}"
_CELL = rf"{_COLUMN}\$?\d+"
# Texts, names and tables' columns are matched whole, so that nothing inside one is taken for a reference.
TOKEN = re.compile(
    rf""" "(?:[^"]|"")*"
    | (?: (?P<sheet> '(?:[^']|'')+' | (?:\[\d+\])? {_WORD}+ (?::{_WORD}+)? ) ! )?
      (?: (?P<cells> {_CELL}(?::{_CELL})? | \$?\d+:\$?\d+ | {_COLUMN}:{_COLUMN} ) (?!{_WORD}|[(!\[]) | {_WORD}+ )
    | \[ (?:'.|[^\]'])* \]""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"\d+")


def sheet_of(token: re.Match[str]) -> str:
    return (token["sheet"] or "").strip("'").replace("''", "'")


@dataclass(frozen=True)
class Insertion:
    title: str  # of the sheet
    at: int  # the first row that moves down, from 0
    count: int

    def row(self, row: int) -> int:
        return min(row + self.count, MAX_ROWS - 1) if row >= self.at else row

    def cells(self, text: str) -> str:
        """A row's number, an address or a range."""
        return _NUMBER.sub(lambda number: str(self.row(int(number[0]) - 1) + 1), text)

    def formula(self, text: str, is_local: bool) -> str:
        """`is_local` says whether a reference that names no sheet means this one."""
        if "INDIRECT(" in text.upper() and '"' in text and (is_local or "!" in text):
            raise self._refusal(f"the formula {text[:80]!r} builds its address from text")
        return TOKEN.sub(lambda token: self._token(token, is_local), text)

    def _token(self, token: re.Match[str], is_local: bool) -> str:
        if token[0].startswith('"#'):  # a link within the workbook, as in HYPERLINK("#Photos!A2")
            return f'"{self.formula(token[0][1:-1], is_local)}"'
        if not token["cells"]:
            return token[0]
        sheet = sheet_of(token)
        moved = token[0].removesuffix(token["cells"]) + self.cells(token["cells"])
        if ":" in sheet and "[" not in sheet and moved != token[0]:
            raise self._refusal(f"the reference {token[0]} spans several sheets")
        return moved if (sheet.casefold() == self.title.casefold() if sheet else is_local) else token[0]

    def _refusal(self, reason: str) -> CannotKeep:
        return CannotKeep(f"rows of the sheet {self.title!r} must move down, and {reason}")
