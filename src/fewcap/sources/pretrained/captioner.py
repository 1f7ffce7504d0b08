"""A pretrained image-text-to-text model as a captioner. Only its adapter is trained, and stored."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any, Self

from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.runtime.batching import chunks
from fewcap.runtime.config import Changes
from fewcap.sources.config import Recipe, SearchConfig
from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained import presets
from fewcap.sources.pretrained.adapters import Adapter
from fewcap.sources.pretrained.base import Base, BaseId
from fewcap.sources.pretrained.check import check_fit
from fewcap.sources.pretrained.decoder import Decoder, Row, token_values
from fewcap.sources.pretrained.prompts import Requests, Template
from fewcap.sources.pretrained.search import Hypothesis, Limits, Strategy, beams, samples, search
from fewcap.sources.pretrained.tower import Tower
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

AT_ONCE = 32  # images whose captions are written together
TRANSCRIBE, TRANSCRIPT = "What does the text say?", Limits(length=20, loop=3)
WIDEST = 100  # choices for a sampled token


class PretrainedCaptioner(Captioner, TextReader):
    network: Adapter
    shares_prompt, chunk = True, AT_ONCE

    def __init__(self, base: Base, rank: int, requests: Requests, limits: Limits) -> None:
        self.base, self.rank, self.requests, self.limits = base, rank, requests, limits
        self.tower, self.template, self._decoder = Tower(base), Template(base), Decoder(base, rank)
        self.network = self._decoder.adapted.new_adapter()

    @classmethod
    def defaults(cls) -> Changes:
        return presets.DEFAULTS

    @classmethod
    def preset(cls, name: str) -> Changes:
        return presets.PRESETS.get(name, {})

    @classmethod
    def build(cls, recipe: Recipe, materials: Materials) -> Self:
        base, config, described = Base(recipe.captioner), recipe.pretrained, materials.described
        examples = described.images.examples if config.retrieved else []
        requests = Requests(
            recipe.instruction,
            recipe.context,
            config.retrieved,
            [described.references[image][0] for image in examples],
            [original.context for original in described.images.batch(examples).originals],
        )
        limits = Limits.of(described.texts, Template(base).encode)
        captioner = cls(base, config.rank, requests, replace(limits, length=recipe.search.max_length or limits.length))
        check_fit(captioner._decoder, captioner.tower, captioner.template)
        return captioner

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        saved = {"base": asdict(self.base.id), "rank": self.rank, "requests": asdict(self.requests)}
        return saved | {"limits": asdict(self.limits)}, {n: w.cpu() for n, w in self.network.state_dict().items()}

    @classmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], search: SearchConfig, language: Language
    ) -> Self:
        """`saved` may also say where the base is now, under "places"."""
        base = Base.from_id(BaseId(**saved["base"]), **saved.get("places", {}))
        captioner = cls(base, saved["rank"], Requests(**saved["requests"]), Limits(**saved["limits"]))
        captioner.network.load_state_dict(tensors)
        return captioner

    def prefetch(self, images: ImageBatch) -> None:
        self.tower.prefetch(list(zip(images.originals, images.views, strict=True)))

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        return [own for own, _ in self.propose_and_score(images, count, [[] for _ in images.rows])]

    def propose_and_score(self, images: ImageBatch, count: int, texts: Sequence[Sequence[str]]) -> list[Scored]:
        """The texts are scored in the pass that reads the prompts."""
        return self._write(images, count, count, beams, texts)

    def sample(self, images: ImageBatch, count: int, how: Sampling) -> list[list[Candidate]]:
        k = how.top_k or WIDEST
        return [own for own, _ in self._write(images, count, k, samples(k, how.temperature), [[] for _ in images.rows])]

    def explore(self, images: ImageBatch, count: int) -> tuple[list[str], TokenValues]:
        texts = [candidate.text for group in self.sample(images, count, Sampling()) for candidate in group]
        return texts, self.log_probs(images, texts)

    def log_probs(self, images: ImageBatch, texts: Sequence[str]) -> TokenValues:
        """An image that comes several times in a row has its prompt read once."""
        each = zip(zip(images.rows, images.views, strict=True), chunks(texts, len(texts) // len(images)), strict=True)
        runs = [(key, [text for _, some in run for text in some]) for key, run in groupby(each, lambda pair: pair[0])]
        distinct = images.source.batch(*zip(*(key for key, _ in runs), strict=True))
        rows = self._rows(distinct, [some for _, some in runs])
        return token_values(self._decoder.log_probs(rows), [caption for row in rows for caption in row.captions])

    def transcribe(self, images: ImageBatch) -> list[str]:
        """By the base alone, and with no caption in the prompt, so that it has no name to guess from."""
        template, texts = self.template, []
        for some in images.chunks(AT_ONCE):
            rows = [Row(template.prompt(TRANSCRIBE), image, []) for image in self.tower.tokens(some)]
            with self._decoder.adapted.bare():
                found, _ = search(self._decoder, rows, 1, 1, beams, TRANSCRIPT, template.end, template.never)
            texts += [template.decode(written.tokens)[0] for [written] in found]
        return texts

    def _rows(self, images: ImageBatch, texts: Sequence[Sequence[str]]) -> list[Row]:
        self._decoder.adapted.set_adapter(self.network)
        return [
            Row(self.template.prompt(request), image, [self.template.encode(text) for text in some])
            for request, image, some in zip(self.requests(images), self.tower.tokens(images), texts, strict=True)
        ]

    def _write(
        self, images: ImageBatch, count: int, k: int, strategy: Strategy, offers: Sequence[Sequence[str]]
    ) -> list[Scored]:
        template, groups = self.template, []
        for some, offered in zip(images.chunks(AT_ONCE), chunks(offers, AT_ONCE), strict=True):
            distinct = [list(dict.fromkeys(texts)) for texts in offered]
            rows = self._rows(some, distinct)
            with self._decoder.adapted.merged():
                found, log_probs = search(
                    self._decoder, rows, count, k, strategy, self.limits, template.end, template.never
                )
            captions = [caption for row in rows for caption in row.captions]
            nlls = iter(mean_nlls(token_values(log_probs, captions)) if captions else ())
            for written, texts, scored in zip(found, offered, distinct, strict=True):
                own = list(map(self._candidate, written))
                if strategy is beams:
                    own.sort(key=lambda candidate: (not candidate.finished, candidate.mean_nll))
                values = {text: next(nlls) for text in scored}
                groups.append(Scored((own * count)[:count], [values[text] for text in texts]))
        return groups

    def _candidate(self, written: Hypothesis) -> Candidate:
        text, whole = self.template.decode(written.tokens)
        return Candidate(text, written.mean_nll, whole and len(text.splitlines()) <= self.limits.lines)
