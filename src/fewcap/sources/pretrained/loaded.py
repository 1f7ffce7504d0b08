"""A base model in memory, with its LoRA layers. A run loads it once, for its fits, its drafts and its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fewcap.sources.pretrained.adapters import Lora
from fewcap.sources.pretrained.base import Base, BaseId
from fewcap.sources.pretrained.library import LibraryRunner
from fewcap.sources.pretrained.packed import PackedRunner
from fewcap.sources.pretrained.prompts import Template
from fewcap.sources.pretrained.runner import Runner
from fewcap.sources.pretrained.tower import Tower


class Loaded:
    def __init__(self, base: Base, rank: int, packed: bool) -> None:
        """`packed` chooses our own attention and search over `transformers`'."""
        self.base, self.rank, self.packed = base, rank, packed
        self.tower, self.template, self.lora = Tower(base), Template(base), Lora(base, rank)
        self.runner: Runner = (
            PackedRunner(self.tower, self.template, self.lora)
            if packed
            else LibraryRunner(base, self.template, self.lora)
        )


_kept: ContextVar[dict[tuple[BaseId, int, bool], Loaded] | None] = ContextVar("kept", default=None)


@contextmanager
def loading_once() -> Iterator[None]:
    """Within this block, captioners share a base. All must be built with one seed, which draws the first adapter."""
    token = _kept.set({} if (outer := _kept.get()) is None else outer)
    try:
        yield
    finally:
        _kept.reset(token)


def load(base: Base, rank: int, packed: bool, keep: bool) -> Loaded:
    """`keep` offers it to the later captioners of a `loading_once` block."""
    kept, key = _kept.get(), (base.id, rank, packed)
    loaded = (kept or {}).get(key) or Loaded(base, rank, packed)
    if keep and kept is not None:
        kept[key] = loaded
    return loaded
