"""The guided captioner, which reads an image's graph in place of its pixels."""

from collections import Counter
from collections.abc import Collection

import torch

from fewcap.graphs.evidence import PLACE
from fewcap.runtime.config import Changes
from fewcap.sources.config import Recipe
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Materials
from fewcap.sources.words import presets
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.guided_network import GuidedNetwork
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.word_table import WordTable

PROMINENT, SEEN_IN = 10, 2  # a general node is used if it is among the top 10 nodes of two images
USUAL_FORM = 0.1  # a word is added if it makes up this share of its general node's uses

GRAMMAR: Changes = {"decoding": {"new_phrase_cost": 1.5, "language_model": "FacebookAI/xlm-roberta-base"}}
# The guided captioner is small on purpose, so the `gpu` preset enlarges only the pretrained captioner.
PRESETS: dict[str, Changes] = {
    "debug": {
        "model": {"width": 48},
        "decoding": {"beams": 3, "candidates": 4},
        "schedule": {"warm_up_passes": 4, "passes": 2, "max_steps": 10, "batch_size": 16, "rate": 0.01},
        "graphs": {"general_words": False, "fit_steps": 80},
        "wgm": {"samples": 4},
    },
    "cpu": GRAMMAR,
    "gpu": {**GRAMMAR, "pool": {"candidates": 5}},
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
        """The general words whose nodes the image parser finds in this collection."""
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
