"""A scene graph reduced to the nodes that transport compares.

Each node is one base word or one preposition, so that a few captions give a small, well-counted set of nodes,
and "runs", "running" and "run through" meet at "run".
"""

from functools import lru_cache

from fewcap.languages.english.function_words import FUNCTION_WORDS, PREPOSITIONS
from fewcap.languages.english.inflection import singular
from fewcap.languages.english.parser.parser import shipped_parser
from fewcap.languages.english.scene_graph import SceneGraph
from fewcap.languages.graph import ConceptGraph, Kind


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
