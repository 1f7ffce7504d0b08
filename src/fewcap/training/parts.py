"""The parts of a trained model, and the files that they are saved in."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from fewcap.captioners.base import Captioner, CaptionerConfig
from fewcap.captioners.decoding import DecodingConfig
from fewcap.captioners.labels import Labeller
from fewcap.captioners.precedents import Precedents
from fewcap.captioners.writer import Writer
from fewcap.errors import FewcapError
from fewcap.graphs.distance import GraphConfig
from fewcap.graphs.matcher import GraphMatcher
from fewcap.hub import find_folder
from fewcap.methods import find_architecture
from fewcap.storage import parse_versioned, prefixed, section, write_atomically, write_json
from fewcap.text.usage import Usage
from fewcap.text.vocabulary import Vocabulary
from fewcap.vision.backbone import BackboneId, best_device
from fewcap.vision.detections import RegionsId

FORMAT_VERSION = 9  # earlier ones lack some keys and tensors, whose defaults give their behaviour
DESCRIPTION, CAPTIONER_WEIGHTS, GRAPH_WEIGHTS = FILES = ["model.json", "model.safetensors", "graphs.safetensors"]


@dataclass(frozen=True, repr=False)
class ModelParts:
    architecture: str
    captioner: Captioner
    writer: Writer
    graph_weight: float
    backbone: BackboneId
    regions: RegionsId | None = None
    held_out: dict[str, float] | None = None  # the trial's CIDEr-D, and its count of images

    def save(self, folder: Path) -> None:
        writer = self.writer
        write_atomically(folder / CAPTIONER_WEIGHTS, save(self.captioner.state_dict()))
        graphs, labels = writer.graphs, vars(writer.labeller) if writer.labeller else {}
        write_atomically(
            folder / GRAPH_WEIGHTS, save((graphs.tensors() if graphs else {}) | prefixed("labels", labels))
        )
        description = {
            "format_version": FORMAT_VERSION,
            "captioner": self.architecture,
            "model": asdict(self.captioner.config),
            "feature_width": self.captioner.feature_width,
            "backbone": asdict(self.backbone),
            "regions": self.regions and asdict(self.regions),
            "decoding": asdict(writer.decoding),
            "graphs": graphs and asdict(graphs.config),
            "vocabulary": asdict(writer.vocabulary),
            "nodes": graphs and graphs.space.names,
            "graph_weight": self.graph_weight,
            "precedents": writer.precedents and asdict(writer.precedents),
            "usage": writer.usage and asdict(writer.usage),
            "held_out": self.held_out,
        }
        write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, name: str, **hub_options: Any) -> "ModelParts":
        folder, _ = find_folder(name, "model", FILES, **hub_options)
        if missing := [file for file in FILES if not (folder / file).is_file()]:
            raise FewcapError(f"{name}: not a finished fewcap model; it lacks {missing[0]}")
        saved = parse_versioned((folder / DESCRIPTION).read_bytes(), folder / DESCRIPTION, FORMAT_VERSION)
        try:
            vocabulary = Vocabulary(**saved["vocabulary"])
            architecture = find_architecture(saved["captioner"])
            captioner = architecture(CaptionerConfig(**saved["model"]), saved["feature_width"], len(vocabulary))
            graphs = load_file(folder / GRAPH_WEIGHTS)
            matcher = saved["graphs"] and GraphMatcher.restore(saved["nodes"], graphs, GraphConfig(**saved["graphs"]))
            labeller = Labeller(**labels) if (labels := section(graphs, "labels")) else None
            regions = RegionsId(**saved["regions"]) if saved.get("regions") else None
            decoding, backbone = DecodingConfig(**saved["decoding"]), BackboneId(**saved["backbone"])
            precedents = Precedents(**saved["precedents"]) if saved.get("precedents") else None
            usage = Usage(**saved["usage"]) if saved.get("usage") else None
            writer = Writer(vocabulary, matcher, decoding, precedents, usage, labeller)
            writer.equip(captioner)
            captioner.load_state_dict(load_file(folder / CAPTIONER_WEIGHTS))
        except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise FewcapError(f"{name}: the model is damaged ({str(error).splitlines()[0]})") from None
        captioner, weight = captioner.to(best_device()).eval(), saved.get("graph_weight", 1.0)
        return cls(saved["captioner"], captioner, writer, weight, backbone, regions, saved.get("held_out"))
