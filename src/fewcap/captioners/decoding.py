"""Greedy, sampled and beam decoding, batched, for any captioner. None uses dropout or keeps a gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from fewcap.captioners.base import Captioner, without_dropout
from fewcap.config import require
from fewcap.text.vocabulary import END, UNKNOWN, Caption


@dataclass(frozen=True, kw_only=True)
class DecodingConfig:
    beams: int = 3
    max_length: int = 24  # tokens, counting the end
    length_penalty: float = 1.0  # beams are compared by log-probability / length ** length_penalty
    repeat_cost: float = 3.0  # taken from the log-probability of a content word that was said already

    def __post_init__(self) -> None:
        require(self, "at least 1", lambda value: value >= 1, "beams")
        require(self, "at least 2", lambda value: value >= 2, "max_length")
        require(self, "0 or more", lambda value: value >= 0, "length_penalty", "repeat_cost")


# Reweighs next-word probabilities [rows, V], given each row's image [rows] and its words so far [rows, T].
Steer = Callable[[Tensor, Tensor, Tensor], Tensor]


class Decoded(NamedTuple):
    captions: list[Caption]
    log_probabilities: Tensor  # [captions], summed over each one's tokens


def policy(logits: Tensor, positions: Tensor | int) -> Tensor:
    """Log-probabilities [rows, V] of what may be said: never the unknown word, nor an empty caption."""
    logits = logits.clone()
    logits[:, UNKNOWN] = -torch.inf
    logits[:, END].masked_fill_(torch.as_tensor(positions, device=logits.device) == 0, -torch.inf)
    return logits.log_softmax(1)


def greedy(captioner: Captioner, regions: Tensor, max_length: int) -> Decoded:
    return _unroll(captioner, regions, 1, max_length, lambda scores, *_: scores.argmax(1))


def sample(
    captioner: Captioner,
    regions: Tensor,
    count: int,
    max_length: int,
    *,
    top_k: int = 0,
    temperature: float = 1.0,
    repeat_cost: float = 0.0,
    steer: Steer | None = None,
) -> Decoded:
    """`count` captions for the first image, then for the second, and so on.

    With no options they are drawn from `policy`. With any, the log-probabilities returned are still its own.
    """

    def draw(scores: Tensor, rows: Tensor, said: Tensor) -> Tensor:
        weights = _charge_repeats(captioner, scores, said, repeat_cost).softmax(1)
        if steer:
            weights = steer(weights, rows // count, said)
        tokens = None
        if 0 < top_k < weights.shape[1]:
            weights, tokens = weights.topk(top_k)
        drawn = ((weights / weights.amax(1, keepdim=True)) ** (1 / temperature)).multinomial(1)
        return (drawn if tokens is None else tokens.gather(1, drawn))[:, 0]

    return _unroll(captioner, regions, count, max_length, draw)


def _charge_repeats(captioner: Captioner, scores: Tensor, said: Tensor, cost: float) -> Tensor:
    return scores.scatter_add(1, said, -cost * captioner.is_content[said]) if cost else scores


@torch.no_grad()
def _unroll(captioner: Captioner, regions: Tensor, count: int, max_length: int, pick: Callable[..., Tensor]) -> Decoded:
    with without_dropout(captioner):
        memory = captioner.look(regions)
        live = torch.arange(len(regions) * count, device=memory[0].device)
        memory = captioner.reorder(memory, live // count)
        state, tokens = captioner.start(memory), torch.full_like(live, END)
        written, totals = (
            live.new_full((len(live), max_length), END),
            torch.zeros(len(live), device=live.device),
        )
        for position in range(max_length):
            output, state = captioner.step(memory, state, tokens)
            scores = policy(captioner.logits(output), position)
            tokens = pick(scores, live, written[live, :position])
            written[live, position] = tokens
            totals[live] += scores.gather(1, tokens[:, None])[:, 0]
            going = (tokens != END).nonzero()[:, 0]
            if len(going) == 0:
                break
            if len(going) < len(live):
                memory, state = captioner.reorder(memory, going), captioner.reorder(state, going)
                live, tokens = live[going], tokens[going]
    return Decoded(_trim(written), totals.cpu())


@torch.no_grad()
def beam_search(captioner: Captioner, regions: Tensor, config: DecodingConfig) -> Decoded:
    """The best caption found for each image. A finished caption gives its place in the beam to another."""
    width, limit = config.beams, config.max_length
    with without_dropout(captioner):
        memory = captioner.look(regions)
        device = memory[0].device
        live = torch.arange(len(regions), device=device)
        memory = captioner.reorder(memory, live.repeat_interleave(width))
        state, tokens = captioner.start(memory), live.new_full((len(live) * width,), END)
        prefixes = live.new_full((len(live) * width, limit), END)
        totals = torch.full((len(live), width), -torch.inf, device=device)
        totals[:, 0] = 0
        best = live.new_full((len(live), limit), END)
        best_totals, best_ranks = torch.full((2, len(live)), -torch.inf, device=device)

        def offer(images: Tensor, captions: Tensor, scores: Tensor, length: int) -> None:
            ranks = scores / length**config.length_penalty
            wins = ranks > best_ranks[images]
            images = images[wins]
            best[images], best_totals[images], best_ranks[images] = captions[wins], scores[wins], ranks[wins]

        for position in range(limit):
            output, state = captioner.step(memory, state, tokens)
            scores = policy(captioner.logits(output), position)
            scores = _charge_repeats(captioner, scores, prefixes[:, :position], config.repeat_cost)
            scores = totals[:, :, None] + scores.unflatten(0, totals.shape)
            first_row = torch.arange(len(live), device=device) * width
            ended, beam = scores[:, :, END].max(1)
            contends = ended >= scores.flatten(1).topk(width).values[:, -1]
            offer(live, prefixes[first_row + beam], torch.where(contends, ended, -torch.inf), position + 1)

            scores[:, :, END] = -torch.inf
            totals, chosen = scores.flatten(1).topk(width)
            hopeful = totals[:, 0] / limit**config.length_penalty > best_ranks[live]
            rows = (first_row[:, None] + chosen // scores.shape[2])[hopeful].flatten()
            live, totals, tokens = (
                live[hopeful],
                totals[hopeful],
                (chosen % scores.shape[2])[hopeful].flatten(),
            )
            state, prefixes = captioner.reorder(state, rows), prefixes[rows]
            prefixes[:, position] = tokens
            if len(live) == 0:
                break
            if not hopeful.all():
                memory = captioner.reorder(memory, rows)
        # A caption that the limit cut is used only where none ended.
        offer(live, prefixes[::width], torch.where(best_ranks[live].isinf(), totals[:, 0], -torch.inf), limit)
    return Decoded(_trim(best), best_totals.cpu())


def _trim(rows: Tensor) -> list[Caption]:
    return [row[: row.index(END) + 1] if END in row else row for row in rows.tolist()]
