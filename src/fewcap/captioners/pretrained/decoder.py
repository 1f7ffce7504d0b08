"""The base's language model, under LoRA adapters. All of an image's captions share one pass over its prompt.

They stand in one row after the prompt, and a mask lets each token see only the prompt and its own caption.

Axes: B images, T tokens in a row, w captions of an image that are still being written, V the vocabulary.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from fewcap.captioners.pretrained.base import Base
from fewcap.captioners.protocol import TokenValues

PROMPT, PADDING = -1, -2  # in place of a caption's number
MOST_TOKENS = 1200  # whose activations are kept for one backward pass; about 3 GB for the usual base

Ids = Sequence[int]


class Row(NamedTuple):
    prompt: Ids
    image: Tensor  # [image tokens, width], for the prompt's placeholders
    captions: Sequence[Ids]  # each with its end


class Adapter(nn.Module):
    """One set of LoRA weights, by `peft`'s names. A teacher and its student have one each, and share the decoder."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        for name, weight in weights.items():
            *path, leaf = name.split(".")
            holder: nn.Module = self
            for part in path:
                if not hasattr(holder, part):
                    holder.add_module(part, nn.Module())
                holder = holder.get_submodule(part)
            holder.register_parameter(leaf, nn.Parameter(weight.detach().float().clone()))


class Decoder:
    def __init__(self, base: Base, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        self.base, self._body, self._head = base, base.model.get_decoder(), base.model.get_output_embeddings()
        layers = [name for name, module in self._body.named_modules() if isinstance(module, nn.Linear)]
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers), self._body)
        self._untrained = {name: weight.detach() for name, weight in self._body.named_parameters() if "lora_" in name}
        self._worn: Adapter | None = None

    def new_adapter(self) -> Adapter:
        return Adapter(self._untrained)

    def wear(self, adapter: Adapter) -> None:
        if adapter is not self._worn:
            for name, weight in adapter.named_parameters():
                self._body.get_submodule(name.removesuffix(".weight")).weight = weight
            self._worn = adapter

    def log_probs(self, rows: Sequence[Row]) -> Tensor:
        """Of each token of each caption of each row, in turn."""
        longest = max(len(row.prompt) + sum(map(len, row.captions)) for row in rows)
        if len(rows) * longest <= MOST_TOKENS:
            return self.read(rows).log_probs
        adapter, size = self._worn, max(1, MOST_TOKENS // longest)

        def again(some: Sequence[Row]) -> Tensor:
            assert adapter
            self.wear(adapter)
            return self.read(some).log_probs

        parts = (rows[start : start + size] for start in range(0, len(rows), size))
        return torch.cat([checkpoint(again, some, use_reentrant=False) for some in parts])

    def read(self, rows: Sequence[Row], cache: Any = None) -> "Read":
        lines = [_Line.of(row) for row in rows]
        tokens, owned = (
            self._padded([line.ids for line in lines], 0),
            self._padded([line.owners for line in lines], PADDING),
        )
        positions = self._padded([line.positions for line in lines], 0)
        before = [(number, place) for number, line in enumerate(lines) for place in line.before]
        targets = [token for row in rows for caption in row.captions for token in caption]
        placeholders = (tokens == self.base.config.image_token_id) & (owned == PROMPT)
        vectors = self.embed(tokens.masked_fill(placeholders, 0))
        images = torch.cat([row.image for row in rows]).to(vectors)
        visible = ((owned[:, None] == PROMPT) | (owned[:, None] == owned[:, :, None])).tril()
        if self.base.family.mutual:
            visible |= placeholders[:, None] & placeholders[:, :, None]
        states = self.run(vectors.masked_scatter(placeholders[..., None], images), positions, visible, cache)
        places = torch.tensor(before, dtype=torch.long, device=states.device).view(-1, 2)
        wanted = torch.tensor(targets, dtype=torch.long, device=states.device)
        found = self.predict(states[places[:, 0], places[:, 1]]).gather(1, wanted[:, None])[:, 0]
        return Read(found, states[range(len(rows)), [len(row.prompt) - 1 for row in rows]], owned == PROMPT)

    def embed(self, tokens: Tensor) -> Tensor:
        return self._body.get_input_embeddings()(tokens)

    def run(self, vectors: Tensor, positions: Tensor, visible: Tensor, cache: Any) -> Tensor:
        """`visible` [B, T, cached + T] says what each token may attend to."""
        with torch.autocast(vectors.device.type, torch.bfloat16, enabled=vectors.dtype == torch.bfloat16):
            given = None, visible[:, None], positions, cache  # by place, since the last one's name differs by version
            return self._body(*given, inputs_embeds=vectors, use_cache=cache is not None).last_hidden_state

    def predict(self, states: Tensor) -> Tensor:
        """[..., V]: the next token's log-probabilities."""
        return self._head(states.to(self._head.weight.dtype)).float().log_softmax(-1)

    def _padded(self, lines: list[list[int]], value: int) -> Tensor:
        return pad_sequence([torch.tensor(line) for line in lines], True, value).to(self.base.device)


class _Line(NamedTuple):
    """A row laid out, with a value for each of its tokens. No caption's end is among them."""

    ids: list[int]
    owners: list[int]
    positions: list[int]
    before: list[int]  # for each token of each caption, its end too: the place that it is predicted from

    @classmethod
    def of(cls, row: Row) -> "_Line":
        start = len(row.prompt)
        line = cls(list(row.prompt), [PROMPT] * start, list(range(start)), [])
        for number, caption in enumerate(row.captions):
            size = len(caption) - 1
            line.before.extend([start - 1, *range(len(line.ids), len(line.ids) + size)])
            line.ids.extend(caption[:size])
            line.owners.extend([number] * size)
            line.positions.extend(range(start, start + size))
        return line


class Read(NamedTuple):
    log_probs: Tensor  # as `Decoder.log_probs` gives them
    last: Tensor  # [B, width], the state that a caption's first token is predicted from
    is_prompt: Tensor  # [B, T]


def token_values(log_probs: Tensor, captions: Sequence[Ids]) -> TokenValues:
    lengths = [len(caption) for caption in captions]
    return TokenValues(log_probs, torch.repeat_interleave(torch.tensor(lengths)).to(log_probs.device), lengths)
