"""Graph-F: the F-score of scene-graph tuples, in SPICE's manner but with fewcap's parser and no synonyms."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fewcap.languages.english.inflection import singular
from fewcap.metrics.tally import Tally, mean_of

if TYPE_CHECKING:
    from fewcap.languages.english.scene_graph import SceneGraph

Parser = Callable[[Sequence[str]], Sequence["SceneGraph"]]


def graph_f(candidates: Sequence[str], references: Sequence[Sequence[str]], parse: Parser) -> Tally:
    """Each candidate's tuples against the union of its references' tuples, averaged over images."""
    texts = list(dict.fromkeys([*candidates, *(text for group in references for text in group)]))
    facts = dict(zip(texts, map(_tuples, parse(texts)), strict=True))
    scores = []
    for candidate, group in zip(candidates, references, strict=True):
        ours, theirs = facts[candidate], {fact for text in group for fact in facts[text]}
        scores.append(2 * len(ours & theirs) / (len(ours) + len(theirs) or 1))
    return mean_of(scores)


def _tuples(graph: "SceneGraph") -> set[tuple[str, ...]]:
    """An object goes by its last word, in the singular, and its other words are attributes."""
    heads = {name: singular(name.split()[-1]) for name in graph.objects}
    compounds = [(name, word) for name in graph.objects for word in name.split()[:-1]]
    return {
        *((head,) for head in heads.values()),
        *((heads[owner], quality) for owner, quality in (*compounds, *graph.attributes)),
        *((heads[subject], relation, heads[target]) for subject, relation, target in graph.relations),
    }
