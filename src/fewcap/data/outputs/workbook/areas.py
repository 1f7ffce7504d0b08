"""Addresses of cells and ranges, as "B2:D9". Rows and columns count from 0."""

from typing import NamedTuple

from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384


class Area(NamedTuple):
    """A range, which includes its last row and column."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, text: str) -> "Area":
        left, top, right, bottom = range_boundaries(text)  # whole rows and columns lack two of these
        return cls((top or 1) - 1, (left or 1) - 1, (bottom or MAX_ROWS) - 1, (right or MAX_COLUMNS) - 1)

    def __str__(self) -> str:
        return f"{address(self.top, self.left)}:{address(self.bottom, self.right)}"

    def overlaps(self, other: "Area") -> bool:
        shares_rows = self.top <= other.bottom and other.top <= self.bottom
        return shares_rows and self.left <= other.right and other.left <= self.right

    def grown(self, bottom: int, right: int) -> "Area":
        return self._replace(bottom=max(self.bottom, bottom), right=max(self.right, right))


def address(row: int, column: int) -> str:
    return f"{get_column_letter(column + 1)}{row + 1}"


def place_of(cell: str) -> tuple[int, int]:
    """An address's row and column."""
    letters = cell.rstrip("0123456789")
    return int(cell[len(letters) :]) - 1, column_index_from_string(letters) - 1
