"""R2M: Guo et al., "Recurrent Relational Memory Network for Unsupervised Image Captioning", IJCAI 2020.

The warm-up is on sentences, and the XE stage on images too. Each adds the reconstruction from its second round on.

Axes: B batch, T positions, W width.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.methods.losses import Term, mean
from fewcap.paper.captioners.layers import hinge, padded, perceptron
from fewcap.paper.captioners.transformer import Attention
from fewcap.paper.labels import LabelledCaptioner, LabelledInputs
from fewcap.paper.methods.unpaired import Unpaired
from fewcap.paper.presets import published, with_corpus, without_pairs
from fewcap.runtime.config import Changes, merge
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.decoding import greedy
from fewcap.sources.words.network import Predictions, State, WordNetwork
from fewcap.sources.words.vocabulary import END


class RelationalMemory(nn.Module):
    """One slot, which attends over itself and its input, passes a residual perceptron, and is gated in."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.attention, self.mixer = Attention(config), perceptron(config.width, config.width, config.width)
        self.first_norm, self.last_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.gates = nn.Linear(2 * config.width, 2 * config.width)

    def forward(self, slot: Tensor, inputs: Tensor) -> Tensor:
        both = self.attention.remember(torch.stack([slot, inputs], dim=1))
        attended = self.first_norm(slot + self.attention(slot[:, None], both, None)[:, 0])
        enter, forget = self.gates(torch.cat([slot.tanh(), inputs], dim=1)).chunk(2, dim=1)
        return enter.sigmoid() * self.last_norm(attended + self.mixer(attended)).tanh() + (forget + 1).sigmoid() * slot


class MemoryNetwork(WordNetwork):
    """It captions from the labels alone. With none, it reads only the mark that begins every list."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.dropout, self.word_embedding = nn.Dropout(config.dropout), nn.Embedding(vocabulary_size, width)
        self.concept_lstm = nn.LSTM(width, width, batch_first=True)
        self.fusion, self.fused = Attention(config), nn.Linear(2 * width, width)
        self.decoder, self.reconstructor = RelationalMemory(config), RelationalMemory(config)
        self.output, self.reconstruction = nn.Linear(width, vocabulary_size), nn.Linear(width, width)
        self.projection = nn.Linear(feature_width, width)

    def encode(self, inputs: LabelledInputs) -> State:  # type: ignore[override]
        return (self.concepts(inputs.labels),)

    def concepts(self, labels: Tensor) -> Tensor:
        """[B, W], of unit length."""
        states = self.concept_lstm(self.word_embedding(F.pad(labels, (1, 0), value=END)))[0]
        return F.normalize(states[torch.arange(len(labels)), (labels != END).sum(1)], dim=1)

    def start(self, memory: State) -> State:
        return (torch.zeros_like(memory[0]),)

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        pair = torch.stack([memory[0] * self.config.width**0.5, self.dropout(self.word_embedding(tokens))], dim=1)
        fused = self.fused((pair + self.fusion(pair, self.fusion.remember(pair), None)).flatten(1))
        slot = self.decoder(state[0], fused)
        return slot, (slot,)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(self.dropout(outputs))

    def reconstruct(self, predicted: Predictions, count: int) -> Tensor:
        """[B, W], of unit length: the concepts that the second memory reads from the decoder's states."""
        slots = predicted.outputs.new_zeros(count, self.config.width)
        for at in predicted.positions == predicted.positions.unique()[:, None]:
            rows = predicted.captions[at]
            slots = slots.index_copy(0, rows, self.reconstructor(slots[rows], predicted.outputs[at]))
        return F.normalize(self.reconstruction(slots), dim=1)


class R2mCaptioner(LabelledCaptioner):
    architecture = MemoryNetwork


class R2m(Unpaired):
    @classmethod
    def defaults(cls) -> Changes:
        return with_corpus(warm_up_rounds=4, xe_rounds=2)

    @classmethod
    def preset(cls, name: str) -> Changes:
        return merge(
            published(512, 1, 0.2, batch_size=256, rate=1e-4) if name == "paper" else {}, without_pairs(rl_rounds=0)
        )

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        model = cast(MemoryNetwork, captioner.network)
        concepts = model.concepts(padded(self.shuffled_concepts(batch), model.device)[0])
        predicted = model.teacher_force((concepts,), [self.sentences[sentence] for sentence in batch])
        terms: dict[str, Term] = {
            "sentence": mean(F.cross_entropy(predicted.logits, predicted.targets, reduction="none"))
        }
        if self.round and not self.stage.undescribed:
            terms["sentence's concepts"] = mean(
                (model.reconstruct(predicted, len(batch)) - concepts.detach()).square().sum(1)
            )
        return terms

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        model = cast(MemoryNetwork, captioner.network)
        inputs = self.inputs(images)
        memory, captions = model.encode_inputs(inputs), greedy(model, inputs, self.search.max_length).captions
        read = model.reconstruct(model.teacher_force(memory, captions), len(images))
        seen = F.normalize(model.projection(model.standardise(inputs).features[:, 0]), dim=1)
        terms: dict[str, Term] = {"ranking": mean(hinge(read @ seen.T))}
        if self.round:
            terms["image's concepts"] = mean((read - memory[0].detach()).square().sum(1))
        return terms
