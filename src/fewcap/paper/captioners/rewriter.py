"""A small model that writes a sentence from some words: a draft to paraphrase, or the objects to mention."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.paper.captioners.coded import run_lstm
from fewcap.paper.captioners.layers import padded
from fewcap.paper.captioners.parallel import Parallel
from fewcap.paper.labels import LabelledInputs, with_labels
from fewcap.runtime.batching import by_chunks
from fewcap.runtime.fitting import descend
from fewcap.sources.config import CaptionerConfig, SearchConfig
from fewcap.sources.protocol import CHUNK
from fewcap.sources.words.decoding import beam_search
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import blocking, masked_mean
from fewcap.sources.words.network import State, WordNetwork
from fewcap.sources.words.vocabulary import END, Caption

COPYING = 4.0  # what attention to a word adds to its logit, at the start


class Rewriter(Parallel):
    """The source words come as labels. Each output holds the state, each source word's boost, and those words."""

    reads_regions = False

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.dropout, self.word_embedding = nn.Dropout(config.dropout), nn.Embedding(vocabulary_size, width)
        self.reader, self.lstm = nn.GRU(width, width, batch_first=True), nn.LSTM(2 * width, width, batch_first=True)
        self.query, self.mixer = nn.Linear(width, width), nn.Linear(2 * width, width + 1)
        self.output = nn.Linear(width, vocabulary_size)

    @classmethod
    def fit(
        cls, like: WordNetwork, draw: Callable[[], tuple[Sequence[Caption], Sequence[Caption]]], steps: int
    ) -> "Rewriter":
        """Train a rewriter of the same size and vocabulary as `like`. `draw` gives a batch of sources and targets."""
        rewriter = cls(like.config, 1, len(like.is_content)).to(like.device)
        rewriter.is_content.copy_(like.is_content)

        def loss() -> Tensor:
            sources, sentences = draw()
            predicted = rewriter.teacher_force(rewriter.encode_inputs(_given(sources)), sentences)
            return F.cross_entropy(predicted.logits, predicted.targets)

        descend(rewriter.parameters(), loss, steps)
        return rewriter

    def rewrite(self, sources: Sequence[Caption], decoding: SearchConfig) -> list[Caption]:
        def decode(some: Sequence[Caption]) -> list[Caption]:
            return beam_search(self, _given(some), decoding).captions

        return by_chunks(decode, CHUNK)(sources)

    def encode(self, inputs: LabelledInputs) -> State:  # type: ignore[override]
        source, real = F.pad(inputs.labels, (1, 0), value=END), F.pad(inputs.labels != END, (1, 0), value=True)
        words = self.dropout(self.word_embedding(source))
        return masked_mean(words, real), words + self.reader(words)[0], real, source

    def start(self, memory: State) -> State:
        return (torch.zeros_like(memory[0]),) * 2

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        gist, keys, real, source = memory
        words = self.dropout(self.word_embedding(tokens))
        hidden, state = run_lstm(self.lstm, torch.cat([words, gist[:, None].expand_as(words)], dim=2), state)
        attention = (self.query(hidden) @ keys.mT / self.config.width**0.5 + blocking(real)[:, None]).softmax(2)
        mixed = self.mixer(torch.cat([hidden, attention @ keys], dim=2))
        boosts = (COPYING + mixed[..., -1:]) * attention * (source != END)[:, None]
        return torch.cat([hidden + mixed[..., :-1].tanh(), boosts, source[:, None].expand_as(boosts)], dim=2), state

    def logits(self, outputs: Tensor) -> Tensor:
        boosts, source = outputs[:, self.config.width :].chunk(2, dim=1)
        return self.output(self.dropout(outputs[:, : self.config.width])).scatter_add(1, source.long(), boosts)


def _given(sources: Sequence[Caption]) -> Inputs:
    labels = padded(sources, torch.device("cpu"))[0]
    return with_labels(Inputs.of(torch.zeros(len(sources), 1)), labels, torch.ones(labels.shape), 0 * labels)
