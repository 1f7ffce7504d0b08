"""The guided captioner's network: a small language model that puts the image parser's nodes into words.

It sees no patches, which a few hundred images would only teach it to memorise. Each word's logit is raised by the
log-probability of the node that it names, through a learned gate. A word's embeddings are a learned function of
what was known of it beforehand, so what is learned of "lake" holds for "pool", which no caption need have used.

Axes: B batch, T positions, V vocabulary, K the image's likeliest nodes, W width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.graphs.evidence import PLACE
from fewcap.runtime.devices import send
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import Predictions, State, WordNetwork
from fewcap.sources.words.phrasing import WINDOW, Phrasing
from fewcap.sources.words.vocabulary import END, Caption
from fewcap.sources.words.word_table import MEANING, WORD_VECTOR, WordTable

NODES = 16
GATES = (0.8, -2.0)  # where they start: the weight of a node's log-probability, and of a word said before
USUAL = -3.0  # the log-probability of a node that leaves its words' logits as they are
PLACE_DROPOUT, NODE_DROPOUT = 0.5, 0.15


class GuidedNetwork(WordNetwork):
    """Its input [B, PLACE + nodes] is the image's place in the collection, then each node's probability."""

    reads_regions = False
    word_vectors: Tensor
    word_nodes: Tensor
    form_shares: Tensor
    is_familiar: Tensor
    node_vectors: Tensor
    first_gates: Tensor

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        for name, blank in WordTable.blank(vocabulary_size, feature_width - PLACE)._asdict().items():
            self.register_buffer(name, blank.clone())
        self.register_buffer("first_gates", torch.tensor(GATES), persistent=False)
        self.dropout = nn.Dropout(config.dropout)
        # Each gives a word's input embedding, then its output embedding and its bias.
        self.shared_words = nn.Linear(WORD_VECTOR, 2 * width + 1)
        self.own_words = nn.Parameter(0.1 * torch.randn(vocabulary_size, 2 * width + 1))
        self.place_embedding = nn.Linear(PLACE, width)
        self.node_embedding = nn.Linear(MEANING, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.query = nn.Linear(width, width)
        self.mixer = nn.Linear(3 * width, width)
        self.gates = nn.Linear(width, len(GATES))
        self.phrasing = Phrasing(vocabulary_size) if config.phrasing else None
        self.shared_words.weight.data *= 0.5
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def fill(self, table: WordTable, words: Sequence[str]) -> None:
        """Load what is known about the vocabulary's words before training."""
        for name, values in table._asdict().items():
            getattr(self, name).copy_(values)
        if self.phrasing:
            self.phrasing.fill(words)

    def encode(self, inputs: Inputs) -> State:
        place, probabilities = inputs.features[:, :PLACE], inputs.features[:, PLACE:]
        boosts = F.pad((probabilities + 1e-5).log() - USUAL, (0, 1))[:, self.word_nodes]
        confidence, nodes = probabilities.topk(min(NODES, probabilities.shape[1]))
        keys = self.node_embedding(self.node_vectors[nodes])
        summary = (F.dropout(confidence, NODE_DROPOUT, self.training)[:, None] @ keys)[:, 0] / 2
        context = summary + self.place_embedding(F.dropout(place, PLACE_DROPOUT, self.training))
        return context, confidence, nodes, keys, boosts  # [B, W], twice [B, K], [B, K, W], [B, V]

    def start(self, memory: State) -> State:
        zeros = torch.zeros_like(memory[0])
        return zeros, zeros, memory[2][:, :0]  # the LSTM's hidden state and cell, and the tokens so far

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        said, words = torch.cat([state[2], tokens[:, None]], dim=1), self._words()
        named = (self.word_nodes[said][:, :, None] == memory[2][:, None]).any(1, keepdim=True)
        read, (hidden, cell) = self._read(memory, words, tokens[:, None], named, (state[0][None], state[1][None]))
        return self._phrase(self._predict(read[:, 0], words, memory[4], said), said), (hidden[0], cell[0], said)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs

    def teacher_force(self, memory: State, captions: Sequence[Caption]) -> Predictions:
        """As stepping would, but with all positions in one call of the LSTM."""
        padded = nn.utils.rnn.pad_sequence([torch.tensor(c) for c in captions], True, -1)
        targets, rows, positions = (send(part, self.device) for part in (padded, *torch.where(padded >= 0)))
        tokens, words = F.pad(targets[:, :-1].clamp_min(0), (1, 0), value=END), self._words()
        named = (self.word_nodes[tokens][:, :, None] == memory[2][:, None]).cumsum(1) > 0
        read, _ = self._read(memory, words, tokens, named, None)
        said = tokens[rows].masked_fill(torch.arange(tokens.shape[1], device=self.device) > positions[:, None], END)
        windows = F.pad(tokens, (WINDOW - 1, 0), value=END).unfold(1, WINDOW, 1)[rows, positions]
        logits = self._phrase(self._predict(read[rows, positions], words, memory[4][rows], said), windows)
        return Predictions(logits, targets[rows, positions], rows, positions, logits)

    def _words(self) -> Tensor:
        return torch.addcmul(self.shared_words(self.word_vectors), self.own_words, self.is_familiar[:, None])

    def _read(
        self, memory: State, words: Tensor, tokens: Tensor, named: Tensor, state: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """[B, T, 3 W] for tokens [B, T]: the LSTM's state, the nodes not `named` [B, T, K] yet, and the token."""
        context, confidence, _, keys, _ = memory
        embedded = F.embedding(tokens, words[:, : self.config.width])
        hidden, state = self.lstm(self.dropout(embedded + context[:, None]), state)
        attention = (self.query(hidden) @ keys.mT / self.config.width**0.5).sigmoid() * confidence[:, None] * ~named
        assert state is not None
        return torch.cat([hidden, attention @ keys, embedded], dim=2), state

    def _predict(self, read: Tensor, words: Tensor, boosts: Tensor, said: Tensor) -> Tensor:
        width = self.config.width
        outputs = read[:, :width] + self.mixer(self.dropout(read)).tanh()
        guidance, repetition = (self.gates(outputs) + self.first_gates).chunk(2, dim=1)
        logits = F.linear(self.dropout(outputs) * 2 / width**0.5, words[:, width:-1], words[:, -1] + self.form_shares)
        return logits.addcmul_(guidance, boosts).scatter_add_(1, said, repetition * self.is_content[said])

    def _phrase(self, logits: Tensor, said: Tensor) -> Tensor:
        """Add the phrasing model's scores. In training too, so the captioner learns how the user's style differs."""
        return logits.add_(self.phrasing(said), alpha=self.config.phrasing) if self.phrasing else logits
