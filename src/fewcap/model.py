"""A trained model, and the folder that it is saved in."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fewcap.batching import chunks
from fewcap.captioners import CAPTIONERS
from fewcap.captioners.base import Captioner, CaptionerConfig
from fewcap.captioners.decoding import DecodingConfig, beam_search
from fewcap.data.images import ImageSource, check_images, open_image
from fewcap.errors import FewcapError, choose
from fewcap.graphs.distance import GraphConfig
from fewcap.graphs.matcher import GraphMatcher
from fewcap.hub import find_folder
from fewcap.progress import progress
from fewcap.storage import parse_versioned, write_atomically, write_json
from fewcap.text.vocabulary import Vocabulary
from fewcap.vision.backbone import Backbone, BackboneId, best_device, pool_cells
from fewcap.vision.cache import FeatureCache, batch_size

FORMAT_VERSION = 1
DESCRIPTION, CAPTIONER_WEIGHTS, GRAPH_WEIGHTS = FILES = [
    "model.json",
    "model.safetensors",
    "graphs.safetensors",
]

AnyImage = str | os.PathLike[str] | Image.Image


@dataclass(frozen=True, repr=False)
class ModelParts:
    architecture: str
    captioner: Captioner
    vocabulary: Vocabulary
    decoding: DecodingConfig
    matcher: GraphMatcher
    backbone: BackboneId

    def save(self, folder: Path) -> None:
        write_atomically(folder / CAPTIONER_WEIGHTS, save(self.captioner.state_dict()))
        write_atomically(folder / GRAPH_WEIGHTS, save(self.matcher.tensors()))
        description = {
            "format_version": FORMAT_VERSION,
            "captioner": self.architecture,
            "model": asdict(self.captioner.config),
            "feature_width": self.captioner.feature_width,
            "backbone": asdict(self.backbone),
            "decoding": asdict(self.decoding),
            "graphs": asdict(self.matcher.config),
            "vocabulary": asdict(self.vocabulary),
            "nodes": self.matcher.space.names,
        }
        write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, name: str) -> "ModelParts":
        folder, _ = find_folder(name, "model", FILES)
        if missing := [file for file in FILES if not (folder / file).is_file()]:
            raise FewcapError(f"{name}: not a finished fewcap model; it lacks {missing[0]}")
        saved = parse_versioned((folder / DESCRIPTION).read_bytes(), folder / DESCRIPTION, FORMAT_VERSION)
        try:
            vocabulary = Vocabulary(**saved["vocabulary"])
            architecture = choose("captioner", saved["captioner"], CAPTIONERS)
            captioner = architecture(CaptionerConfig(**saved["model"]), saved["feature_width"], len(vocabulary))
            captioner.load_state_dict(load_file(folder / CAPTIONER_WEIGHTS))
            graphs = load_file(folder / GRAPH_WEIGHTS)
            matcher = GraphMatcher.restore(saved["nodes"], graphs, GraphConfig(**saved["graphs"]))
            decoding, backbone = DecodingConfig(**saved["decoding"]), BackboneId(**saved["backbone"])
        except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise FewcapError(f"{name}: the model is damaged ({str(error).splitlines()[0]})") from None
        return cls(saved["captioner"], captioner.to(best_device()).eval(), vocabulary, decoding, matcher, backbone)


class Model:
    """What `fewcap.train` and `fewcap.load` return."""

    def __init__(self, parts: ModelParts, backbone: str | None = None) -> None:
        self._parts, self._backbone_name = parts, backbone

    def caption(self, images: Iterable[AnyImage]) -> list[str]:
        """A caption for each image, given as a path or as a PIL image."""
        parts = self._parts
        captions: list[str] = []
        for features in self._embed(_sources(images), "Captioning"):
            regions = pool_cells(features, parts.captioner.config.grid)
            captions += map(parts.vocabulary.decode, beam_search(parts.captioner, regions, parts.decoding).captions)
        return captions

    def match(self, images: Iterable[AnyImage], captions: Sequence[str]) -> list[float]:
        """The graph distance between each image and its caption, from 0 (alike) to 4."""
        sources = _sources(images)
        if isinstance(captions, str) or len(sources) != len(captions):
            raise FewcapError("match needs a list of captions, with one for each image")
        if not sources:
            return []
        keys = [source if isinstance(source, Path) else id(source) for source in sources]
        distinct = dict(zip(keys, sources, strict=True))
        batches = self._embed(list(distinct.values()), "Reading images")
        pooled = dict(zip(distinct, torch.cat([batch[:, 0].clone() for batch in batches]), strict=True))
        embed, distances = FeatureCache(self._backbone).texts, []
        for rows in chunks(range(len(keys)), 1024):
            vectors = torch.stack([pooled[keys[row]] for row in rows])
            distances += self._parts.matcher.distances(vectors, [captions[row] for row in rows], embed)
        return distances

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone.from_id(self._parts.backbone, best_device(), self._backbone_name)

    def _embed(self, sources: list[ImageSource], label: str) -> Iterator[Tensor]:
        backbone = self._backbone
        with progress(label, len(sources)) as advance:
            for rows in chunks(range(len(sources)), batch_size(backbone)):
                yield backbone.embed_pixels([backbone.pixels(open_image(sources[row])) for row in rows]).float()
                advance(len(rows))


def _sources(images: Iterable[AnyImage]) -> list[ImageSource]:
    if isinstance(images, str | os.PathLike | Image.Image):
        raise FewcapError("give a list of images, even for one")
    sources = [image if isinstance(image, Image.Image) else Path(image) for image in images]
    check_images({source: None for source in sources if isinstance(source, Path)})
    return sources
