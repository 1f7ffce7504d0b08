"""The runs of three words that the user's captions have. The search prefers them, which makes its captions plainer.

With a few hundred captions, most of a word-level captioner's broken sentences have a run that no person wrote.

Axes: V tokens, T positions.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.sources.words.vocabulary import END, UNKNOWN, Caption

MOST_CAPTIONS = 2000  # more teach the captioner these runs anyway, and the table would grow large


class KnownPhrases:
    def __init__(self, runs: Sequence[Sequence[int]], tokens: int, device: torch.device) -> None:
        self._tokens, table = tokens, torch.tensor(runs)
        starts, rows = (table[:, 0] * tokens + table[:, 1]).unique(return_inverse=True)
        is_new = torch.ones(len(starts), tokens, dtype=torch.bool)
        is_new[rows, table[:, 2]] = False
        self._starts, self._is_new = starts.to(device), is_new.to(device)

    def new_next(self, said: Tensor) -> Tensor:
        """[rows, V]: True for the tokens that would make a new run, after those `said` [rows, T]."""
        last = F.pad(said, (2, 0), value=END)[:, -2:]
        rows, is_known = self._find(last[:, 0], last[:, 1])
        return self._is_new[rows] | ~is_known[:, None]

    def count_new(self, captions: Tensor) -> Tensor:
        """[rows]: the new runs of captions [rows, T], which are padded with END."""
        padded = F.pad(captions, (2, 0), value=END)
        rows, is_known = self._find(padded[:, :-2], padded[:, 1:-1])
        is_said = F.pad(captions[:, :-1] != END, (1, 0), value=True)
        return ((self._is_new[rows, captions] | ~is_known) & is_said).sum(1)

    def _find(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        starts = first * self._tokens + second
        rows = torch.searchsorted(self._starts, starts).clamp_max(len(self._starts) - 1)
        return rows, self._starts[rows] == starts


def runs_of(captions: Sequence[Caption]) -> list[tuple[int, int, int]]:
    padded = ([END, END, *caption] for caption in captions if len(captions) <= MOST_CAPTIONS)
    return sorted({run for one in padded for run in zip(one, one[1:], one[2:], strict=False) if UNKNOWN not in run})
