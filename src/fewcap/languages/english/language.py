"""English as a `Language`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.languages.english import articles, concepts, flaws, general, tokens
from fewcap.languages.english.function_words import FUNCTION_WORDS, PREPOSITIONS
from fewcap.languages.english.inflection import singular
from fewcap.languages.english.parser.parser import shipped_parser
from fewcap.languages.generic import Language
from fewcap.languages.graph import ConceptGraph, GeneralNode

NO_NOUNS = frozenset("been was were has have had who which that where when while or but".split())


@dataclass(frozen=True)
class English(Language):
    counting_words = frozenset("a an two three four several some".split())
    linking_words = PREPOSITIONS | {"a", "an", "the", "and", "or", "probably", "possibly", "vicinity"}

    @property
    def everyday_words(self) -> Collection[str]:
        return shipped_parser().lexicon.word_ids

    def is_everyday(self, word: str) -> bool:
        lexicon = shipped_parser().lexicon
        return (len(word) > 6 and word.endswith(("ed", "ble", "less"))) or all(
            {part, singular(part), part + "s"} & lexicon.word_ids.keys() or lexicon.verb(part) in lexicon.known_verbs
            for part in word.split("-")
        )

    def is_thing(self, word: str) -> bool:
        return word in general.general_words()

    def may_be_noun(self, word: str) -> bool:
        acts = word.endswith(("ing", "ed")) and shipped_parser().lexicon.verb(word) != word
        return self.is_content(word) and not (acts or word in NO_NOUNS)

    def words(self, text: str) -> list[str]:
        return tokens.words(text)

    def is_content(self, word: str) -> bool:
        return word not in FUNCTION_WORDS and super().is_content(word)

    def graphs(self, texts: Sequence[str]) -> list[ConceptGraph]:
        return [concepts.to_concepts(graph) for graph in shipped_parser().parse(texts)]

    def node_names(self, word: str) -> list[str]:
        return concepts.node_names(word)

    def general_nodes(self, shipped: bool, supplied: str = "") -> dict[str, GeneralNode]:
        return general.general_nodes(shipped, [supplied])

    @torch.no_grad()
    def word_features(self, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        parser, words = shipped_parser(), [word.strip().lower() for word in words]
        grammar = parser.network.embed(torch.tensor(parser.lexicon.encode([word or "." for word in words])))
        forms = [[w.endswith("ing"), w[-1:] == "s" != w[-2:-1], w.endswith("ed"), w[:1] in "aeiou"] for w in words]
        return grammar, torch.tensor(forms)

    def mend(self, text: str) -> str:
        return articles.mend_articles(text)

    def dangles(self, text: str) -> bool:
        return flaws.dangles(text)

    def flaws(self, text: str) -> int:
        return super().flaws(text) + flaws.count_flaws(text)
