"""The base's language model, for the packed runner. All of an image's captions share one pass over its prompt.

The captions follow the prompt in one sequence, and a mask lets each token see only the prompt and its own caption.

Axes: B images, N tokens of all of them, V the vocabulary.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fewcap.sources.pretrained.adapters import Lora, Place
from fewcap.sources.pretrained.attention import BY_IMAGES, Memory, Part, attend
from fewcap.sources.pretrained.base import Base
from fewcap.sources.pretrained.limits import Ids
from fewcap.vision.int8 import Int8Linear
from fewcap.vision.kernels import FrozenLinear, PassingLinear
from fewcap.vision.precision import is_x86

PROMPT = -1  # marks a token as the prompt's, where a caption's tokens have its number
MOST_TOKENS = 1200  # whose activations are kept for one backward pass; about 3 GB in float32 for the usual base


class Row(NamedTuple):
    prompt: Ids
    image: Tensor  # [image tokens, width], for the prompt's placeholders
    captions: Sequence[Ids]  # each with its end token

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(map(len, self.captions))


class Read(NamedTuple):
    log_probs: Tensor  # as `Decoder.log_probs` gives them
    last: Tensor  # [B, width], the state that a caption's first token is predicted from


class Decoder:
    def __init__(self, base: Base, lora: Lora) -> None:
        from transformers import AttentionInterface

        self.base, self._body, self._head = base, base.model.get_decoder(), base.model.get_output_embeddings()
        self._lora, self._dtype = lora, base.dtype
        self._merged, self._merged_from = dict[Place, nn.Module](), torch.empty(0)
        for layer in lora.layers.values():
            layer.cast_input_dtype_enabled = False  # autocast does it
            if layer.weight.dtype == torch.bfloat16 and is_x86(layer.weight.device):
                layer.base_layer = PassingLinear(layer.base_layer)  # in float32 its copies would take too much memory
        AttentionInterface.register(BY_IMAGES, attend)

    @contextmanager
    def merged(self) -> Iterator[None]:
        """Run with the adapter added into a copy of the weights, which is quicker but gives no gradient."""
        with torch.no_grad():
            weights = nn.utils.parameters_to_vector(self._lora.adapter.parameters()).cpu()
            if not torch.equal(weights, self._merged_from):
                self._merged.clear()  # free the old copies first
                for layer in self._lora.layers.values():
                    if isinstance(layer.base_layer, PassingLinear):
                        layer.base_layer.unload()
                self._merged = {at: _merge(layer, at[1], self.base) for at, layer in self._lora.layers.items()}
                self._merged_from = weights
        self._dtype = self.base.writing_dtype
        try:
            with self._lora.replaced(self._merged):
                yield
        finally:
            self._dtype = self.base.dtype

    def log_probs(self, rows: Sequence[Row]) -> Tensor:
        """The log-probability of every token of every caption, in order."""
        if torch.is_grad_enabled():  # training needs the memory, and changes the adapter
            self._merged, self._merged_from = {}, torch.empty(0)
        if len(parts := in_parts(rows)) == 1:
            return self.read(rows).log_probs
        return torch.cat([self._lora.checkpointed(lambda some: self.read(some).log_probs, rows[at]) for at in parts])

    def read(self, rows: Sequence[Row], memories: Sequence[Memory] = ()) -> Read:
        line, masks, lasts = _Line([], [], [], []), [], []
        for row in rows:
            lasts.append((start := len(line.ids)) + len(row.prompt) - 1)
            line.add(row)
            owned, images = torch.tensor(line.owners[start:]), torch.tensor(line.ids[start:]) == self._placeholder
            visible = ((owned == PROMPT) | (owned == owned[:, None])).tril()
            masks.append(visible | (images & images[:, None]) if self.base.family.bidirectional else visible)
        tokens = self._tensor(line.ids)
        placeholders = tokens == self._placeholder
        vectors = self._embed(tokens.masked_fill(placeholders, 0))
        vectors = vectors.masked_scatter(placeholders[:, None], torch.cat([row.image for row in rows]).to(vectors))
        states = self._run(vectors, line.positions, masks, memories or [Memory()] * len(rows))
        wanted = self._tensor([token for row in rows for caption in row.captions for token in caption])
        found = self.predict(states[self._tensor(line.before)]).gather(1, wanted[:, None])[:, 0]
        return Read(found, states[self._tensor(lasts)])

    def step(self, tokens: Ids, positions: Ids, masks: Sequence[Tensor], memories: Sequence[Memory]) -> Tensor:
        """[N, width]: the hidden states after the next token of each unfinished caption."""
        return self._run(self._embed(self._tensor(tokens)), positions, masks, memories)

    def predict(self, states: Tensor) -> Tensor:
        """[N, V]: the next token's log-probabilities."""
        frozen = len(states) and not torch.is_grad_enabled()
        logits = self._frozen_head(states) if frozen else self._head(states.to(self.base.dtype))
        return logits.log_softmax(-1, dtype=torch.float32)

    def _embed(self, tokens: Tensor) -> Tensor:
        return self._body.get_input_embeddings()(tokens).to(self._dtype)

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
    """Rows joined into one sequence, with a value for each token. End tokens are predicted, but never read."""

    ids: list[int]
    owners: list[int]
    positions: list[int]
    before: list[int]  # for each caption token, including end tokens: the position that predicts it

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
    """Split the rows into groups of at most `MOST_TOKENS` tokens. A longer row gets a group of its own."""
    parts, start, total = [], 0, 0
    for number, row in enumerate(rows):
        if total and total + row.size > MOST_TOKENS:
            parts.append(slice(start, number))
            start, total = number, 0
        total += row.size
    return [*parts, slice(start, len(rows))]


def _merge(layer: Any, name: str, base: Base) -> nn.Module:
    plain = layer.get_base_layer()
    weight = layer.get_delta_weight("default").add_(plain.weight).to(base.writing_dtype)
    # A perceptron's last layer reads a few huge values, for which 8 bits leave the rest too few levels.
    if base.id.precision == "int8" and not base.id.writes_exactly and name != "down_proj":
        return Int8Linear(weight, plain.bias)
    return FrozenLinear(weight, plain.bias)
