"""The guided captioner, which reads an image's graph in place of its pixels."""

from collections import Counter
from collections.abc import Collection

import torch

from fewcap.captioners.config import Recipe
from fewcap.captioners.images import ImageBatch
from fewcap.captioners.protocol import Materials
from fewcap.captioners.words import presets
from fewcap.captioners.words.captioner import WordCaptioner
from fewcap.captioners.words.guided_network import GuidedNetwork
from fewcap.captioners.words.inputs import Inputs
from fewcap.captioners.words.word_table import WordTable
from fewcap.config import Changes
from fewcap.graphs.evidence import PLACE

PROMINENT, SEEN_IN = 10, 2  # a general node is needed if it is among the first 10 of two images
USUAL_FORM = 0.1  # of a general node's uses

# It is small on purpose, so a GPU only makes it quicker. Its pretrained partner can then be larger.
PRESETS: dict[str, Changes] = {
    "debug": {
        "model": {"width": 48},
        "decoding": {"beams": 3, "candidates": 4},
        "schedule": {"warm_up_passes": 4, "passes": 2, "max_steps": 10, "batch_size": 16, "rate": 0.01},
        "graphs": {"general_words": False, "fit_steps": 80},
        "wgm": {"samples": 4},
    },
    "cpu": {},
    "gpu": {"pool": {"captioner": "HuggingFaceTB/SmolVLM-500M-Instruct"}},
    "paper": {
        "views": 2,
        "graphs": {**presets.PRESETS["paper"]["graphs"], "embedding": "eq4"},
        "wgm": {"intra": 1.0, "shortlist": 0},
    },
}


class GuidedCaptioner(WordCaptioner):
    architecture, reads_regions = GuidedNetwork, False
    network: GuidedNetwork

    @classmethod
    def defaults(cls) -> Changes:
        return {}

    @classmethod
    def preset(cls, name: str) -> Changes:
        return PRESETS[name]

    @classmethod
    def extra_words(cls, materials: Materials) -> Collection[str]:
        """The general words that this collection calls for."""
        if not (materials.general and (matcher := materials.matcher)):
            return ()
        weights = materials.sample.source.reading(materials.sample.rows).probabilities * matcher.space.rarity
        ranked = weights.topk(min(PROMINENT, weights.shape[1])).indices
        seen = Counter(matcher.space.names[node] for node in ranked.flatten().tolist())
        written = {word for text in materials.texts for word in matcher.language.words(text)}
        return {
            word
            for name, node in materials.general.items()
            for word, count in node.words.items()
            if word in written or ((node.supplied or seen[name] >= SEEN_IN) and count >= USUAL_FORM * node.count)
        }

    @classmethod
    def feature_width(cls, materials: Materials) -> int:
        assert materials.matcher
        return PLACE + len(materials.matcher.space.names)

    def prepare(self, recipe: Recipe, materials: Materials) -> None:
        assert materials.matcher
        table = WordTable.build(self.vocabulary, materials.described.references, materials.matcher, materials.general)
        self.network.fill(table, self.vocabulary.words)
        super().prepare(recipe, materials)

    def inputs(self, images: ImageBatch) -> Inputs:
        return Inputs.of(torch.cat([images.reading.place, images.reading.probabilities], dim=1))
