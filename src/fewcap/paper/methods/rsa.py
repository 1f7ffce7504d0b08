"""RSA: Honda et al., "Removing Word-Level Spurious Alignment between Images and Pseudo-Captions in Unsupervised
Image Captioning", EACL 2021.

Axes: B batch, T positions, W width.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.languages.graph import Kind
from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.paper.captioners.coded import run_lstm
from fewcap.paper.captioners.layers import padded
from fewcap.paper.captioners.parallel import Parallel
from fewcap.paper.labels import LabelledCaptioner, word_shares
from fewcap.paper.methods.unpaired import Unpaired
from fewcap.paper.presets import published, with_corpus, without_pairs
from fewcap.runtime.config import Changes, merge
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.fitting import any_of
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import State
from fewcap.sources.words.vocabulary import END, Caption

POSITIVE_WEIGHT = 16.0
BETWEEN = range(2, 5)  # the words that may lie between two objects


class GatedNetwork(Parallel):
    """A gate chooses between the image and the LSTM for each word. An output ends with the gate's logit."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.dropout, self.word_embedding = nn.Dropout(config.dropout), nn.Embedding(vocabulary_size, width)
        self.projection, self.lstm = nn.Linear(feature_width, width), nn.LSTM(width, width, batch_first=True)
        self.key, self.value = nn.Linear(width, width), nn.Linear(width, width)
        self.output = nn.Linear(width, vocabulary_size)

    def encode(self, inputs: Inputs) -> State:
        return (self.dropout(self.projection(inputs.features[:, 0])),)

    def start(self, memory: State) -> State:
        return run_lstm(self.lstm, memory[0][:, None], (torch.zeros_like(memory[0]),) * 2)[1]

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        hidden, state = run_lstm(self.lstm, self.dropout(self.word_embedding(tokens)), state)
        gates = hidden @ self.key(memory[0]).tanh()[:, :, None]
        return torch.cat([self.mix(memory[0], hidden, gates.sigmoid()), gates], dim=2), state

    def mix(self, image: Tensor, hidden: Tensor, gates: Tensor) -> Tensor:
        return torch.lerp(hidden, F.normalize(self.value(image), dim=1)[:, None], gates)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(self.dropout(outputs[:, :-1]))


def matches(sentence: Caption, names: Sequence[int], adjectives: Container[int]) -> Iterator[tuple[int, ...]]:
    """The places of each two objects that lie near each other, and of each one that closely follows an adjective."""
    places = [place for place, token in enumerate(sentence) if names[token] != END]
    yield from ((a, b) for a, b in combinations(places, 2) if b - a - 1 in BETWEEN)
    yield from ((a,) for a in places if any(token in adjectives for token in sentence[max(0, a - 2) : a]))


class RsaCaptioner(LabelledCaptioner):
    architecture = GatedNetwork


class Rsa(Unpaired):
    """Every stage trains on pseudo pairs of an image and a sentence, which take the place of supervised examples."""

    @classmethod
    def defaults(cls) -> Changes:
        return with_corpus(warm_up_rounds=12)

    @classmethod
    def preset(cls, name: str) -> Changes:
        return merge(
            published(512, 1, 0.2, batch_size=8, rate=1e-3) if name == "paper" else {},
            {**without_pairs(xe_rounds=0, rl_rounds=0), "decoding": {"beams": 1, "repeat_cost": 100}},
        )

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        ids, names = self.vocabulary.ids, self.names.tolist()
        adjectives = {
            ids[word] for word in word_shares(context.corpus, context.language, Kind.ATTRIBUTE) if word in ids
        }
        found = defaultdict(list)
        for sentence in self.sentences:
            for places in matches(sentence, names, adjectives):
                found[tuple(sorted(names[sentence[place]] for place in places))].append((sentence, places))
        wanted = ([*combinations(sorted(labels), 1), *combinations(sorted(labels), 2)] for labels in self.labels)
        choices = ([found[key] for key in keys if key in found] for keys in wanted)
        self.choices = [(image, groups) for image, groups in enumerate(choices) if groups]
        if not self.choices:
            raise FewcapError("no sentence of the corpus names any image's objects in a way that rsa can use")

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        images, sentences, targets = [], [], []
        for image, groups in (self.choices[number] for number in any_of(len(self.choices), len(batch))):
            group = groups[any_of(len(groups), 1)[0]]
            sentence, places = group[any_of(len(group), 1)[0]]
            images.append(image)
            sentences.append(sentence)
            targets.append([int(place in places) for place in range(len(sentence))])
        network = self.captioner.network
        predicted = network.teacher_force(network.encode_inputs(self.inputs(images)), sentences)
        wanted = padded(targets, network.device)[0][predicted.captions, predicted.positions].float()
        gates = F.binary_cross_entropy_with_logits(predicted.outputs[:, -1], wanted, reduction="none")
        return {
            "pseudo pairs": mean(F.cross_entropy(predicted.logits, predicted.targets, reduction="none")),
            "gate": mean(gates * (1 + (POSITIVE_WEIGHT - 1) * wanted)),
        }
