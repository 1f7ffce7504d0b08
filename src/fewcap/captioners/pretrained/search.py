"""Writing captions, by beam search or by sampling. An image's captions share one cache of its prompt.

Axes: B images that are not yet done, w captions of each that are still being written, k choices of a next token.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from fewcap.captioners.pretrained.decoder import Decoder, Ids, Row

SPARE = 8  # choices beyond those wanted, since some may be refused as loops


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    log_prob: float

    @property
    def mean_nll(self) -> float:
        return -self.log_prob / len(self.tokens)


class Choice(NamedTuple):
    parent: int
    token: int
    log_prob: float  # of the token


# From the choices of each of an image's open captions, those captions, and how many more are wanted.
Strategy = Callable[[list[list[Choice]], list[Hypothesis], int], list[Choice]]


@dataclass(frozen=True)
class Limits:
    """What the described captions show a caption to be like."""

    length: int  # in tokens, counting the end
    loop: int  # no run of this many tokens comes twice
    lines: int = 1

    @classmethod
    def of(cls, texts: Sequence[str], encode: Callable[[str], Ids]) -> "Limits":
        captions = list(map(encode, texts))
        repeats = sorted(map(_longest_repeat, captions))
        length, loop = math.ceil(1.25 * max(map(len, captions))) + 2, max(3, repeats[int(0.95 * len(repeats))] + 1)
        return cls(length, loop, max(len(text.splitlines()) for text in texts))

    def looping(self, tokens: Ids) -> set[int]:
        """The next tokens that would make a loop."""
        size = self.loop - 1
        return {tokens[n + size] for n in range(len(tokens) - size) if tokens[n : n + size] == tokens[-size:]}


def beams(choices: list[list[Choice]], captions: list[Hypothesis], wanted: int) -> list[Choice]:
    """The beam narrows by one as each caption ends."""
    every = (choice for some in choices for choice in some)
    return sorted(every, key=lambda choice: -captions[choice.parent].log_prob - choice.log_prob)[:wanted]


def samples(top_k: int, temperature: float) -> Strategy:
    def draw(choices: list[list[Choice]], captions: list[Hypothesis], wanted: int) -> list[Choice]:
        each = [some[:top_k] for some in (choices if len(choices) == wanted else choices * wanted)]
        odds = [(torch.tensor([choice.log_prob for choice in some]) / temperature).softmax(0) for some in each]
        return [some[int(chances.multinomial(1))] for some, chances in zip(each, odds, strict=True)]

    return draw


@torch.no_grad()
def search(
    decoder: Decoder, rows: Sequence[Row], count: int, k: int, strategy: Strategy, limits: Limits, end: int, never: Ids
) -> tuple[list[list[Hypothesis]], Tensor]:
    """`count` captions for each row, and the log-probabilities of any captions that the rows came with."""
    from transformers import DynamicCache

    read = decoder.read(rows, cache := DynamicCache())
    device, states, visible = read.last.device, read.last[:, None], read.is_prompt[:, None]
    starts = read.is_prompt.sum(1, keepdim=True)
    done: list[list[Hypothesis]] = [[] for _ in rows]
    active, captions = list(range(len(rows))), [[Hypothesis((), 0.0)] for _ in rows]
    for step in range(limits.length):
        log_probs = decoder.predict(states)
        log_probs[..., [*never, *[end] * (step == 0)]] = -torch.inf
        best = log_probs.topk(min(k + SPARE, log_probs.shape[2] - len(never) - 1))
        kept, parents, following = [], [], []
        for place, (values, tokens) in enumerate(zip(best.values.tolist(), best.indices.tolist(), strict=True)):
            open_, ended = captions[place], done[active[place]]
            choices = [_choices(n, old, tokens[n], values[n], limits) for n, old in enumerate(open_)]
            going = []
            for parent, token, value in strategy(choices, open_, count - len(ended)):
                new = Hypothesis((*open_[parent].tokens, token), open_[parent].log_prob + value)
                if token == end or step + 1 == limits.length:
                    ended.append(new)
                else:
                    going.append((parent, new))
            if going:
                kept.append(place)
                parents.append([parent for parent, _ in going])
                following.append([new for _, new in going])
        if not kept:
            break
        index, width = torch.tensor(kept, device=device), max(map(len, parents))
        if len(kept) < len(active):
            cache.batch_select_indices(index)
        active, captions, starts = [active[place] for place in kept], following, starts[index]
        origins = torch.tensor([_widened(some, width) for some in parents], device=device)
        last = torch.tensor([_widened([new.tokens[-1] for new in some], width) for some in following], device=device)
        itself = torch.eye(width, dtype=torch.bool, device=device).expand(len(kept), -1, -1)
        visible = torch.cat([visible[index[:, None], origins], itself], dim=2)
        states = decoder.run(decoder.embed(last), (starts + step).expand(-1, width), visible, cache)
    return done, read.log_probs


def _choices(number: int, caption: Hypothesis, tokens: list[int], values: list[float], limits: Limits) -> list[Choice]:
    looping = limits.looping(caption.tokens)
    every = [Choice(number, token, value) for token, value in zip(tokens, values, strict=True)]
    return [choice for choice in every if choice.token not in looping] or every


def _widened(values: list[int], width: int) -> list[int]:
    return values + values[:1] * (width - len(values))


def _longest_repeat(tokens: Ids) -> int:
    size = 1
    while len(runs := [tuple(tokens[n : n + size]) for n in range(len(tokens) - size + 1)]) > len(set(runs)):
        size += 1
    return size - 1
