"""What a row's other cells say of a choice or of its tags."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from fewcap.model.fields.field import Field, key_of
from fewcap.model.fields.mentions import Mentions
from fewcap.model.fields.schema import Row

SMOOTHING = 2.0  # rows' worth of the usual shares


class Hints:
    def __init__(self, field: Field, rows: Iterable[Row]) -> None:
        self._mentions, self._with = Mentions(field.values), defaultdict[tuple[str, str], list[list[int]]](list)
        labelled = [(row, field.numbers(row[field.name])) for row in rows if field.name in row]
        for row, numbers in labelled:
            for column, value in row.items():
                self._with[column, key_of(value)].append(numbers)
        counts = Counter(number for _, numbers in labelled for number in numbers)
        self._usual = torch.tensor([(counts[n] + 0.5) / (len(labelled) + 1) for n in range(len(field.values))])

    def of(self, rows: Sequence[Row], column: str, own: Sequence[list[int]] = ()) -> Tensor:
        """[rows, values, 2]: whether the cell mentions each value, and how much likelier that is beside this cell.

        Both are zero for an empty cell. `own` has the values of rows that it has counted, to leave them out.
        """
        found = torch.zeros(len(rows), len(self._usual), 2)
        for n, cell in ((n, row[column]) for n, row in enumerate(rows) if column in row):
            found[n, self._mentions.stated(cell), 0] = 1
            alike = self._with.get((column, key_of(cell)), [])
            counts = torch.tensor([m for numbers in alike for m in numbers], dtype=torch.long).bincount(
                minlength=len(self._usual)
            )
            counts[own[n] if own else []] -= 1
            found[n, :, 1] = ((counts / self._usual + SMOOTHING) / (len(alike) - bool(own) + SMOOTHING)).log()
        return found
