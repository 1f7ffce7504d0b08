"""Graph-align: Gu et al., "Unpaired Image Captioning via Scene Graph Alignments", ICCV 2019.

The warm-up rebuilds sentences from their graphs. The XE stage fits only a CycleGAN between the images' graph codes and
the sentences'. The RL stage rewards only the decoder, on sentences.

A graph is [B, facts, 4]. A fact is its kind and three tokens, and the kind of padding is -1.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from fewcap.languages.english.inflection import singular
from fewcap.languages.english.parser.parser import shipped_parser
from fewcap.languages.english.scene_graph import SceneGraph
from fewcap.languages.graph import Kind
from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.metrics.cider import CiderD
from fewcap.paper.captioners.coded import Coded
from fewcap.paper.captioners.layers import AttentionPool, perceptron
from fewcap.paper.labels import LabelledCaptioner, LabelledInputs
from fewcap.paper.methods.adversaries import unmoved, verdict_loss
from fewcap.paper.methods.base import cross_entropy
from fewcap.paper.methods.unpaired import Unpaired
from fewcap.paper.presets import with_corpus, without_pairs
from fewcap.runtime.config import Changes
from fewcap.runtime.fitting import any_of
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.losses import self_critical_losses
from fewcap.sources.words.vocabulary import END, UNKNOWN, Caption

CYCLE = 10.0
RELATIONS = ("with", "in", "on", "near")  # of a box that holds another, lies within it, rests on it, or is apart


class GraphEncoder(nn.Module):
    """Objects, attributes and relations are each encoded and pooled on their own."""

    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.word_embedding = nn.Embedding(vocabulary_size, width)
        self.encoders = nn.ModuleList(nn.Sequential(nn.Linear(3 * width, width), nn.Tanh()) for _ in Kind)
        self.pools = nn.ModuleList(AttentionPool(width) for _ in Kind)

    def forward(self, graphs: Tensor) -> Tensor:
        words = self.word_embedding(graphs[..., 1:]).flatten(2)
        return torch.cat([self.pools[kind](self.encoders[kind](words), graphs[..., 0] == kind) for kind in Kind], dim=1)


class Mapping(nn.Module):
    """A map between image codes and sentence codes. It starts as the identity, since both use the same words."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.change = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.change.weight)

    def forward(self, codes: Tensor) -> Tensor:
        return codes + self.change(self.hidden(codes).relu()) / 10


class GraphNetwork(Coded):
    relations: Tensor

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size, width := len(Kind) * config.width)
        self.register_buffer("relations", torch.full((len(RELATIONS),), UNKNOWN))
        self.encoder, self.to_text, self.to_image = (
            GraphEncoder(config.width, vocabulary_size),
            Mapping(width),
            Mapping(width),
        )
        self.is_text, self.is_image = perceptron(width, config.width, 1), perceptron(width, config.width, 1)

    def code(self, inputs: LabelledInputs) -> Tensor:  # type: ignore[override]
        return self.to_text(self.encoder(self.image_graphs(inputs)))

    def image_graphs(self, inputs: LabelledInputs) -> Tensor:
        """Graphs of the labels, with the spatial relation from the surest label's box to each other box."""
        labels, boxes = inputs.labels, inputs.boxes.take_along_dim(inputs.places[..., None], dim=1)
        first, others = boxes[:, :1], boxes[:, 1:]
        sides = torch.minimum(first[..., 2:], others[..., 2:]) - torch.maximum(first[..., :2], others[..., :2])
        shared, areas = sides.clamp_min(0).prod(2), (boxes[..., 2:] - boxes[..., :2]).prod(2)
        rests = (shared > 0) & (first[..., 3] < others[..., 3])
        tests = [shared > 0.8 * areas[:, 1:], shared > 0.8 * areas[:, :1], rests, shared >= 0]
        relations, none = self.relations[torch.stack(tests).int().argmax(0)], torch.full_like(labels, END)
        objects = torch.stack([torch.where(labels == END, -1, Kind.OBJECT), labels, none, none], dim=2)
        kinds = torch.where(labels[:, 1:] == END, -1, Kind.RELATION)
        return torch.cat(
            [objects, torch.stack([kinds, labels[:, :1].expand_as(kinds), relations, labels[:, 1:]], 2)], 1
        )


class GraphAlignCaptioner(LabelledCaptioner):
    architecture = GraphNetwork


class GraphAlign(Unpaired):
    @classmethod
    def defaults(cls) -> Changes:
        return with_corpus(warm_up_rounds=6, xe_rounds=2)

    @classmethod
    def preset(cls, name: str) -> Changes:
        return without_pairs()

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        ids = self.vocabulary.ids
        cast(GraphNetwork, captioner.network).relations.copy_(
            torch.tensor([ids.get(word, UNKNOWN) for word in RELATIONS])
        )
        graphs = shipped_parser().parse(context.corpus)
        self.facts = [self._facts(graph) for graph in graphs]
        self.reward = CiderD([[sentence] for sentence in self.sentences])

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        model = cast(GraphNetwork, captioner.network)
        if not self.stage.undescribed:
            codes = Inputs.of(self._codes(model, batch))
            return {"sentence": cross_entropy(model.decoder, codes, [self.sentences[sentence] for sentence in batch])}
        if not self.stage.rewarded:
            return {}
        samples, limit = self.context.schedule.rl_samples, self.search.max_length
        codes = Inputs.of(self._codes(model, batch).detach())

        def reward(captions: list[Caption], rows: list[int]) -> np.ndarray:
            return self.reward.scores(captions, [batch[row] for row in rows])

        return {"sentence": mean(self_critical_losses(model.decoder, codes, reward, samples, limit)[0])}

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        model = cast(GraphNetwork, captioner.network)
        if self.stage.rewarded:
            return {}
        with torch.no_grad():
            seen = model.encoder(model.image_graphs(self.inputs(images)))
            said = self._codes(model, any_of(self.supervised_size, len(images)))
        terms: dict[str, Term] = {}
        for name, source, target, there, back, judge in (
            ("text", seen, said, model.to_text, model.to_image, model.is_text),
            ("image", said, seen, model.to_image, model.to_text, model.is_image),
        ):
            mapped = there(source)
            terms[f"{name} critic"] = verdict_loss(judge(target), True) + verdict_loss(judge(mapped.detach()), False)
            terms[f"to {name}"] = verdict_loss(unmoved(judge, mapped), True)
            terms[f"back from {name}"] = CYCLE * mean((back(mapped) - source).abs().mean(1))
        return terms

    def _codes(self, model: GraphNetwork, sentences: Sequence[int]) -> Tensor:
        most = max(1, *(len(self.facts[n]) for n in sentences))
        graphs = [self.facts[n] + [(-1, END, END, END)] * (most - len(self.facts[n])) for n in sentences]
        return model.encoder(torch.tensor(graphs, device=model.device))

    def _facts(self, graph: SceneGraph) -> list[tuple[int, int, int, int]]:
        ids = self.vocabulary.ids

        def head(phrase: str) -> int:
            return ids.get(singular(word := phrase.split()[-1]), ids.get(word, UNKNOWN))

        return [
            *((Kind.OBJECT, head(name), END, END) for name in graph.objects),
            *((Kind.ATTRIBUTE, head(name), head(quality), END) for name, quality in graph.attributes),
            *((Kind.RELATION, head(a), head(relation.split()[0]), head(b)) for a, relation, b in graph.relations),
        ]
