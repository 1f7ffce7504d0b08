"""The base's language model. All of an image's captions share one pass over its prompt.

They stand in one row after the prompt, and a mask lets each token see only the prompt and its own caption.

Axes: B images, N tokens of all of them, V the vocabulary.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fewcap.sources.pretrained.adapters import Adapted
from fewcap.sources.pretrained.attention import BY_IMAGES, Memory, Part, attend
from fewcap.sources.pretrained.base import Base
from fewcap.sources.protocol import TokenValues
from fewcap.vision.kernels import FrozenLinear

PROMPT = -1  # in place of a caption's number
MOST_TOKENS = 1200  # whose activations are kept for one backward pass; about 3 GB in float32 for the usual base

Ids = Sequence[int]


class Row(NamedTuple):
    prompt: Ids
    image: Tensor  # [image tokens, width], for the prompt's placeholders
    captions: Sequence[Ids]  # each with its end

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(map(len, self.captions))


class Read(NamedTuple):
    log_probs: Tensor  # as `Decoder.log_probs` gives them
    last: Tensor  # [B, width], the state that a caption's first token is predicted from


class Decoder:
    def __init__(self, base: Base, rank: int) -> None:
        from transformers import AttentionInterface

        self.base, self._body, self._head = base, base.model.get_decoder(), base.model.get_output_embeddings()
        self.adapted = Adapted(self._body, rank, base.writing_dtype)
        AttentionInterface.register(BY_IMAGES, attend)

    def log_probs(self, rows: Sequence[Row]) -> Tensor:
        """Of each token of each caption of each row, in turn."""
        if len(parts := in_parts(rows)) == 1:
            return self.read(rows).log_probs
        adapter = self.adapted.worn

        def again(some: Sequence[Row]) -> Tensor:
            assert adapter
            self.adapted.set_adapter(adapter)
            return self.read(some).log_probs

        return torch.cat([checkpoint(again, rows[part], use_reentrant=False) for part in parts])

    def read(self, rows: Sequence[Row], memories: Sequence[Memory] = ()) -> Read:
        line, masks, lasts = _Line([], [], [], []), [], []
        for row in rows:
            lasts.append((start := len(line.ids)) + len(row.prompt) - 1)
            line.add(row)
            owned, images = torch.tensor(line.owners[start:]), torch.tensor(line.ids[start:]) == self._placeholder
            visible = ((owned == PROMPT) | (owned == owned[:, None])).tril()
            masks.append(visible | (images & images[:, None]) if self.base.family.mutual else visible)
        tokens = self._tensor(line.ids)
        placeholders = tokens == self._placeholder
        vectors = self._embed(tokens.masked_fill(placeholders, 0))
        vectors = vectors.masked_scatter(placeholders[:, None], torch.cat([row.image for row in rows]).to(vectors))
        states = self._run(vectors, line.positions, masks, memories or [Memory()] * len(rows))
        wanted = self._tensor([token for row in rows for caption in row.captions for token in caption])
        found = self.predict(states[self._tensor(line.before)]).gather(1, wanted[:, None])[:, 0]
        return Read(found, states[self._tensor(lasts)])

    def step(self, tokens: Ids, positions: Ids, masks: Sequence[Tensor], memories: Sequence[Memory]) -> Tensor:
        """[N, width]: the states after some more tokens of each image."""
        return self._run(self._embed(self._tensor(tokens)), positions, masks, memories)

    def predict(self, states: Tensor) -> Tensor:
        """[N, V]: the next token's log-probabilities."""
        frozen = len(states) and not torch.is_grad_enabled()
        logits = self._frozen_head(states) if frozen else self._head(states.to(self.base.dtype))
        return logits.log_softmax(-1, dtype=torch.float32)

    def _embed(self, tokens: Tensor) -> Tensor:
        return self._body.get_input_embeddings()(tokens).to(self.adapted.dtype or self.base.dtype)

    def _run(self, vectors: Tensor, positions: Ids, masks: Sequence[Tensor], memories: Sequence[Memory]) -> Tensor:
        parts = [Part(mask, memory, vectors) for mask, memory in zip(masks, memories, strict=True)]
        halved = vectors.dtype == torch.bfloat16
        with self._our_attention(), torch.autocast(vectors.device.type, torch.bfloat16, enabled=halved):
            given = {"inputs_embeds": vectors[None], "position_ids": self._tensor(positions)[None], "parts": parts}
            return self._body(**given, use_cache=False).last_hidden_state[0]

    @contextmanager
    def _our_attention(self) -> Iterator[None]:
        config = self._body.config
        theirs, config._attn_implementation = config._attn_implementation, BY_IMAGES
        try:
            yield
        finally:
            config._attn_implementation = theirs

    @cached_property
    def _frozen_head(self) -> FrozenLinear:
        return FrozenLinear(self._head.weight.to(self.base.writing_dtype), self._head.bias)

    @property
    def _placeholder(self) -> int:
        return int(self.base.config.image_token_id)

    def _tensor(self, numbers: Ids) -> Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=self.base.device)


class _Line(NamedTuple):
    """Rows laid out, with a value for each of their tokens. No caption's end is among them."""

    ids: list[int]
    owners: list[int]
    positions: list[int]
    before: list[int]  # for each token of each caption, its end too: the place that it is predicted from

    def add(self, row: Row) -> None:
        start, last = len(row.prompt), len(self.ids) + len(row.prompt) - 1
        self._extend(row.prompt, PROMPT, 0)
        for number, caption in enumerate(row.captions):
            self.before.extend([last, *range(len(self.ids), len(self.ids) + len(caption) - 1)])
            self._extend(caption[:-1], number, start)

    def _extend(self, ids: Ids, owner: int, position: int) -> None:
        self.ids.extend(ids)
        self.owners.extend([owner] * len(ids))
        self.positions.extend(range(position, position + len(ids)))


def in_parts(rows: Sequence[Row]) -> list[slice]:
    """Runs of rows, each of one row or of at most `MOST_TOKENS`."""
    parts, start, total = [], 0, 0
    for number, row in enumerate(rows):
        if total and total + row.size > MOST_TOKENS:
            parts.append(slice(start, number))
            start, total = number, 0
        total += row.size
    return [*parts, slice(start, len(rows))]


def token_values(log_probs: Tensor, captions: Sequence[Ids]) -> TokenValues:
    lengths = [len(caption) for caption in captions]
    return TokenValues(log_probs, torch.repeat_interleave(torch.tensor(lengths)).to(log_probs.device), lengths)
