"""The objects in an image, as words, from a detector or from the backbone. Neither has seen an image's captions.

Axes: B images, N candidate labels, V tokens, D backbone width, L labels kept.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.evidence import zero_shot_probes
from fewcap.graphs.nodes import EmbedTexts, embed_nodes
from fewcap.languages.english.inflection import singular
from fewcap.languages.generic import Language
from fewcap.languages.graph import Kind
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import prefixed, section
from fewcap.sources.config import Recipe, SearchConfig
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Materials
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.vocabulary import END, Vocabulary

LABELS = 5
MAX_WORDS, MAX_SENTENCES = 1000, 50_000
GENERAL_SHARE = 0.001  # the frequency given to an object that no sentence names
SHRINKAGE = 0.004
SCORE, PRIOR = 1.3, 1.2  # of the tagger's logit: its zero-shot score, and the label's log frequency
LEAST = 0.2  # the confidence that any of the tagger's labels but the first needs


def word_shares(sentences: Sequence[str], language: Language, wanted: Kind = Kind.OBJECT) -> dict[str, float]:
    """The words that these sentences mostly use as this kind of node, each with the share of sentences that do."""
    graphs = language.graphs(sentences[:: 1 + len(sentences) // MAX_SENTENCES])
    uses = Counter(name for graph in graphs for name in graph.nodes)
    found = Counter(name for graph in graphs for name, kind in graph.nodes.items() if kind == wanted)
    return {name: count / len(graphs) for name, count in found.most_common(MAX_WORDS) if 2 * count > uses[name]}


def general_objects(language: Language) -> dict[str, float]:
    return {name: GENERAL_SHARE for name, node in language.general_nodes(True).items() if node.kind == Kind.OBJECT}


def singulars(vocabulary: Vocabulary) -> Tensor:
    """[V]: the token of each word's singular, or its own where the vocabulary lacks that."""
    return torch.tensor([vocabulary.ids.get(singular(form), token) for token, form in enumerate(vocabulary.forms)])


@dataclass(frozen=True)
class LabelledInputs(Inputs):
    labels: Tensor  # [B, L], the tokens of the objects seen, surest first, padded with END
    confidence: Tensor  # [B, L]
    places: Tensor  # [B, L], each label's region


def with_labels(inputs: Inputs, labels: Tensor, confidence: Tensor, places: Tensor) -> LabelledInputs:
    return LabelledInputs(inputs.features, inputs.boxes, inputs.real, labels, confidence, places)


@dataclass(frozen=True)
class Labeller:
    tokens: Tensor  # [N]
    probes: Tensor  # [N, D] and
    offsets: Tensor  # [N] give the tagger's logits
    classes: Tensor  # the token of each of a detector's classes, or END; empty with no detector

    @classmethod
    def fit(
        cls,
        shares: Mapping[str, float],
        vocabulary: Vocabulary,
        collection: Tensor,
        embed: EmbedTexts,
        classes: Sequence[str] = (),
    ) -> "Labeller":
        """Fit on the objects that the training texts name, and on the summaries of some images."""
        names = [name for name in shares if name in vocabulary.ids]
        if not names:
            raise FewcapError("no sentence names an object that the parser can find")
        pooled = F.normalize(collection[:, 0], dim=1)
        probes = SCORE * zero_shot_probes(embed_nodes(names, embed), pooled, SHRINKAGE)[2]
        offsets = PRIOR * torch.tensor([shares[name] for name in names]).log() - probes @ pooled.mean(0)
        detected = torch.tensor([vocabulary.ids.get(name, END) for name in classes], dtype=torch.long)
        return cls(torch.tensor([vocabulary.ids[name] for name in names]), probes.contiguous(), offsets, detected)

    @classmethod
    def for_run(cls, materials: Materials, captioner: WordCaptioner, extra: Mapping[str, float]) -> "Labeller":
        cache, shares = materials.cache, {**extra, **word_shares(materials.texts, captioner.language)}
        classes = cache.source.classes if cache.source else ()
        return processes.broadcast(cls.fit(shares, captioner.vocabulary, materials.collection, cache.texts, classes))

    def inputs(self, images: ImageBatch, grid: int) -> LabelledInputs:
        """A detector's labels where it gives any, and otherwise the tagger's."""
        if (found := images.regions()) is None:
            inputs = Inputs.of(images.cells(grid))
            return self.tag(inputs, inputs.features[:, 0])
        inputs = Inputs(found.features, found.boxes, found.real)
        if len(self.classes):
            return self.name(inputs, found.classes, found.confidence)
        return self.tag(inputs, images.summaries()[:, 0])

    def confidence(self, pooled: Tensor) -> Tensor:
        """The tagger's confidence in each label, [B, N], from the backbone's pooled vectors."""
        return (F.normalize(pooled, dim=1) @ self.probes.T + self.offsets).sigmoid()

    def tag(self, inputs: Inputs, pooled: Tensor) -> LabelledInputs:
        """Label images with the tagger. Each label's region is the whole image."""
        confidence = self.confidence(pooled)
        confidence[(confidence < LEAST) & (confidence < confidence.amax(1, keepdim=True))] = 0
        labelled = _surest(inputs, self.tokens.expand_as(confidence), confidence)
        return replace(labelled, places=torch.zeros_like(labelled.places))

    def name(self, inputs: Inputs, classes: Tensor, confidence: Tensor) -> LabelledInputs:
        """Label images from a detector's classes and confidences [B, R], with the surest region first."""
        tokens = torch.where(inputs.real & (confidence > 0), self.classes[classes], END)
        repeated = (tokens[:, :, None] == tokens[:, None]).tril(-1).any(2)
        return _surest(inputs, tokens, confidence.masked_fill(repeated | (tokens == END), 0))


def _surest(inputs: Inputs, tokens: Tensor, confidence: Tensor) -> LabelledInputs:
    best = F.pad(confidence, (0, LABELS)).topk(LABELS)
    places = best.indices * (best.values > 0)
    labels = tokens.gather(1, places).masked_fill(best.values == 0, END)
    return with_labels(inputs, labels, best.values, places)


class LabelledCaptioner(WordCaptioner):
    """A captioner whose network is given `LabelledInputs`."""

    labeller: Labeller

    @classmethod
    def extra_labels(cls, materials: Materials) -> dict[str, float]:
        """Labels to add even if no sentence names them, with their frequencies."""
        return {}

    @classmethod
    def extra_words(cls, materials: Materials) -> Collection[str]:
        return cls.extra_labels(materials)

    def prepare(self, recipe: Recipe, materials: Materials) -> None:
        self.labeller = Labeller.for_run(materials, self, self.extra_labels(materials))
        super().prepare(recipe, materials)

    def inputs(self, images: ImageBatch) -> LabelledInputs:
        return self.labeller.inputs(images, self.network.config.grid)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        saved, tensors = super().export()
        return saved, tensors | prefixed("labels", vars(self.labeller))

    @classmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], search: SearchConfig, language: Language
    ) -> Self:
        own = {name: tensor for name, tensor in tensors.items() if not name.startswith("labels.")}
        captioner = super().restore(saved, own, search, language)
        captioner.labeller = Labeller(**section(tensors, "labels"))
        return captioner
