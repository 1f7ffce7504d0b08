"""What is known about each word before training, which lets a captioner use words that no caption has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.graph import GeneralNode, Kind
from fewcap.sources.words.vocabulary import FIRST_WORD, Vocabulary, lookup_form

MEANING, GRAMMAR, FORM = 64, 32, 8  # the parts of a word's vector
WORD_VECTOR = MEANING + GRAMMAR + FORM
FAMILIAR = 3  # a word in the captions of this many images gets weights of its own too


class WordTable(NamedTuple):
    """Axes: V tokens, N nodes."""

    word_vectors: Tensor  # [V, WORD_VECTOR]
    word_nodes: Tensor  # [V], the node that each word names, or -1
    form_shares: Tensor  # [V], the log of the word's share among the words that name its node
    is_familiar: Tensor  # [V]
    node_vectors: Tensor  # [N, MEANING]

    @classmethod
    def blank(cls, tokens: int, nodes: int) -> "WordTable":
        """An empty table of the right shapes, to load stored values into."""
        numbers = torch.zeros(tokens, dtype=torch.long)
        zeros = torch.zeros(tokens)
        return cls(torch.zeros(tokens, WORD_VECTOR), numbers, zeros, zeros, torch.zeros(nodes, MEANING))

    @classmethod
    def build(
        cls,
        vocabulary: Vocabulary,
        captions: Sequence[Sequence[str]],
        matcher: GraphMatcher,
        general: Mapping[str, GeneralNode],
    ) -> "WordTable":
        groups = [[token for caption in group for token in vocabulary.target(caption)] for group in captions]
        uses = Counter(token for group in groups for token in group)
        images = Counter(token for group in groups for token in set(group))
        usual = {word: count / node.count for node in general.values() for word, count in node.words.items()}
        counts = torch.tensor([uses[n] + 2 * usual.get(form, 0) + 0.1 for n, form in enumerate(vocabulary.forms)])
        vectors, nodes, node_vectors = describe_words([""] * FIRST_WORD + vocabulary.words, matcher)
        shares = counts / torch.zeros(len(matcher.space.names) + 1).index_add(0, nodes + 1, counts)[nodes + 1]
        is_familiar = torch.tensor([n < FIRST_WORD or images[n] >= FAMILIAR for n in range(len(vocabulary))])
        return cls(vectors, nodes, shares.log() * (nodes >= 0), is_familiar.float(), node_vectors)


def describe_words(words: Sequence[str], matcher: GraphMatcher) -> tuple[Tensor, Tensor, Tensor]:
    """The words' vectors, the node that each names, and the nodes' vectors."""
    nodes = torch.tensor([matcher.node_of(lookup_form(word)) for word in words])
    node_vectors = _components(matcher.space.embeddings, MEANING)
    kinds = F.pad(matcher.image_parser.evidence.kinds, (0, 1), value=len(Kind))[nodes]
    grammar, forms = matcher.language.word_features(words)
    vectors = [
        F.pad(node_vectors, (0, 0, 0, 1))[nodes],
        _components(grammar, GRAMMAR),
        4.0 * F.one_hot(kinds, len(Kind) + 1),
        4.0 * forms,
    ]
    return torch.cat(vectors, dim=1), nodes, node_vectors


def _components(vectors: Tensor, count: int) -> Tensor:
    """The leading principal components, scaled so that each is of about unit size."""
    centred = vectors - vectors.mean(0)
    reduced = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:count].T
    return F.pad(F.normalize(reduced, dim=1), (0, count - reduced.shape[1])) * count**0.5
