"""Two names for one thing in a caption, as in "riding a bike on a bicycle".

The image parser finds both equally likely, so a captioner that names each likely node once says both.
"""

from collections import defaultdict
from dataclasses import dataclass

from fewcap.graphs.concepts import Kind
from fewcap.graphs.matcher import GraphMatcher
from fewcap.text.vocabulary import FIRST_WORD, Caption, Vocabulary

ALIKE = 0.75  # the cosine of two nodes' vectors: "cap" and "hat" have 0.78, and "boy" and "man" 0.67


@dataclass(frozen=True)
class Synonyms:
    others: dict[int, set[int]]  # for each token that has any

    @classmethod
    def find(cls, matcher: GraphMatcher, vocabulary: Vocabulary) -> "Synonyms":
        """Words for objects whose vectors are alike, and which no described caption names together."""
        evidence, tokens = matcher.image_parser.evidence, defaultdict(set)
        for token, word in enumerate(vocabulary.words, start=FIRST_WORD):
            if (node := matcher.space.named_by(word)) >= 0 and evidence.kinds[node] == Kind.OBJECT:
                tokens[node].add(token)
        nodes, others = list(tokens), defaultdict[int, set[int]](set)
        vectors, mentions = matcher.space.vectors[nodes], evidence.mentions[:, nodes]
        for a, b in (vectors @ vectors.T > ALIKE).nonzero().tolist():
            if a != b and not (mentions[:, a] & mentions[:, b]).any():
                for token in tokens[nodes[a]]:
                    others[token] |= tokens[nodes[b]]
        return cls(dict(others))

    def occur_in(self, caption: Caption) -> bool:
        return any(not self.others[token].isdisjoint(caption) for token in self.others.keys() & caption)
