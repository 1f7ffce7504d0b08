"""Running a model with our own attention and search, which reuse the work on each image. Only for proven families."""

from contextlib import AbstractContextManager

from torch import Tensor

from fewcap.sources.pretrained.adapters import Lora
from fewcap.sources.pretrained.decoder import Decoder, Row
from fewcap.sources.pretrained.limits import Limits
from fewcap.sources.pretrained.prompts import Template
from fewcap.sources.pretrained.runner import Hypothesis, Queries
from fewcap.sources.pretrained.search import beams, samples, search
from fewcap.sources.pretrained.tower import Tower
from fewcap.sources.protocol import Sampling


class PackedRunner:
    chunk = 32

    def __init__(self, tower: Tower, template: Template, lora: Lora) -> None:
        self._tower, self._template, self._decoder = tower, template, Decoder(tower.base, lora)

    def log_probs(self, queries: Queries) -> Tensor:
        return self._decoder.log_probs(self._rows(queries))

    def writing(self) -> AbstractContextManager[object]:
        return self._decoder.merged()

    def write(
        self, queries: Queries, count: int, how: Sampling | None, limits: Limits
    ) -> tuple[list[list[Hypothesis]], Tensor]:
        k, strategy = (how.top_k, samples(how.top_k, how.temperature)) if how else (count, beams)
        template = self._template
        return search(self._decoder, self._rows(queries), count, k, strategy, limits, template.end, template.never)

    def _rows(self, queries: Queries) -> list[Row]:
        given = queries.tokens
        tokens, count = (self._tower.tokens(queries.images), 0) if given is None else (given, given.shape[1])
        each = zip(queries.requests, tokens, queries.captions, strict=True)
        return [Row(self._template.prompt(request, count), image, captions) for request, image, captions in each]
