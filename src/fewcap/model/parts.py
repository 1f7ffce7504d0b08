"""The parts of a trained model, and the files that they are saved in."""

from dataclasses import asdict, dataclass, replace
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
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError, choose
from fewcap.runtime.hub import find_folder
from fewcap.runtime.storage import parse_versioned, prefixed, section, write_atomically, write_json
from fewcap.selection.checks.checker import Checker
from fewcap.selection.pool import pool_of
from fewcap.selection.reranking import Reranking
from fewcap.selection.writer import Writer
from fewcap.settings.registry import PRETRAINED, find_captioner, is_pretrained
from fewcap.sources.images import ImageBatch, Images
from fewcap.sources.protocol import Captioner
from fewcap.vision.backbone import BackboneId
from fewcap.vision.cache import Features
from fewcap.vision.detections import RegionsId

OLDEST_VERSION, FORMAT_VERSION = 9, 10
POOL = "pool"
DESCRIPTION, CAPTIONER_WEIGHTS, GRAPH_WEIGHTS = FILES = ["model.json", "model.safetensors", "graphs.safetensors"]


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelParts:
    captioner_name: str
    language: Language
    writer: Writer
    reranking: Reranking
    checker: Checker
    graph_weight: float
    backbone: BackboneId
    regions: RegionsId | None
    region_count: int
    held_out: dict[str, float] | None  # the trial's CIDEr-D, and its count of images
    context: tuple[str, ...] = ()
    pool: Writer | None = None  # in which `writer` is the partner of a pretrained captioner
    digest: str = ""  # of the description that it was loaded from, which has those of its weights

    @property
    def drafter(self) -> Writer:
        return self.pool or self.writer

    def images(self, features: Features) -> ImageBatch:
        return Images(features, self.reranking.image_parser).batch(range(len(features)))

    def draft(self, features: Features, embed: EmbedTexts) -> list[Draft]:
        return self.checker(images := self.images(features), self.drafter.draft(images), embed)

    @property
    def matcher(self) -> GraphMatcher:
        if not self.reranking.matcher:
            raise FewcapError("a model that learned from no pairs has no image graphs to hold a caption against")
        return self.reranking.matcher

    def save(self, folder: Path, local_paths: bool = True) -> None:
        """Without `local_paths`, a folder that the model needs is named by its last part alone."""
        (captioner, weights), (reranking, graphs) = self.writer.captioner.export(), self.reranking.export()
        (checks, members), pool = self.checker.export(), None
        if self.pool:
            pool, adapter = self.pool.captioner.export()
            pool |= {"candidates": self.pool.candidates, "weights": self.pool.selector.weights}
            weights |= prefixed(POOL, adapter)
        for name, tensors in ((CAPTIONER_WEIGHTS, weights), (GRAPH_WEIGHTS, graphs | members)):
            write_atomically(folder / name, save(tensors))
        description: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "captioner": PRETRAINED if is_pretrained(self.captioner_name) else self.captioner_name,
            "language": self.language.name,
            "backbone": asdict(self.backbone),
            "regions": self.regions and asdict(self.regions),
            "region_count": self.region_count,
            "graph_weight": self.graph_weight,
            "held_out": self.held_out,
            "context": self.context,
            POOL: pool,
            "checks": checks,
            "sha256": {name: content_digest(folder / name) for name in (CAPTIONER_WEIGHTS, GRAPH_WEIGHTS)},
        }
        for part in (description["backbone"], description["regions"], (pool or captioner).get("base")):
            if part and not (local_paths or part["revision"]):
                part["name"] = PurePath(part["name"]).name
        write_json(folder / DESCRIPTION, description | captioner | reranking)

    @classmethod
    def load(cls, name: str, base: str | None = None, **hub_options: Any) -> "ModelParts":
        """`base` says where a pretrained captioner's base is now."""
        folder, _ = find_folder(name, "model", FILES, **hub_options)
        if missing := [file for file in FILES if not (folder / file).is_file()]:
            raise FewcapError(f"{name}: not a finished fewcap model; it lacks {missing[0]}")
        saved = parse_versioned(
            (folder / DESCRIPTION).read_bytes(), folder / DESCRIPTION, FORMAT_VERSION, OLDEST_VERSION
        )
        try:
            weights, graphs = load_file(folder / CAPTIONER_WEIGHTS), load_file(folder / GRAPH_WEIGHTS)
            if saved["format_version"] == 9:
                saved, weights, graphs = migrations.model_9_to_10(saved, weights, graphs)
            for file, digest in saved["sha256"].items():
                if content_digest(folder / file) != digest:
                    raise FewcapError(f"{name}: {file} is damaged, or is another model's")
            language = choose("language", saved["language"], LANGUAGES)
            reranking = Reranking.restore(saved, graphs, language)
            selector = reranking.selector(saved["graph_weight"])
            places = {"name": base, "hub": {k: v for k, v in hub_options.items() if k != "revision"}}

            def restore(kind: str, entries: dict[str, Any], tensors: dict[str, Tensor]) -> Captioner:
                captioner = find_captioner(kind).restore(
                    entries | {"places": places}, tensors, reranking.config, language
                )
                captioner.network.to(best_device()).eval()
                return captioner

            others = prefixed(POOL, adapter := section(weights, POOL) if saved[POOL] else {})
            captioner = restore(saved["captioner"], saved, {k: v for k, v in weights.items() if k not in others})
            writer, pool = Writer(captioner, selector, reranking.config.candidates), None
            if stored := saved[POOL]:
                pretrained = restore(PRETRAINED, stored, adapter)
                pool = pool_of(pretrained, stored["candidates"], writer, reranking.examples, stored["weights"])
            checker = Checker.restore(saved["checks"], graphs, reranking, language)
            return cls(
                captioner_name=saved["captioner"],
                language=language,
                writer=writer,
                pool=pool,
                reranking=reranking,
                checker=replace(checker, transcribe=(pool or writer).captioner.transcribe),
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
