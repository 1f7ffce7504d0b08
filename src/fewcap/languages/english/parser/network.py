"""The sentence parser's network.

A BiLSTM tags each token. The last token of an object or attribute phrase is its *head*. For each pair of
heads that ends in an object, the linker says whether an edge joins them and, for a relation, which verb (a
token of the sentence, an implied verb or none) and which preposition name it.
"""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fewcap.languages.english.parser.lexicon import AFFIX_BUCKETS, UNKNOWN, Lexicon

EMBEDDING, HIDDEN, LINK, POINTER, REACH = 80, 96, 160, 48, 10


class Tag(IntEnum):
    OTHER = 0
    OBJECT = 1
    ATTRIBUTE = 2
    INSIDE = 3  # a word of a phrase, before its head


class Links(NamedTuple):
    """Logits for P pairs."""

    edge: Tensor  # [P]
    verb: Tensor  # [P, 1 + implied verbs + T]: none, each implied verb, each token
    preposition: Tensor  # [P, prepositions]


class ParserNetwork(nn.Module):
    def __init__(self, lexicon: Lexicon, dropout: float = 0.0) -> None:
        super().__init__()
        self.words = nn.Embedding(len(lexicon.words) + UNKNOWN + 1, EMBEDDING)
        self.affixes = nn.EmbeddingBag(AFFIX_BUCKETS, EMBEDDING, mode="sum")
        self.reader = nn.LSTM(EMBEDDING, HIDDEN, 2, batch_first=True, bidirectional=True, dropout=dropout)
        self.dropout = nn.Dropout(dropout)
        state = 2 * HIDDEN
        self.tagger = nn.Linear(state, len(Tag))
        self.source, self.target = nn.Linear(state, LINK), nn.Linear(state, LINK)
        self.offset = nn.Embedding(2 * REACH + 1, LINK)
        self.mixer = nn.Sequential(nn.Linear(2 * LINK, LINK), nn.ReLU())
        self.sizes = [1, 1 + len(lexicon.implied_verbs), len(lexicon.prepositions), POINTER]
        self.linker = nn.Linear(LINK, sum(self.sizes))
        self.keys = nn.Linear(state, POINTER)
        self.verb_offset = nn.Embedding((2 * REACH + 1) * 2, POINTER)
        for table in (self.words, self.affixes, self.offset, self.verb_offset):
            nn.init.normal_(table.weight, std=0.1)

    def embed(self, ids: Tensor) -> Tensor:
        """[words, EMBEDDING] for ids [words, 1 + affixes]."""
        return self.words(ids[:, 0]) + self.affixes(ids[:, 1:])

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """States [B, T, 2H] and tag logits [B, T, tags] for ids [B, T, 1 + affixes], with no padding."""
        return self.read(self.embed(ids.flatten(0, 1)).unflatten(0, ids.shape[:2]))

    def read(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        states = self.dropout(self.reader(self.dropout(embedded))[0])
        return states, self.tagger(states)

    def link(self, states: Tensor, row: Tensor, source: Tensor, target: Tensor) -> Links:
        """Score the pairs of tokens (`source`, `target`) of the sentences `row`, each [P]."""
        first, second = _at(self.source, states, row, source), _at(self.target, states, row, target)
        summed = (first + second + self.offset(_bucket(target - source))).relu()
        pair = self.mixer(torch.cat([summed, first * second], dim=1))
        edge, implied, preposition, query = self.linker(pair).split(self.sizes, dim=1)

        offsets = _bucket(torch.arange(states.shape[1]) - torch.arange(states.shape[1])[:, None])
        from_source, from_target = (query @ self.verb_offset.weight.T).chunk(2, dim=1)
        pointer = (query[:, None] @ self.keys(states).index_select(0, row).mT)[:, 0]
        pointer = pointer + from_source.gather(1, offsets[source]) + from_target.gather(1, offsets[target])
        return Links(edge[:, 0], torch.cat([implied, pointer], dim=1), preposition)


def candidate_pairs(tags: Tensor) -> tuple[Tensor, ...]:
    """(row, source, target) of every pair of distinct heads whose target is an object."""
    is_object = tags == Tag.OBJECT
    is_head = is_object | (tags == Tag.ATTRIBUTE)
    pairs = is_head[:, :, None] & is_object[:, None, :] & ~torch.eye(tags.shape[1], dtype=torch.bool)
    return pairs.nonzero(as_tuple=True)


def _at(layer: nn.Linear, states: Tensor, row: Tensor, token: Tensor) -> Tensor:
    """`layer(states)[row, token]`, computed once for each token that is wanted."""
    wanted, places = (row * states.shape[1] + token).unique(return_inverse=True)
    return layer(states.flatten(0, 1).index_select(0, wanted)).index_select(0, places)


def _bucket(offset: Tensor) -> Tensor:
    return offset.clamp(-REACH, REACH) + REACH
