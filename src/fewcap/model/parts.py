"""The parts of a trained model, and the files that they are saved in."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.data.images.decoding import content_digest
from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.nodes import EmbedTexts
from fewcap.languages.generic import Language
from fewcap.languages.table import LANGUAGES
from fewcap.model import migrations
from fewcap.model.sources import Trained, source_list
from fewcap.runtime.errors import FewcapError, choose
from fewcap.runtime.hub import find_folder
from fewcap.runtime.storage import parse_versioned, prefixed, section, write_atomically, write_json
from fewcap.selection.answers import answers_drafter
from fewcap.selection.checks.checker import Checker
from fewcap.selection.checks.names import Known
from fewcap.selection.confidence import confidence_of_best
from fewcap.selection.drafter import Drafter
from fewcap.selection.reranking import Reranking
from fewcap.selection.signals.fluency import LanguageModel, LanguageModelId, with_fluency
from fewcap.selection.weights import selector_for
from fewcap.sources.endpoint.client import Answer
from fewcap.sources.images import ImageBatch, Images
from fewcap.vision.backbone import BackboneId
from fewcap.vision.cache import Features
from fewcap.vision.detections import RegionsId

OLDEST_VERSION, FORMAT_VERSION = 9, 11
DESCRIPTION, CAPTIONER_WEIGHTS, GRAPH_WEIGHTS = FILES = ["model.json", "model.safetensors", "graphs.safetensors"]


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelParts:
    captioners: Sequence[Trained]
    weights: Mapping[str, float] | None = None  # of the signals. A single captioner has those of its settings
    instruction: str = ""
    language_model: LanguageModel | None = None  # judges how a single word-level captioner's candidates read
    checker: Checker
    graph_weight: float
    backbone: BackboneId
    regions: RegionsId | None
    region_count: int
    held_out: dict[str, float] | None = None  # the CIDEr-D of its drafts for the held-out images, and their count
    context: tuple[str, ...] = ()
    digest: str = ""  # of the description that it was loaded from, which has those of its weights

    @property
    def reranking(self) -> Reranking:
        return self.checker.reranking

    @property
    def language(self) -> Language:
        return self.checker.language

    @cached_property
    def drafter(self) -> Drafter:
        if self.weights is None:
            [only] = self.captioners
            writer = self.reranking.writer(only.captioner, self.graph_weight)
            return Drafter(writer.sources(only.name), with_fluency(writer.selector, self.language_model), self.checker)
        sources = source_list(self.captioners, self.reranking, self.graph_weight)
        return Drafter(sources, selector_for(sources, self.reranking, self.weights), self.checker)

    def images(self, features: Features) -> ImageBatch:
        return Images(features, self.reranking.image_parser).batch(range(len(features)))

    def draft(self, features: Features, embed: EmbedTexts, answers: Sequence[Answer] = ()) -> list[Draft]:
        """`answers` has a large model's for each image, if one was asked. Without one that fits, the draft is local."""
        if not answers:
            return self.drafter.draft(self.images(features), embed)
        drafts: dict[int, Draft] = {}
        if rows := [n for n, answer in enumerate(answers) if self._has_short_answer(features, n, answer)]:
            drafter = answers_drafter([answers[n] for n in rows], self.checker)
            drafts.update(zip(rows, drafter.draft(self.images(features.select(rows)), embed), strict=True))
        if rows := [n for n in range(len(answers)) if n not in drafts]:
            for n, draft in zip(rows, self.draft(features.select(rows), embed), strict=True):
                drafts[n] = replace(draft, unanswered=answers[n].has_failed)
        return [drafts[n] for n in range(len(answers))]

    def _has_short_answer(self, features: Features, row: int, answer: Answer) -> bool:
        checker, known = self.checker, Known(None, features.originals[row].context, answer.writing)
        return any(not checker.rules.instruction or checker.fits(text, known) for text in answer.captions)

    def quick_confidence(self, images: ImageBatch) -> list[float]:
        """That of the drafts of its quickest captioner."""
        writer = self.reranking.writer(min(self.captioners, key=lambda one: one.is_slow).captioner, self.graph_weight)
        ranked = writer.selector.rerank(images, writer.gather(images))
        return confidence_of_best(images, ranked, self.checker)

    @property
    def matcher(self) -> GraphMatcher:
        if not self.reranking.matcher:
            raise FewcapError(
                "this model learned from no image-caption pairs, so it cannot compare a caption with an image"
            )
        return self.reranking.matcher

    def save(self, folder: Path, local_paths: bool = True) -> None:
        """Without `local_paths`, a folder that the model needs is named by its last part alone."""
        (reranking, graphs), (checks, members) = self.reranking.export(), self.checker.export()
        sources, weights = [], dict[str, Tensor]()
        for one in self.captioners:
            saved, tensors = one.export()
            sources.append(saved)
            weights |= prefixed(one.name, tensors)
        for name, tensors in ((CAPTIONER_WEIGHTS, weights), (GRAPH_WEIGHTS, graphs | members)):
            write_atomically(folder / name, save(tensors))
        description: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "language": self.language.name,
            "backbone": asdict(self.backbone),
            "regions": self.regions and asdict(self.regions),
            "region_count": self.region_count,
            "graph_weight": self.graph_weight,
            "held_out": self.held_out,
            "context": self.context,
            "sources": sources,
            "weights": self.weights,
            "instruction": self.instruction,
            "language_model": self.language_model and self.language_model.id._asdict(),
            "checks": checks,
            "sha256": {name: content_digest(folder / name) for name in (CAPTIONER_WEIGHTS, GRAPH_WEIGHTS)},
        }
        needed = [description[name] for name in ("backbone", "regions", "language_model")]
        for part in (*needed, *(one.get("base") for one in sources)):
            if part and not (local_paths or part["revision"]):
                part["name"] = PurePath(part["name"]).name
        write_json(folder / DESCRIPTION, description | reranking)

    @classmethod
    def load(cls, name: str, base: str | None = None, **hub_options: Any) -> "ModelParts":
        """`base` says where a pretrained captioner's base is now."""
        folder, _ = find_folder(name, "model", FILES, **hub_options)
        hub = {key: value for key, value in hub_options.items() if key != "revision"}
        places = {"places": {"name": base, "hub": hub}}
        try:
            saved, weights, graphs = read_files(folder, name)
            language = choose("language", saved["language"], LANGUAGES)
            reranking, judge = Reranking.restore(saved, graphs, language), saved["language_model"]
            return cls(
                captioners=[
                    Trained.restore(one | places, section(weights, one["name"]), reranking, language)
                    for one in saved["sources"]
                ],
                weights=saved["weights"],
                instruction=saved["instruction"],
                language_model=judge and LanguageModel(LanguageModelId(**judge), hub),
                checker=Checker.restore(saved["checks"], graphs, reranking, language),
                graph_weight=saved["graph_weight"],
                backbone=BackboneId(**saved["backbone"]),
                regions=RegionsId(**saved["regions"]) if saved["regions"] else None,
                region_count=saved["region_count"],
                held_out=saved["held_out"],
                context=tuple(saved["context"]),
                digest=content_digest(folder / DESCRIPTION),
            )
        except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise FewcapError(f"{name}: the model is damaged ({str(error).splitlines()[0]})") from None


def read_files(folder: Path, name: str) -> tuple[dict[str, Any], dict[str, Tensor], dict[str, Tensor]]:
    """A model's description, its captioners' tensors and its graphs' tensors, all in today's format."""
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise FewcapError(f"{name}: not a finished fewcap model; it lacks {missing[0]}")
    saved = parse_versioned((folder / DESCRIPTION).read_bytes(), folder / DESCRIPTION, FORMAT_VERSION, OLDEST_VERSION)
    for file, digest in saved.get("sha256", {}).items():
        if content_digest(folder / file) != digest:
            raise FewcapError(f"{name}: {file} is damaged, or is another model's")
    weights, graphs = load_file(folder / CAPTIONER_WEIGHTS), load_file(folder / GRAPH_WEIGHTS)
    if saved["format_version"] <= 9:
        saved, weights, graphs = migrations.model_9_to_10(saved, weights, graphs)
    if saved["format_version"] <= 10:
        saved, weights = migrations.model_10_to_11(saved, weights)
    return saved, weights, graphs
