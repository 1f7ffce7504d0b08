"""The text of each image's prompt, and how prompts and captions become the model's tokens."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import torch

from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained.base import Base

REQUEST = "Caption."
PROBES = "Zebra", "a mill!"  # they differ at both ends, which shows what a template puts around a text


@dataclass(frozen=True)
class Requests:
    """Writes each image's request: similar images' captions, its known fields, its likely nodes, the instruction."""

    instruction: str
    columns: Sequence[str]
    retrieved: int  # how many similar captions a request has
    captions: Sequence[str]  # one for each described image that can be retrieved
    context: Sequence[Mapping[str, str]]  # those images' known fields
    hints: int = 0  # how many nodes a request names
    nodes: Sequence[str] = ()  # the image parser's, by name

    def __call__(self, images: ImageBatch) -> list[str]:
        requests = []
        for original, similar, hinted in zip(images.originals, self.similar(images), self._hinted(images), strict=True):
            lines = [f"Similar: {text}" for text in reversed(similar)]
            lines += [f"{name}: {original.context[name]}" for name in self.columns if name in original.context]
            requests.append("\n".join([*lines, *hinted, self.instruction or REQUEST]))
        return requests

    def similar(self, images: ImageBatch) -> list[list[str]]:
        """Each image's similar captions, never its own. First comes the one that shares the most known fields."""
        if not self.retrieved:
            return [[] for _ in images.rows]
        found = []
        orders = torch.argsort(images.reading.similarity, dim=1, descending=True, stable=True).tolist()
        for order, own, original in zip(orders, images.examples, images.originals, strict=True):
            if others := [example for example in order if example != own]:
                fields = original.context.items()
                first = max(others, key=lambda example: len(fields & self.context[example].items()))
                others = [first, *(example for example in others[: self.retrieved] if example != first)]
            found.append([self.captions[example] for example in others[: self.retrieved]])
        return found

    def _hinted(self, images: ImageBatch) -> list[list[str]]:
        """Each image's line of its likeliest nodes, if it has one."""
        if not self.hints:
            return [[] for _ in images.rows]
        orders = torch.argsort(images.reading.probabilities, dim=1, descending=True, stable=True)[:, : self.hints]
        return [[" ".join(self.nodes[node] for node in order)] for order in orders.tolist()]


class Template:
    """The base's chat template, as tokens. Nothing in a user's text can become one of its special tokens."""

    def __init__(self, base: Base) -> None:
        self._base, self._tokenizer = base, (tokenizer := base.processor.tokenizer)
        lead, _, rest = base.chat(REQUEST, PROBES[0]).rpartition(PROBES[0])
        self._lead = " " * (lead.endswith(" ") and not base.chat(REQUEST).endswith(" "))
        special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        closing = (token for token in tokenizer.encode(rest, add_special_tokens=False) if token in special)
        self.end: int = next(closing, tokenizer.eos_token_id)  # the token that ends an answer
        unused = range(len(tokenizer), base.config.get_text_config().vocab_size)
        self.never = sorted({*special, *unused, base.config.image_token_id} - {self.end})  # tokens it must not write
        self._special = re.compile("|".join(map(re.escape, tokenizer.convert_ids_to_tokens(sorted(special)))))

    def prompt(self, request: str, image_tokens: int = 0) -> list[int]:
        """The tokens of a request about a square image. Give `image_tokens` if they are not the tower's."""
        before, after = self._around
        tokens, placeholder = [*before, *self._plain(request), *after], self._base.config.image_token_id
        if not image_tokens:
            return tokens
        first = tokens.index(placeholder)
        return [*tokens[:first], *[placeholder] * image_tokens, *tokens[first + tokens.count(placeholder) :]]

    def escape(self, text: str) -> str:
        """Put a space inside any special token's name, so that the processor reads it as ordinary text."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def encode(self, caption: str) -> list[int]:
        return [*self._plain(self._lead + caption), self.end]

    def decode(self, tokens: Sequence[int]) -> tuple[str, bool]:
        """The caption, and whether it is complete: it has ended, is not empty, and has no broken character."""
        text = self._tokenizer.decode([t for t in tokens if t != self.end], clean_up_tokenization_spaces=False)
        return text.replace("\ufffd", "").strip(), tokens[-1] == self.end and "\ufffd" not in text and bool(
            text.strip()
        )

    @cached_property
    def _around(self) -> tuple[list[int], list[int]]:
        first, second = (self._base.inputs(probe)["input_ids"][0].tolist() for probe in PROBES)
        return _common_start(first, second), _common_start(first[::-1], second[::-1])[::-1]

    def _plain(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))


def _common_start(first: list[int], second: list[int]) -> list[int]:
    return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]
