"""Constrained beam search: Anderson et al., "Guided Open Vocabulary Image Captioning", EMNLP 2017.

Axes: B images, S subsets of the required words that have been said, K beams of each, V vocabulary.
"""

import torch
from torch import Tensor

from fewcap.sources.config import SearchConfig
from fewcap.sources.words.decoding import charge_repeats, policy, trim
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import WordNetwork, without_dropout
from fewcap.sources.words.vocabulary import END, Caption


@torch.no_grad()
def constrained_search(
    network: WordNetwork, inputs: Inputs, required: Tensor, banned: Tensor, config: SearchConfig
) -> list[Caption]:
    """Each image's best caption that has a word of each set in `required` [B, sets, V], and none of `banned` [B, V]."""
    device, count, subsets, width = network.device, len(inputs), 2 ** required.shape[1], config.beams
    bits, images = 2 ** torch.arange(required.shape[1], device=device), torch.arange(count, device=device)
    required, banned = required.to(device), banned.to(device)
    reached = torch.arange(subsets, device=device)[:, None] | (required * bits[:, None]).sum(1)[:, None]  # [B, S, V]
    totals = torch.full((count, subsets, width), -torch.inf, device=device)
    totals[images, (~required.any(2) * bits).sum(1), 0] = 0  # an empty set asks for nothing
    prefixes = images.new_full((count * subsets * width, config.max_length), END)
    best, best_ranks = prefixes[:count].clone(), torch.full((count,), -torch.inf, device=device)
    first_rows = images * subsets * width
    with without_dropout(network):
        memory = network.reorder(network.encode_inputs(inputs), images.repeat_interleave(subsets * width))
        state, tokens = network.start(memory), prefixes[:, 0].clone()
        for position in range(config.max_length):
            output, state = network.step(memory, state, tokens)
            scores = policy(network.logits(output), position)
            scores = charge_repeats(network, scores, prefixes[:, :position], config.repeat_cost)
            scores = (scores.unflatten(0, totals.shape) + totals[..., None]).masked_fill(
                banned[:, None, None], -torch.inf
            )
            ranks, beams = (scores[:, -1, :, END] / (position + 1) ** config.length_penalty).max(1)
            better = ranks > best_ranks
            best[better], best_ranks[better] = (
                prefixes[first_rows + (subsets - 1) * width + beams][better],
                ranks[better],
            )
            scores[..., END] = -torch.inf
            found = [
                scores.masked_fill(reached[:, :, None] != s, -torch.inf).flatten(1).topk(width) for s in range(subsets)
            ]
            totals, chosen = (torch.stack(part, dim=1) for part in zip(*found, strict=True))
            rows = (first_rows[:, None, None] + chosen // scores.shape[3]).flatten()
            state, prefixes, tokens = (
                network.reorder(state, rows),
                prefixes[rows],
                (chosen % scores.shape[3]).flatten(),
            )
            prefixes[:, position] = tokens
    cut = prefixes[first_rows + totals.flatten(1).argmax(1)]
    return trim(torch.where(best_ranks.isfinite()[:, None], best, cut))
