"""Whole captions made from FACTUAL's short phrases.

FACTUAL describes regions ("man holding umbrella"). Captions have finite verbs, several predicates and
several clauses, so training joins and inflects phrases, carrying their tags and edges along.
"""

import random
from collections import defaultdict
from dataclasses import replace

from alignment import Edge, Example

from fewcap.languages.english.function_words import PREPOSITIONS
from fewcap.languages.english.inflection import singular, third_person
from fewcap.languages.english.parser.lexicon import Lexicon
from fewcap.languages.english.parser.network import Tag

Piece = tuple[int, int] | str  # (example number, token position), or a new word with no tag


def _weave(examples: list[Example], pieces: list[Piece], same: dict[Piece, Piece] | None = None) -> Example:
    """A sentence of `pieces`. `same` sends a token that was left out to the one that stands for it."""
    place = {piece: position for position, piece in enumerate(pieces)}
    place.update({gone: place[kept] for gone, kept in (same or {}).items()})
    woven = Example(
        [p if isinstance(p, str) else examples[p[0]].tokens[p[1]] for p in pieces],
        [Tag.OTHER if isinstance(p, str) else examples[p[0]].tags[p[1]] for p in pieces],
    )
    for n, example in enumerate(examples):
        for edge in example.edges:
            verb = edge.verb if isinstance(edge.verb, str) else place.get((n, edge.verb))
            if verb is not None and (n, edge.source) in place and (n, edge.target) in place:
                woven.edges.append(Edge(place[n, edge.source], place[n, edge.target], verb, edge.preposition))
    return woven


def _part(number: int, example: Example, start: int = 0, stop: int | None = None) -> list[Piece]:
    return [(number, position) for position in range(len(example.tokens))][start:stop]


def _heads(example: Example) -> list[int]:
    return [position for position, tag in enumerate(example.tags) if tag == Tag.OBJECT]


def _is_verb(example: Example, position: int) -> bool:
    return example.tags[position] == Tag.ATTRIBUTE or any(edge.verb == position for edge in example.edges)


class Augmenter:
    def __init__(self, examples: list[Example], lexicon: Lexicon, seed: int) -> None:
        self.examples, self.lexicon, self.random = examples, lexicon, random.Random(seed)
        self.by_subject: dict[str, list[Example]] = defaultdict(list)
        gerunds: set[str] = set()
        for example in examples:
            subject = _heads(example)[0]
            follows = example.tokens[subject + 1 : subject + 2]
            if (
                follows
                and follows[0] not in ("of", "'s", "and", ",")
                and example.tags[subject + 1] in (Tag.OTHER, Tag.ATTRIBUTE)
            ):
                self.by_subject[example.tokens[subject]].append(example)
            said = (example.tokens[edge.verb] for edge in example.edges if isinstance(edge.verb, int))
            gerunds.update(word for word in said if word.endswith("ing"))
        self.rare_gerunds = sorted(gerunds)

    def sentence(self) -> Example:
        example = self._clause()
        if self.random.random() < 0.25:
            other = self._clause()
            glue = self.random.choice(["and", "and", "while", "while", "as", ",", ", and", ", while"]).split()
            example = _weave([example, other], [*_part(0, example), *glue, *_part(1, other)])
        return example

    def _clause(self) -> Example:
        example = self.random.choice(self.examples)
        for _ in range(self.random.choice([0, 1, 1, 1, 2])):
            example = self._extend(example)
        if self.random.random() < 0.12:
            example = self._add_action(example)
        return self._add_articles(self._inflect(example))

    def _extend(self, example: Example) -> Example:
        """Append another phrase's predicate, about the subject or about the last noun."""
        heads = _heads(example)
        about_subject = self.random.random() < 0.7 or heads[-1] != len(example.tokens) - 1
        head = heads[0] if about_subject else heads[-1]
        if not (options := self.by_subject.get(example.tokens[head])):
            return example
        other = self.random.choice(options)
        subject = _heads(other)[0]
        opening = other.tokens[subject + 1]
        has_verb = any(isinstance(edge.verb, int) for edge in example.edges) or "is" in example.tokens
        glue: list[Piece] = []
        if opening not in PREPOSITIONS:
            if not about_subject:
                glue = [] if opening.endswith(("ing", "ed")) else ["that"]
            elif has_verb and opening.endswith("ing"):
                glue = list(self.random.choice([[], ["and"], ["while"], [","]]))
            elif has_verb:
                glue = ["and"]
        pieces = [*_part(0, example), *glue, *_part(1, other, subject + 1)]
        return _weave([example, other], pieces, {(1, subject): (0, head)})

    def _add_action(self, example: Example) -> Example:
        """End with a verb that takes no object, which FACTUAL writes as an attribute."""
        if any(isinstance(edge.verb, int) for edge in example.edges) or {"is", "are"} & set(example.tokens):
            return example
        action = Example(["", self.random.choice(self.rare_gerunds)], [Tag.OBJECT, Tag.ATTRIBUTE], [Edge(1, 0)])
        return _weave([example, action], [*_part(0, example), (1, 1)], {(1, 0): (0, _heads(example)[0])})

    def _inflect(self, example: Example) -> Example:
        """Turn "dog running" into "dog is running" or "dog runs", sometimes with a rarer verb."""
        subject = _heads(example)[0]
        verbs = [
            position
            for position, token in enumerate(example.tokens)
            if position > subject and token.endswith("ing") and _is_verb(example, position)
            and example.tokens[position - 1] not in ("is", "are", "while", "a", "an", "the")
            and any(subject in (e.source, e.target) and position in (e.verb, e.source) for e in example.edges)
        ]  # fmt: skip
        if not verbs:
            return example
        position, tokens = self.random.choice(verbs), list(example.tokens)
        plural = singular(tokens[subject]) != tokens[subject]
        if self.random.random() < 0.3 and tokens[position] != "wearing":
            tokens[position] = self.random.choice(self.rare_gerunds)
        draw = self.random.random()
        if draw < 0.55:
            base = self.lexicon.verb(tokens[position])
            tokens[position] = base if plural else third_person(base)
        example = replace(example, tokens=tokens)
        if draw < 0.7:
            return example
        auxiliary = "are" if plural else "is"
        return _weave([example], [*_part(0, example, 0, position), auxiliary, *_part(0, example, position)])

    def _add_articles(self, example: Example) -> Example:
        pieces: list[Piece] = []
        head = _heads(example)[0]
        plural = singular(example.tokens[head]) != example.tokens[head]
        if example.tags[0] != Tag.OTHER and not plural and self.random.random() < 0.7:
            pieces.append(self.random.choice(["a", "a", "the"]))
        for position, token in enumerate(example.tokens):
            pieces.append((0, position))
            opens_phrase = token in PREPOSITIONS and example.tags[position] == Tag.OTHER
            if opens_phrase and any(example.tags[position + 1 : position + 2]) and self.random.random() < 0.5:
                pieces.append(self.random.choice(["a", "the"]))
        return _weave([example], pieces)
