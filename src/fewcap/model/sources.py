"""The sources that a model keeps, and how each is stored."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.runtime.devices import best_device
from fewcap.selection.proposals import NamedSource
from fewcap.selection.reranking import Reranking
from fewcap.settings.registry import PRETRAINED, find_captioner, is_pretrained
from fewcap.sources.protocol import Captioner
from fewcap.sources.retrieval import RETRIEVAL, RetrievedCaptions

RERANKED, RETRIEVED = 3, 2  # candidates from a reranked captioner and from retrieval, in a list of several sources


class Trained(NamedTuple):
    """A trained captioner, as one of a model's sources."""

    kind: str  # its name in the registry
    captioner: Captioner
    candidates: int
    reranked: bool  # whether W and the other signals choose among its beams before they meet the other sources'

    @property
    def name(self) -> str:
        return "pretrained" if is_pretrained(self.kind) else self.kind

    @property
    def is_slow(self) -> bool:
        return is_pretrained(self.kind)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        saved, tensors = self.captioner.export()
        kind = PRETRAINED if is_pretrained(self.kind) else self.kind
        return {
            "name": self.name,
            "kind": kind,
            "candidates": self.candidates,
            "reranked": self.reranked,
            **saved,
        }, tensors

    @classmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], reranking: Reranking, language: Language
    ) -> "Trained":
        captioner = find_captioner(saved["kind"]).restore(saved, tensors, reranking.config, language)
        captioner.network.to(best_device()).eval()
        return cls(saved["kind"], captioner, saved["candidates"], saved["reranked"])


def source_list(captioners: Sequence[Trained], reranking: Reranking, graph_weight: float) -> list[NamedSource]:
    """The sources of a model with several captioners. Retrieval is the last, if the model has it."""
    sources = [
        NamedSource(one.name, reranking.writer(one.captioner, graph_weight), RERANKED)
        if one.reranked
        else NamedSource(one.name, one.captioner, one.candidates)
        for one in captioners
    ]
    retrieval = reranking.retrieval
    return [*sources, NamedSource(RETRIEVAL, RetrievedCaptions(retrieval), RETRIEVED)] if retrieval else sources
