"""Anchor-Captioner: Xu et al., "Towards Accurate Text-based Image Captioning with Content Diversity Exploration",
CVPR 2021. An image's labels take the place of its OCR tokens.

Axes: B batch, L labels, C candidates (a null one, then the labels), T positions, V vocabulary, W width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.paper.captioners.layers import padded, perceptron
from fewcap.paper.captioners.parallel import Parallel
from fewcap.paper.captioners.standard import Standard, StandardCaptioner
from fewcap.paper.captioners.transformer import Decoder, Encoder
from fewcap.paper.labels import LabelledCaptioner, LabelledInputs, general_objects, singulars
from fewcap.paper.presets import published
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.pairs import Pairs
from fewcap.sources.protocol import Materials
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import blocking
from fewcap.sources.words.network import Predictions, State
from fewcap.sources.words.vocabulary import END, Caption


class Ancaption(Standard, Parallel):
    """Each output holds both captioners' states [W each], then four parts of size L: the labels' tokens, and their
    pointer, anchor and member scores."""

    singulars: Tensor

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.register_buffer("singulars", torch.arange(vocabulary_size))
        self.box_embedding, self.fusion = nn.Linear(5, width), Encoder(config)
        self.anchor_score, self.member_score = perceptron(width, width, 1), nn.Linear(width, 1)
        self.scanner = nn.GRU(width, width, batch_first=True)
        self.drafter, self.refiner = Decoder(config), Decoder(config)
        self.pointer_query, self.pointer_key = nn.Linear(width, width), nn.Linear(width, width)
        self.draft_output = nn.Linear(width, vocabulary_size)

    def pretrain(self, captioner: WordCaptioner, pairs: Pairs, steps: int) -> None:
        self.singulars.copy_(singulars(captioner.vocabulary))

    def encode(self, inputs: LabelledInputs) -> State:  # type: ignore[override]
        regions, candidates, offered = self._fuse(inputs)
        anchor_scores = self.anchor_score(candidates)[:, :, 0] + blocking(offered)
        anchor = candidates[torch.arange(len(inputs)), self.choose_anchor(anchor_scores)]
        member_scores = self.member_score(self.scanner(candidates[:, 1:], anchor[None].contiguous())[0])[:, :, 0]
        graph = self.refiner.remember(torch.cat([anchor[:, None], candidates[:, 1:]], dim=1))
        members = F.pad(offered[:, 1:] & (member_scores > 0), (1, 0), value=True)
        facts = torch.cat([inputs.labels, anchor_scores[:, 1:] - anchor_scores[:, :1], member_scores], dim=1)
        return self.drafter.remember(regions), inputs.real, graph, members, self.pointer_key(candidates[:, 1:]), facts

    def choose_anchor(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def start(self, memory: State) -> State:
        return self.drafter.start(len(memory[0])), self.refiner.start(len(memory[0]))

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        regions, real, graph, members, keys, facts = memory
        draft, first = self.drafter(self.dropout(self.word_embedding(tokens)), state[0], regions, real)
        refined, second = self.refiner(draft, state[1], graph, members)
        pointer = self.pointer_query(refined) @ keys.mT / self.config.width**0.5
        facts = facts[:, None].expand(-1, tokens.shape[1], -1)
        return torch.cat([draft, refined, pointer, facts], dim=2), (first, second)

    def logits(self, outputs: Tensor) -> Tensor:
        """One softmax covers the words and the labels, and a label's share goes to its word."""
        _, refined, pointer, labels, _, _ = self._unpack(outputs)
        logits = self.output(self.dropout(refined))
        own = logits.gather(1, labels)
        return logits.scatter_add(1, labels, (torch.logaddexp(own, pointer) - own) * (labels != END))

    def supervision(self, inputs: Inputs, captions: Sequence[Caption], predicted: Predictions) -> Tensor:
        """The first captioner's XE and, where a caption mentions any label, the anchor's and the members' losses."""
        draft, _, _, labels, anchor_scores, member_scores = self._unpack(predicted.outputs)
        words, offered = self.singulars[padded(captions, self.device)[0]][predicted.captions], labels != END
        mentions = (words[:, None] == labels[:, :, None]).sum(2) * offered
        anchor = F.cross_entropy(
            F.pad(anchor_scores, (1, 0)), (mentions.argmax(1) + 1) * mentions.any(1), reduction="none"
        )
        wrong = F.binary_cross_entropy_with_logits(member_scores, (mentions > 0).float(), reduction="none")
        graph = anchor + (wrong * offered).sum(1) / offered.sum(1).clamp_min(1)
        drafted = F.cross_entropy(self.draft_output(self.dropout(draft)), predicted.targets, reduction="none")
        return drafted + graph * mentions.any(1)

    def _fuse(self, inputs: LabelledInputs) -> tuple[Tensor, Tensor, Tensor]:
        """The regions, the candidates [B, C, W], and which of those are real."""
        regions = self.region_embedding(inputs.features)
        labels, places, confidence = (F.pad(part, (1, 0)) for part in (inputs.labels, inputs.places, inputs.confidence))
        boxes = torch.cat([inputs.boxes.take_along_dim(places[..., None], dim=1), confidence[..., None]], dim=2)
        candidates = (
            self.word_embedding(labels) + regions.take_along_dim(places[..., None], 1) + self.box_embedding(boxes)
        )
        offered = F.pad(inputs.labels != END, (1, 0), value=True)
        both = torch.cat([regions, self.dropout(candidates)], dim=1)
        both = both + self.fusion(both, torch.cat([inputs.real, offered], dim=1)).tanh()
        return both[:, : regions.shape[1]], both[:, regions.shape[1] :], offered

    def _unpack(self, outputs: Tensor) -> State:
        width = self.config.width
        draft, refined, rest = outputs.tensor_split([width, 2 * width], dim=1)
        pointer, labels, anchor_scores, member_scores = rest.chunk(4, dim=1)
        return draft, refined, pointer, labels.long(), anchor_scores, member_scores


class AncaptionCaptioner(StandardCaptioner, LabelledCaptioner):
    architecture = Ancaption
    paper_sizes = published(768, 4, 0.1, batch_size=128)

    @classmethod
    def extra_labels(cls, materials: Materials) -> dict[str, float]:
        """General objects, since this captioner can copy a label that no caption has."""
        assert materials.matcher
        return general_objects(materials.matcher.language)
