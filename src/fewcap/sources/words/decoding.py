"""Greedy, sampled and beam decoding, batched, for any word-level network. None uses dropout or keeps a gradient."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fewcap.sources.config import SearchConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.known_phrases import KnownPhrases
from fewcap.sources.words.network import Predictions, WordNetwork, without_dropout
from fewcap.sources.words.vocabulary import END, UNKNOWN, Caption

# Reweighs next-word probabilities [rows, V], given each row's image [rows] and its words so far [rows, T].
Steer = Callable[[Tensor, Tensor, Tensor], Tensor]


class Decoded(NamedTuple):
    captions: list[Caption]
    log_probabilities: Tensor  # [captions], summed over each one's tokens


def policy(logits: Tensor, positions: Tensor | int) -> Tensor:
    """Log-probabilities [rows, V] of what may be said: never the unknown word, nor an empty caption."""
    logits = logits.clone()
    logits[:, UNKNOWN] = -torch.inf
    if isinstance(positions, Tensor):
        logits[:, END].masked_fill_(positions == 0, -torch.inf)
    elif positions == 0:
        logits[:, END] = -torch.inf
    return logits.log_softmax(1)


def replay(network: WordNetwork, inputs: Inputs, captions: Sequence[Caption]) -> tuple[Tensor, Predictions]:
    """Each token's log-probability under the policy that `sample` uses. Captions are in `sample`'s order."""
    with without_dropout(network):
        memory = network.encode_inputs(inputs)
        rows = torch.arange(len(captions), device=memory[0].device) // (len(captions) // len(inputs))
        predicted = network.teacher_force(network.reorder(memory, rows), captions)
    return policy(predicted.logits, predicted.positions).gather(1, predicted.targets[:, None])[:, 0], predicted


def greedy(network: WordNetwork, inputs: Inputs, max_length: int) -> Decoded:
    return _unroll(network, inputs, 1, max_length, lambda scores, *_: scores.argmax(1))


def sample(
    network: WordNetwork,
    inputs: Inputs,
    count: int,
    max_length: int,
    *,
    top_k: int = 0,
    temperature: float = 1.0,
    repeat_cost: float = 0.0,
    steer: Steer | None = None,
) -> Decoded:
    """`count` captions for the first image, then for the second, and so on.

    With no options they are drawn from `policy`. The log-probabilities returned are always those of `policy`.
    """

    def draw(scores: Tensor, rows: Tensor, said: Tensor) -> Tensor:
        weights = charge_repeats(network, scores, said, repeat_cost).softmax(1)
        if steer:
            weights = steer(weights, rows // count, said)
        tokens = None
        if 0 < top_k < weights.shape[1]:
            weights, tokens = weights.topk(top_k)
        drawn = ((weights / weights.amax(1, keepdim=True)) ** (1 / temperature)).multinomial(1)
        return (drawn if tokens is None else tokens.gather(1, drawn))[:, 0]

    return _unroll(network, inputs, count, max_length, draw)


def charge_repeats(network: WordNetwork, scores: Tensor, said: Tensor, cost: float) -> Tensor:
    return scores.scatter_add(1, said, -cost * network.is_content[said]) if cost else scores


@torch.no_grad()
def _unroll(network: WordNetwork, inputs: Inputs, count: int, max_length: int, pick: Callable[..., Tensor]) -> Decoded:
    with without_dropout(network):
        memory = network.encode_inputs(inputs)
        live = torch.arange(len(inputs) * count, device=memory[0].device)
        memory = network.reorder(memory, live // count)
        state, tokens = network.start(memory), torch.full_like(live, END)
        written, totals = (
            live.new_full((len(live), max_length), END),
            torch.zeros(len(live), device=live.device),
        )
        for position in range(max_length):
            output, state = network.step(memory, state, tokens)
            scores = policy(network.logits(output), position)
            tokens = pick(scores, live, written[live, :position])
            written[live, position] = tokens
            totals[live] += scores.gather(1, tokens[:, None])[:, 0]
            going = (tokens != END).nonzero()[:, 0]
            if len(going) == 0:
                break
            if len(going) < len(live):
                memory, state = network.reorder(memory, going), network.reorder(state, going)
                live, tokens = live[going], tokens[going]
    return Decoded(trim(written), totals.cpu())


@torch.no_grad()
def beam_search(
    network: WordNetwork, inputs: Inputs, config: SearchConfig, count: int = 1, phrases: KnownPhrases | None = None
) -> Decoded:
    """The `count` best captions found for the first image, best first, then for the second, and so on.

    A finished caption frees its place in the beam. If too few finish, the best one is repeated. The penalties for
    repeated words and new phrases steer the search, but are not included in the log-probabilities that are returned.
    """
    width, limit = config.beams, config.max_length
    with without_dropout(network):
        memory = network.encode_inputs(inputs)
        device = network.device
        live = torch.arange(len(inputs), device=device)
        state, tokens = network.start(memory), torch.full_like(live, END)
        prefixes, totals = live.new_full((len(live), limit), END), torch.zeros(len(live), 1, device=device)
        best = live.new_full((len(live), count, limit), END)
        best_totals, best_ranks = torch.full((2, len(live), count), -torch.inf, device=device)

        def offer(captions: Tensor, scores: Tensor, length: int) -> None:
            """Captions [live * n, limit] with their scores [live, n]."""
            ranks = torch.cat([best_ranks[live], scores / length**config.length_penalty], dim=1)
            order = ranks.argsort(dim=1, descending=True, stable=True)[:, :count]
            best_ranks[live] = ranks.gather(1, order)
            best_totals[live] = torch.cat([best_totals[live], scores], dim=1).gather(1, order)
            merged = torch.cat([best[live], captions.unflatten(0, scores.shape)], dim=1)
            best[live] = merged.take_along_dim(order[:, :, None], dim=1)

        for position in range(limit):
            output, state = network.step(memory, state, tokens)
            scores = policy(network.logits(output), position)
            scores = charge_repeats(network, scores, prefixes[:, :position], config.repeat_cost)
            if phrases:
                scores = scores - config.new_phrase_cost * phrases.new_next(prefixes[:, :position])
            scores = scores.unflatten(0, totals.shape).add_(totals[:, :, None])
            ended = scores[:, :, END].clone()
            scores[:, :, END] = -torch.inf
            first_row = torch.arange(len(live), device=device) * totals.shape[1]
            totals, chosen = scores.flatten(1).topk(min(width, scores[0].numel()))
            bar = torch.cat([totals, ended], dim=1).topk(totals.shape[1]).values[:, -1:]
            offer(prefixes, torch.where(ended >= bar, ended, -torch.inf), position + 1)

            # For one caption, go on while any beam could win. For several, go on while a beam beats the worst kept.
            horizon = limit if count == 1 else position + 2
            hopeful = (totals[:, 0] / horizon**config.length_penalty > best_ranks[live, -1]).nonzero()[:, 0]
            rows = (first_row[:, None] + chosen // scores.shape[2])[hopeful].flatten()
            live, totals, tokens = live[hopeful], totals[hopeful], (chosen % scores.shape[2])[hopeful].flatten()
            if len(live) == 0:
                break
            if len(rows) != len(prefixes) or len(hopeful) < len(first_row):
                memory = network.reorder(memory, rows)
            state, prefixes = network.reorder(state, rows), prefixes[rows]
            prefixes[:, position] = tokens
        else:  # a caption that the limit cut is used only where none ended
            cut = torch.where(best_ranks[live, :1].isinf(), totals[:, :1], -torch.inf)
            offer(prefixes[:: totals.shape[1]], cut, limit)
    found = best_ranks.isfinite()
    captions = torch.where(found[:, :, None], best, best[:, :1]).flatten(0, 1)
    totals = torch.where(found, best_totals, best_totals[:, :1]).flatten()
    repeats = (captions[:, :, None] == captions[:, None]).tril(-1).sum(2) * network.is_content[captions]
    totals = totals + config.repeat_cost * repeats.sum(1)
    if phrases:
        totals = totals + config.new_phrase_cost * phrases.count_new(captions)
    return Decoded(trim(captions), totals.cpu())


def trim(rows: Tensor) -> list[Caption]:
    return [row[: row.index(END) + 1] if END in row else row for row in rows.tolist()]
