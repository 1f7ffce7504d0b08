"""A pretrained image-text-to-text model as a captioner. A saved model keeps its adapter or examples, never the base."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.runtime.batching import chunks
from fewcap.runtime.config import Changes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.runtime.storage import prefixed, section
from fewcap.sources.config import Recipe, SearchConfig
from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained import presets
from fewcap.sources.pretrained.adapters import Adapter
from fewcap.sources.pretrained.base import Base, BaseId, Shot
from fewcap.sources.pretrained.bridge import Bridge
from fewcap.sources.pretrained.limits import Limits
from fewcap.sources.pretrained.loaded import Loaded, load
from fewcap.sources.pretrained.prompts import Requests, Template
from fewcap.sources.pretrained.runner import Hypothesis, Queries
from fewcap.sources.pretrained.shots import choose_shots
from fewcap.sources.protocol import (
    Candidate,
    Captioner,
    Materials,
    Sampling,
    Scored,
    TextReader,
    TokenValues,
    mean_nlls,
)

TRANSCRIBE, TRANSCRIPT = "What does the text say?", Limits(length=20, loop=3)
BRIDGE = "bridge"  # begins the names of its tensors
TOP_K = 100  # for sampling, where the caller sets none


class PretrainedCaptioner(Captioner, TextReader):
    network: Adapter
    shares_prompt = True

    def __init__(
        self,
        loaded: Loaded,
        requests: Requests,
        limits: Limits,
        shots: Sequence[Shot] = (),
        bridge: Bridge | None = None,
    ) -> None:
        """A base that runs packed cannot show `shots`, and only such a base can take a `bridge`."""
        self.base, self.rank, self.packed = loaded.base, loaded.rank, loaded.packed
        self.requests, self.limits, self.shots, self.bridge = requests, limits, shots, bridge
        self.tower, self.template, self._lora, self._runner = loaded.tower, loaded.template, loaded.lora, loaded.runner
        self.network, self.chunk = self._lora.new_adapter(), self._runner.chunk

    @classmethod
    def defaults(cls) -> Changes:
        return presets.DEFAULTS

    @classmethod
    def preset(cls, name: str) -> Changes:
        return presets.PRESETS.get(name, {})

    @classmethod
    def build(cls, recipe: Recipe, materials: Materials) -> Self:
        base, requests, limits = _prepare(recipe, materials)
        if (grid := recipe.pretrained.grid) and not base.family.proven:
            raise FewcapError(f"pretrained.grid needs a SmolVLM or Idefics 3 model, which {base.id.name} is not")
        loaded = load(base, recipe.pretrained.rank, base.family.proven, keep=True)
        bridge = Bridge.fit(loaded.tower, [materials.described.images, materials.undescribed], grid) if grid else None
        return cls(loaded, requests, limits, bridge=bridge)

    @classmethod
    def prompted(cls, recipe: Recipe, materials: Materials) -> Self:
        """A captioner that needs no training: its prompt shows a few described images with their captions."""
        base, requests, limits = _prepare(recipe, materials)
        return cls(load(base, 0, False, keep=True), requests, limits, choose_shots(materials.described, requests))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        saved = {
            "base": asdict(self.base.id),
            "rank": self.rank,
            "requests": asdict(self.requests),
            "limits": asdict(self.limits),
            "packed": self.packed,
            "shots": [[shot.request, shot.caption] for shot in self.shots],
        }
        pictures = {f"shots.{n}": torch.tensor([*shot.jpeg], dtype=torch.uint8) for n, shot in enumerate(self.shots)}
        bridge = prefixed(BRIDGE, self.bridge._asdict()) if self.bridge else {}
        return saved, pictures | bridge | {name: weight.cpu() for name, weight in self.network.state_dict().items()}

    @classmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], search: SearchConfig, language: Language
    ) -> Self:
        """`saved["places"]`, if there is one, says where the base is now."""
        base, weights = Base.from_id(BaseId(**saved["base"]), **saved.get("places", {})), dict(tensors)
        packed = saved["packed"] if "packed" in saved else _stays_packed(base)
        shots = [Shot(bytes(weights.pop(f"shots.{n}").tolist()), *one) for n, one in enumerate(saved.get("shots", []))]
        bridge = {name: weights.pop(f"{BRIDGE}.{name}") for name in section(weights, BRIDGE)}
        loaded, requests = load(base, saved["rank"], packed, keep=False), Requests(**saved["requests"])
        captioner = cls(loaded, requests, Limits(**saved["limits"]), shots, Bridge(**bridge) if bridge else None)
        captioner.network.load_state_dict(weights)
        return captioner

    def prefetch(self, images: ImageBatch) -> None:
        if self.packed and not self.bridge:
            self.tower.prefetch(list(zip(images.originals, images.views, strict=True)))

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        return [own for own, _ in self.propose_and_score(images, count, [[] for _ in images.rows])]

    def propose_and_score(self, images: ImageBatch, count: int, texts: Sequence[Sequence[str]]) -> list[Scored]:
        return self._write(images, count, None, texts)

    def sample(self, images: ImageBatch, count: int, how: Sampling) -> list[list[Candidate]]:
        how = how._replace(top_k=how.top_k or TOP_K)
        return [own for own, _ in self._write(images, count, how, [[] for _ in images.rows])]

    def explore(self, images: ImageBatch, count: int) -> tuple[list[str], TokenValues]:
        texts = [candidate.text for group in self.sample(images, count, Sampling()) for candidate in group]
        return texts, self.log_probs(images, texts)

    def log_probs(self, images: ImageBatch, texts: Sequence[str]) -> TokenValues:
        """Consecutive copies of an image are joined, so that their captions can share the work on its prompt."""
        each = zip(zip(images.rows, images.views, strict=True), chunks(texts, len(texts) // len(images)), strict=True)
        runs = [(key, [text for _, some in run for text in some]) for key, run in groupby(each, lambda pair: pair[0])]
        distinct = images.source.batch(*zip(*(key for key, _ in runs), strict=True))
        queries = self._queries(distinct, [some for _, some in runs])
        return _token_values(self._runner.log_probs(queries), queries)

    def transcribe(self, images: ImageBatch) -> list[str]:
        """It uses no adapter and no example, so that the model cannot guess a name from the user's captions."""
        if self.bridge:  # whose tokens are too coarse to show writing
            return [""] * len(images)
        texts = []
        for some in images.chunks(self.chunk):
            queries = Queries(some, [TRANSCRIBE] * len(some), [[] for _ in some.rows])
            with self._lora.disabled():
                found, _ = self._runner.write(queries, 1, None, TRANSCRIPT)
            texts += [self.template.decode(written.tokens)[0] for [written] in found]
        return texts

    def _queries(self, images: ImageBatch, texts: Sequence[Sequence[str]]) -> Queries:
        """It also gives the base this captioner's adapter, since copies share the base."""
        self._lora.set_adapter(self.network)
        captions = [list(map(self.template.encode, some)) for some in texts]
        tokens = self.bridge.tokens(images) if self.bridge else None
        return Queries(images, self.requests(images), captions, self.shots, tokens)

    def _write(
        self, images: ImageBatch, count: int, how: Sampling | None, offers: Sequence[Sequence[str]]
    ) -> list[Scored]:
        groups = []
        for some, offered in zip(images.chunks(self.chunk), chunks(offers, self.chunk), strict=True):
            distinct = [list(dict.fromkeys(texts)) for texts in offered]
            queries = self._queries(some, distinct)
            with self._runner.writing():
                found, log_probs = self._runner.write(queries, count, how, self.limits)
            nlls = iter(mean_nlls(_token_values(log_probs, queries)) if any(distinct) else ())
            for written, texts, scored in zip(found, offered, distinct, strict=True):
                own = list(map(self._candidate, written))
                if not how:
                    own.sort(key=lambda candidate: (not candidate.finished, candidate.mean_nll))
                values = {text: next(nlls) for text in scored}
                groups.append(Scored((own * count)[:count], [values[text] for text in texts]))
        return groups

    def _candidate(self, written: Hypothesis) -> Candidate:
        text, whole = self.template.decode(written.tokens)
        return Candidate(text, written.mean_nll, whole and len(text.splitlines()) <= self.limits.lines)


def _prepare(recipe: Recipe, materials: Materials) -> tuple[Base, Requests, Limits]:
    base, retrieved, described = Base(recipe.captioner), recipe.pretrained.retrieved, materials.described
    examples = described.images.examples if retrieved else []
    nodes = materials.matcher.space.names if materials.matcher and recipe.pretrained.hints else []
    requests = Requests(
        recipe.instruction,
        recipe.context,
        retrieved,
        [described.references[image][0] for image in examples],
        [original.context for original in described.images.batch(examples).originals],
        min(recipe.pretrained.hints, len(nodes)),
        nodes,
    )
    limits = Limits.of(described.texts, Template(base).encode)
    return base, requests, replace(limits, length=recipe.search.max_length or limits.length)


def _stays_packed(base: Base) -> bool:
    """Earlier versions ran every family packed. Their models still do, unless that gave wrong results."""
    if not base.has_only_attention:
        log.warning(
            "This model was trained by a version of fewcap that ran %s incorrectly. "
            "Its captions will now differ, and training it again should improve them",
            base.id.name,
        )
    return base.has_only_attention


def _token_values(log_probs: Tensor, queries: Queries) -> TokenValues:
    lengths = [len(caption) for some in queries.captions for caption in some]
    return TokenValues(log_probs, torch.repeat_interleave(torch.tensor(lengths)).to(log_probs.device), lengths)
