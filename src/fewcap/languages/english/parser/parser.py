"""From sentences to scene graphs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from fewcap.languages.english.parser.lexicon import Lexicon
from fewcap.languages.english.parser.network import ParserNetwork, Tag, candidate_pairs
from fewcap.languages.english.parser.unseen import misread_nouns
from fewcap.languages.english.scene_graph import SceneGraph
from fewcap.languages.english.tokens import split
from fewcap.runtime.batching import chunks

WEIGHTS = Path(__file__).parents[1] / "weights"
TOKENS_PER_BATCH = 2048
MAX_CLAUSE = 64  # tokens; pairs grow with its square, so longer sentences are read in pieces
EDGE_THRESHOLD = -0.4  # a logit; a probability of 0.4

HEADS = frozenset([Tag.OBJECT, Tag.ATTRIBUTE])

Clause = tuple[str, ...]


class SentenceParser:
    def __init__(self, lexicon: Lexicon, network: ParserNetwork) -> None:
        self.lexicon, self.network = lexicon, network

    def parse(self, sentences: Sequence[str]) -> list[SceneGraph]:
        """A graph for each text. Texts are batched by length, so none affects another's graph."""
        pieces = {text: list(clauses(text)) for text in set(sentences)}
        by_length = defaultdict(list)
        for clause in sorted({clause for found in pieces.values() for clause in found}):
            by_length[len(clause)].append(clause)
        graphs: dict[Clause, SceneGraph] = {}
        for length, group in by_length.items():
            for batch in chunks(group, TOKENS_PER_BATCH // length):
                graphs.update(zip(batch, self._parse_batch(batch), strict=True))
        return [_merge([graphs[clause] for clause in pieces[text]]) for text in sentences]

    @torch.inference_mode()
    def _parse_batch(self, batch: Sequence[Clause]) -> list[SceneGraph]:
        numbers: dict[str, int] = defaultdict(count().__next__)
        tokens = torch.from_numpy(np.array([[numbers[token] for token in clause] for clause in batch]))
        embedded = self.network.embed(torch.tensor(self.lexicon.encode(list(numbers))))
        inputs = F.embedding(tokens, embedded)
        states, logits = self.network.read(inputs)
        tags = logits.argmax(-1)
        if misread := misread_nouns(batch, tags.tolist(), self.lexicon):
            rows, places, stand_ins = map(list, zip(*misread, strict=True))
            inputs[rows, places] = self.network.embed(torch.tensor(self.lexicon.encode(stand_ins)))
            states[rows], logits = self.network.read(inputs[rows])
            tags[rows] = logits.argmax(-1)
            tags[rows, places] = Tag.OBJECT
        row, source, target = candidate_pairs(tags)
        links = self.network.link(states, row, source, target)

        # An attribute always describes something: it takes its likeliest object, however unsure.
        slot = row * tags.shape[1] + source
        best = torch.full((tags.numel(),), -torch.inf).scatter_reduce(0, slot, links.edge, "amax")
        keep = (links.edge > EDGE_THRESHOLD) | ((tags[row, source] == Tag.ATTRIBUTE) & (links.edge == best[slot]))
        found = torch.stack([row, source, target, links.verb.argmax(1), links.preposition.argmax(1)], dim=1)
        edges = defaultdict(list)
        for number, *edge in found[keep].tolist():
            edges[number].append(edge)
        return [
            self._graph(clause, tagged, edges[n])
            for n, (clause, tagged) in enumerate(zip(batch, tags.tolist(), strict=True))
        ]

    def _graph(self, tokens: Clause, tags: list[int], edges: list[list[int]]) -> SceneGraph:
        objects, qualities, start = {}, {}, 0
        for position, tag in enumerate(tags):
            if tag in HEADS:
                phrase = " ".join(tokens[start : position + 1])
                if tag == Tag.OBJECT:
                    objects[position] = self.lexicon.object_names.get(phrase, phrase)
                else:
                    qualities[position] = self.lexicon.attribute_names.get(phrase, phrase)
            if tag != Tag.INSIDE:
                start = position + 1

        verbs = ["", *self.lexicon.implied_verbs]
        attributes, relations = [], []
        for source, target, verb, preposition in edges:
            if source in qualities:
                attributes.append((objects[target], qualities[source]))
                continue
            action = verbs[verb] if verb < len(verbs) else self.lexicon.verb(tokens[verb - len(verbs)])
            if name := f"{action} {self.lexicon.prepositions[preposition]}".strip():
                relations.append((objects[source], name, objects[target]))
        once = dict.fromkeys
        return SceneGraph(tuple(once(objects.values())), tuple(once(attributes)), tuple(once(relations)))


def clauses(text: str) -> Iterator[Clause]:
    """The tokens of each sentence of a text, keeping commas but no other punctuation."""
    tokens: list[str] = []
    for token in [*split(text), "."]:
        if token[0] in ".!?;" or len(tokens) == MAX_CLAUSE:
            if any(word != "," for word in tokens):
                yield tuple(tokens)
            tokens = []
        if token in (",", "&") or token.isalnum() or any(map(str.isalnum, token)):
            tokens.append("and" if token == "&" else token)


def _merge(graphs: list[SceneGraph]) -> SceneGraph:
    if len(graphs) == 1:
        return graphs[0]
    return SceneGraph(
        tuple(dict.fromkeys(name for graph in graphs for name in graph.objects)),
        tuple(dict.fromkeys(pair for graph in graphs for pair in graph.attributes)),
        tuple(dict.fromkeys(triple for graph in graphs for triple in graph.relations)),
    )


@cache
def shipped_parser() -> SentenceParser:
    """The parser that installs with the package."""
    lexicon = Lexicon(**json.loads((WEIGHTS / "lexicon.json").read_bytes()))
    with torch.random.fork_rng([]):
        network = ParserNetwork(lexicon)
    network.load_state_dict(load_file(WEIGHTS / "parser.safetensors"))
    return SentenceParser(lexicon, network.eval())
