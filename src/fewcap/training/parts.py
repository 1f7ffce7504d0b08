"""The parts of a trained model, and the files that they are saved in."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from fewcap.captioners.images import Images
from fewcap.data.drafts import Draft
from fewcap.errors import FewcapError, choose
from fewcap.graphs.matcher import GraphMatcher
from fewcap.hub import find_folder
from fewcap.languages.generic import Language
from fewcap.languages.table import LANGUAGES
from fewcap.selection.reranking import Reranking
from fewcap.selection.writer import Writer
from fewcap.storage import parse_versioned, write_atomically, write_json
from fewcap.training import migrations
from fewcap.training.registry import find_captioner
from fewcap.vision.backbone import BackboneId, best_device
from fewcap.vision.cache import Features
from fewcap.vision.detections import RegionsId

OLDEST_VERSION, FORMAT_VERSION = 9, 10
DESCRIPTION, CAPTIONER_WEIGHTS, GRAPH_WEIGHTS = FILES = ["model.json", "model.safetensors", "graphs.safetensors"]


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelParts:
    captioner_name: str
    language: Language
    writer: Writer
    reranking: Reranking
    graph_weight: float
    backbone: BackboneId
    regions: RegionsId | None
    region_count: int
    held_out: dict[str, float] | None  # the trial's CIDEr-D, and its count of images
    context: tuple[str, ...] = ()

    def draft(self, features: Features) -> list[Draft]:
        return self.writer.draft(Images(features, self.reranking.image_parser).batch(range(len(features))))

    @property
    def matcher(self) -> GraphMatcher:
        if not self.reranking.matcher:
            raise FewcapError("a model that learned from no pairs has no image graphs to hold a caption against")
        return self.reranking.matcher

    def save(self, folder: Path) -> None:
        (captioner, weights), (reranking, graphs) = self.writer.captioner.export(), self.reranking.export()
        write_atomically(folder / CAPTIONER_WEIGHTS, save(weights | self.writer.selector.learned()))
        write_atomically(folder / GRAPH_WEIGHTS, save(graphs))
        description = {
            "format_version": FORMAT_VERSION,
            "captioner": self.captioner_name,
            "language": self.language.name,
            "backbone": asdict(self.backbone),
            "regions": self.regions and asdict(self.regions),
            "region_count": self.region_count,
            "graph_weight": self.graph_weight,
            "held_out": self.held_out,
            "context": self.context,
        }
        write_json(folder / DESCRIPTION, description | captioner | reranking)

    @classmethod
    def load(cls, name: str, **hub_options: Any) -> "ModelParts":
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
            language = choose("language", saved["language"], LANGUAGES)
            reranking = Reranking.restore(saved, graphs, language)
            selector = reranking.selector(saved["graph_weight"]).with_learned(weights)
            weights = {key: tensor for key, tensor in weights.items() if key not in selector.learned()}
            captioner = find_captioner(saved["captioner"]).restore(saved, weights, reranking.config, language)
            captioner.network.to(best_device()).eval()
            return cls(
                captioner_name=saved["captioner"],
                language=language,
                writer=Writer(captioner, selector, reranking.config.candidates),
                reranking=reranking,
                graph_weight=saved["graph_weight"],
                backbone=BackboneId(**saved["backbone"]),
                regions=RegionsId(**saved["regions"]) if saved["regions"] else None,
                region_count=saved["region_count"],
                held_out=saved["held_out"],
                context=tuple(saved["context"]),
            )
        except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise FewcapError(f"{name}: the model is damaged ({str(error).splitlines()[0]})") from None
