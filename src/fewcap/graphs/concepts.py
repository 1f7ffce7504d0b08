"""A scene graph reduced to the nodes that transport compares.

Each node is one base word or one preposition, so that a few captions give a small, well-counted set of nodes,
and "runs", "running" and "run through" meet at "run".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

from fewcap.graphs.scene_graph import SceneGraph
from fewcap.graphs.sentence.parser import shipped_parser
from fewcap.text.function_words import FUNCTION_WORDS, PREPOSITIONS
from fewcap.text.inflection import singular


class Kind(IntEnum):
    OBJECT = 0
    ATTRIBUTE = 1
    RELATION = 2


@dataclass
class ConceptGraph:
    nodes: dict[str, Kind] = field(default_factory=dict)
    edges: set[tuple[str, str]] = field(default_factory=set)  # attribute → object, object → relation → object

    def link(self, source: str, target: str) -> None:
        if source != target:
            self.edges.add((source, target))


def concept_graphs(sentences: Sequence[str]) -> list[ConceptGraph]:
    return [to_concepts(graph) for graph in shipped_parser().parse(sentences)]


def to_concepts(scene: SceneGraph) -> ConceptGraph:
    graph = ConceptGraph()
    heads = {name: singular(name.split()[-1]) for name in scene.objects}
    graph.nodes.update(dict.fromkeys(heads.values(), Kind.OBJECT))
    compounds = [(name, word) for name in scene.objects for word in name.split()[:-1]]
    for owner, phrase in [*compounds, *scene.attributes]:
        for word in phrase.split():
            if word not in FUNCTION_WORDS:
                graph.nodes.setdefault(node := _quality(word), Kind.ATTRIBUTE)
                graph.link(node, heads[owner])
    for subject, relation, target in scene.relations:
        first = relation.split()[0]
        graph.nodes.setdefault(node := relation if first in PREPOSITIONS else first, Kind.RELATION)
        graph.link(heads[subject], node)
        graph.link(node, heads[target])
    return graph


def node_names(word: str) -> list[str]:
    """The nodes that a word may give, depending on its part in a sentence; likeliest first."""
    if word in FUNCTION_WORDS:
        return []
    lexicon = shipped_parser().lexicon
    renamed = [names[word] for names in (lexicon.object_names, lexicon.attribute_names) if word in names]
    return [*map(singular, renamed), _quality(word), singular(word), lexicon.verb(word)]


@lru_cache(maxsize=1 << 16)
def _quality(word: str) -> str:
    """An action's base form; any other attribute in the singular."""
    return shipped_parser().lexicon.verb(word) if word.endswith("ing") else singular(word)
