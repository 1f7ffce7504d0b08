"""Beam search and sampling, for the packed runner. An image's captions share one cache of its prompt.

Axes: w an image's unfinished captions, S the tokens in its cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from fewcap.sources.pretrained.attention import Memory
from fewcap.sources.pretrained.decoder import Decoder, Row, in_parts
from fewcap.sources.pretrained.limits import Ids, Limits
from fewcap.sources.pretrained.runner import Hypothesis

SPARE = 8  # extra next tokens to consider, since some may be refused as repetition


class Choice(NamedTuple):
    parent: int  # the number of the caption that it continues
    token: int
    log_prob: float  # of the token


# Picks the next tokens. It is given each unfinished caption's options, those captions, and how many to pick.
Strategy = Callable[[list[list[Choice]], list[Hypothesis], int], list[Choice]]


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


@dataclass
class _Image:
    start: int  # its prompt's length
    memory: Memory
    visible: Tensor  # [w, S]
    captions: list[Hypothesis] = field(default_factory=lambda: [Hypothesis((), 0.0)])
    ended: list[Hypothesis] = field(default_factory=list)

    def take(self, choices: Sequence[Choice], ends: Callable[[int], bool]) -> None:
        old, self.captions, parents = self.captions, [], []
        for parent, token, value in choices:
            new = Hypothesis((*old[parent].tokens, token), old[parent].log_prob + value)
            (self.ended if ends(token) else self.captions).append(new)
            parents += [] if ends(token) else [parent]
        self.visible = torch.cat([self.visible[parents], torch.eye(len(parents), dtype=torch.bool)], dim=1)


def search(
    decoder: Decoder, rows: Sequence[Row], count: int, k: int, strategy: Strategy, limits: Limits, end: int, never: Ids
) -> tuple[list[list[Hypothesis]], Tensor]:
    """`count` captions for each row, and the log-probabilities of any captions that the rows came with.

    Call it under `Decoder.merged` or `Lora.disabled`. `k` is how many next tokens each caption considers.
    """
    memories = [Memory(max(row.size, len(row.prompt) + count * limits.length)) for row in rows]
    active = images = [
        _Image(len(row.prompt), memory, torch.ones(1, len(row.prompt), dtype=torch.bool))
        for row, memory in zip(rows, memories, strict=True)
    ]
    reads = [decoder.read(rows[part], memories[part]) for part in in_parts(rows)]
    states = torch.cat([read.last for read in reads])
    for step in range(limits.length):
        log_probs = decoder.predict(states)
        log_probs[:, [*never, *[end] * (step == 0)]] = -torch.inf
        best = log_probs.topk(min(k + SPARE, log_probs.shape[1] - len(never) - 1))
        found, last = zip(best.indices.tolist(), best.values.tolist(), strict=True), step + 1 == limits.length
        for image in active:
            each = enumerate(zip(image.captions, islice(found, len(image.captions)), strict=True))
            choices = [_choices(number, caption, *next_, limits) for number, (caption, next_) in each]
            chosen = strategy(choices, image.captions, count - len(image.ended))
            image.take(chosen, lambda token, last=last: last or token == end)  # type: ignore[misc]
        if not (active := [image for image in active if image.captions]):
            break
        tokens = [caption.tokens[-1] for image in active for caption in image.captions]
        positions = [image.start + step for image in active for _ in image.captions]
        states = decoder.step(tokens, positions, [one.visible for one in active], [one.memory for one in active])
    return [image.ended for image in images], torch.cat([read.log_probs for read in reads])


def _choices(number: int, caption: Hypothesis, tokens: list[int], values: list[float], limits: Limits) -> list[Choice]:
    looping = limits.looping(caption.tokens)
    every = [Choice(number, token, value) for token, value in zip(tokens, values, strict=True)]
    return [choice for choice in every if choice.token not in looping] or every
