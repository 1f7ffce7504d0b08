"""The parts of a model that choose among its captioner's candidates: fitting them, and making them a `Selector`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from torch import Tensor

from fewcap.graphs.distance import GraphConfig
from fewcap.graphs.image_parser import ImageParser
from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.english.usage import Usage
from fewcap.languages.generic import Language
from fewcap.runtime import processes
from fewcap.selection.candidates import Signal
from fewcap.selection.config import DecodingConfig
from fewcap.selection.selector import Selector
from fewcap.selection.signals.fields import KnownFields
from fewcap.selection.signals.graph import GraphDistance
from fewcap.selection.signals.likelihood import mean_nll
from fewcap.selection.signals.retrieval import RetrievalAgreement
from fewcap.selection.signals.synonyms import Synonyms
from fewcap.selection.signals.wording import Flaws, UnusualNouns
from fewcap.selection.writer import Writer
from fewcap.sources.examples import Examples
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner
from fewcap.sources.retrieval import Retrieval

FIELDS = 10.0  # the weight of `KnownFields`, which is above all that the other signals can add up to
TRUSTED = 0.5  # an archive whose titles repeat within a series gives 0.75, and free captions 0.1 or 0.2


@dataclass(frozen=True)
class Reranking:
    config: DecodingConfig
    matcher: GraphMatcher | None  # a method that sees no pairs can fit none
    retrieval: Retrieval | None = None
    usage: Usage | None = None
    fields: KnownFields | None = None
    has_formulas: bool = False  # which only training asks, so it is not saved

    @classmethod
    def fit(
        cls,
        config: DecodingConfig,
        matcher: GraphMatcher,
        examples: Sequence[Sequence[str]],
        images: ImageBatch,
        usage: Usage | None,
    ) -> "Reranking":
        """From the image parser's examples: their captions, and their images, each read as if it were no example."""
        if not config.precedent:
            return cls(config, matcher, None, usage)
        reading, judge = images.reading, matcher.judge
        retrieval = Retrieval.fit(index := Examples(examples, matcher.language), reading.similarity)
        retrieval = retrieval.balanced(reading.similarity, lambda texts: judge(reading, texts).values)
        formulas = processes.broadcast(index.are_formulas(reading.similarity))
        return cls(config, matcher, retrieval, usage, has_formulas=formulas)

    @property
    def image_parser(self) -> ImageParser | None:
        return self.matcher.image_parser if self.matcher else None

    @property
    def examples(self) -> Examples:
        """None, if there is no retrieval."""
        assert self.matcher
        return self.retrieval.examples if self.retrieval else Examples([], self.matcher.language)

    @property
    def trusts_retrieval(self) -> bool:
        return self.has_formulas or (self.retrieval is not None and self.retrieval.trust >= TRUSTED)

    @property
    def has_free_captions(self) -> bool:
        """Whether they are freely written, and not formulas or a series' titles. It takes retrieval to tell."""
        return self.retrieval is not None and not self.trusts_retrieval

    def selector(self, graph_weight: float = 1.0) -> Selector:
        config, matcher = self.config, self.matcher
        selector = Selector({"likelihood": mean_nll}, {"likelihood": config.likelihood})
        if not matcher:
            return selector
        signals: dict[str, tuple[float, Signal | None]] = {
            "flaws": (config.flaw_cost, Flaws(matcher.language)),
            "usage": (config.usage_cost, UnusualNouns(self.usage) if self.usage else None),
            "fields": (FIELDS, self.fields),
            "synonyms": (config.synonym_cost, Synonyms(matcher)),
        }
        for name, (weight, signal) in signals.items():
            if weight and signal:
                selector = selector.with_signal(name, signal, weight)
        if self.retrieval:
            selector = selector.with_signal("retrieval", RetrievalAgreement(self.retrieval), config.precedent)
        return selector.with_signal("graph", GraphDistance(matcher), graph_weight)

    def writer(self, captioner: Captioner, graph_weight: float = 1.0) -> Writer:
        return Writer(captioner, self.selector(graph_weight), self.config.candidates, self.retrieval)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Entries for model.json, and tensors."""
        matcher = self.matcher
        saved = {
            "decoding": asdict(self.config),
            "graphs": asdict(matcher.config) if matcher else None,
            "nodes": matcher.space.names if matcher else None,
            "retrieval": self.retrieval.export() if self.retrieval else None,
            "usage": asdict(self.usage) if self.usage else None,
            "fields": self.fields and {"values": self.fields.values, "stated": self.fields.stated},
        }
        return saved, matcher.tensors() if matcher else {}

    @classmethod
    def restore(cls, saved: Mapping[str, Any], tensors: dict[str, Tensor], language: Language) -> "Reranking":
        config, retrieval = DecodingConfig(**saved["decoding"]), None
        if not saved["graphs"]:
            return cls(config, None)
        matcher = GraphMatcher.restore(saved["nodes"], tensors, GraphConfig(**saved["graphs"]), language)
        if stored := saved["retrieval"]:
            retrieval = Retrieval(Examples(stored["captions"], language), stored["trust"], stored["balance"])
        usage = Usage(**saved["usage"]) if saved["usage"] else None
        return cls(config, matcher, retrieval, usage, saved["fields"] and KnownFields(language, **saved["fields"]))
