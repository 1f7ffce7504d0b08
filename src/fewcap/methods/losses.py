"""The terms of the loss, and their means over all the processes that share a batch."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.metrics.cider import CiderD
from fewcap.runtime import processes
from fewcap.runtime.devices import send
from fewcap.sources.protocol import Captioner, Reward, Targets, TokenValues

Term = Tensor | Targets  # a loss, or an XE loss that is yet to be computed


def compute_terms(captioner: Captioner, terms: Mapping[str, Term], smoothing: float) -> dict[str, Tensor]:
    """Each term's value. All `Targets` share one pass through the captioner, and each gives its mean XE."""
    values = {name: term for name, term in terms.items() if isinstance(term, Tensor)}
    if targets := {name: term for name, term in terms.items() if isinstance(term, Targets)}:
        losses, owners, lengths = captioner.token_losses(list(targets.values()), smoothing)
        start = 0
        for name, term in targets.items():
            stop = start + len(term.texts)
            total = losses @ ((start <= owners) & (owners < stop)).to(losses)
            values[name] = processes.part_of_mean(total, sum(lengths[start:stop]))
            start = stop
    return {name: values[name] for name in terms}


def mean(values: Tensor) -> Tensor:
    """This process's part of the mean of all the processes' values; zero if there are none."""
    return processes.part_of_mean(values.sum(), len(values))


def policy_gradient(log_probs: TokenValues, advantages: Tensor) -> Tensor:
    """A loss whose gradient raises each caption's likelihood by its advantage, for each token of the batch."""
    weights = send(advantages.flatten().to(log_probs.values.dtype), log_probs.values.device)
    return mean(-weights[log_probs.owners] * log_probs.values)


class CiderReward:
    """CIDEr-D, where the end counts as a word, so that a caption gains nothing by stopping at "with a"."""

    def __init__(self, references: Sequence[Sequence[str]], language: Language) -> None:
        self._language = language
        self._scorer = CiderD([[self._tokens(text, True) for text in group] for group in references])

    def of_images(self, images: Sequence[int]) -> Reward:
        def reward(texts: Sequence[str], finished: Sequence[bool], rows: Sequence[int]) -> np.ndarray:
            return self._scorer.scores(list(map(self._tokens, texts, finished)), [images[row] for row in rows])

        return reward

    def _tokens(self, text: str, finished: bool) -> list[str]:
        return self._language.words(text) + [""] * finished
