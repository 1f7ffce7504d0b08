"""Attention for the packed runner. A batch is one unpadded sequence, in which each image attends only to itself.

So an image's results do not depend on the rest of its batch. In bfloat16, that rounding alone would change captions.

Axes: T an image's new tokens, S its cached tokens, H heads, D their width.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BY_IMAGES = "fewcap_by_images"
FEW = 32  # tokens; above this, matrix products in bfloat16 are twice as quick on a CPU as fused attention


class Memory:
    """An image's cache of keys and values, with `room` for that many tokens in each layer. At 0 it keeps none."""

    def __init__(self, room: int = 0) -> None:
        self._room, self._layers = room, dict[nn.Module, Tensor]()

    def add(self, layer: nn.Module, keys: Tensor, values: Tensor, end: int) -> tuple[Tensor, Tensor]:
        """Store [1, H, T, D] new keys and values just before position `end`, and return all up to `end`."""
        if not self._room:
            return keys, values
        if (kept := self._layers.get(layer)) is None:
            kept = self._layers[layer] = keys.new_empty(2, *keys.shape[:2], self._room, keys.shape[3])
        all_keys, all_values = kept[:, :, :, :end]
        all_keys[:, :, -keys.shape[2] :], all_values[:, :, -keys.shape[2] :] = keys, values
        return all_keys, all_values


class Part:
    """An image's tokens in one pass."""

    def __init__(self, visible: Tensor, memory: Memory, like: Tensor) -> None:
        """`visible` [T, S + T] is True where a new token may attend to another token."""
        self.memory = memory
        self.mask = torch.zeros(visible.shape, dtype=_dtype(like)).masked_fill(~visible, -torch.inf).to(like.device)


def attend(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, _: Any, *, parts: Sequence[Part], **options: Any
) -> tuple[Tensor, None]:
    """The function that is registered with `transformers`' `AttentionInterface`."""
    sizes, found = [len(part.mask) for part in parts], []
    scale, halved = options.get("scaling") or query.shape[3] ** -0.5, query.dtype != _dtype(query)
    each = zip(parts, *(whole.to(_dtype(query)).split(sizes, 2) for whole in (query, key, value)), strict=True)
    with torch.autocast(query.device.type, enabled=False):
        for part, queries, keys, values in each:
            keys, values = part.memory.add(layer, keys, values, part.mask.shape[1])
            if halved and len(part.mask) > FEW:
                found.append(_by_products(*(x.to(query.dtype) for x in (queries * scale, keys, values, part.mask))))
            else:
                fused = F.scaled_dot_product_attention(queries, keys, values, part.mask, scale=scale, enable_gqa=True)
                found.append(fused.to(query.dtype))
    return torch.cat(found, 2).transpose(1, 2), None


def _by_products(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Attention by plain matrix products, with one product for all the heads that share their keys."""
    scores = queries.reshape(keys.shape[1], -1, keys.shape[3]) @ keys[0].mT
    weights = (scores.view(-1, *mask.shape) + mask).softmax(2).view_as(scores)
    return (weights @ values[0]).view(*queries.shape[:3], -1)


def _dtype(like: Tensor) -> torch.dtype:
    """A CPU's fused attention is quicker in float32."""
    return torch.float32 if like.device.type == "cpu" else like.dtype
