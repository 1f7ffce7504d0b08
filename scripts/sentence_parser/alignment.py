"""Finding the tokens that each part of a FACTUAL graph came from."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import product

from fewcap.languages.english.function_words import PREPOSITIONS
from fewcap.languages.english.inflection import singular, verb_base
from fewcap.languages.english.parser.network import Tag
from fewcap.languages.english.parser.parser import clauses
from fewcap.languages.english.scene_graph import SceneGraph

Span = tuple[int, int]  # first token, head token
NUMBERS = dict(enumerate("one two three four five six seven eight nine ten".split(), start=1))


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    verb: int | str = ""  # a token's position, or an implied verb
    preposition: str = ""


@dataclass
class Example:
    tokens: list[str]
    tags: list[Tag]
    edges: list[Edge] = field(default_factory=list)
    names: dict[Span, str] = field(default_factory=dict)


def split_relation(name: str) -> tuple[str, str]:
    """A relation's verb and preposition. Either may be empty."""
    first, _, rest = name.partition(" ")
    return ("", name) if first in PREPOSITIONS else (first, rest)


def tokens_of(text: str) -> list[str]:
    return [token for clause in clauses(text) for token in clause]


def learn_aliases(rows: list[tuple[str, SceneGraph]]) -> dict[str, list[str]]:
    """Words that stand for a name that a caption lacks, as "guy" does for "person"."""
    together: Counter[tuple[str, str]] = Counter()
    seen: Counter[str] = Counter()
    for text, graph in rows:
        tokens = tokens_of(text)
        names = {*graph.objects, *(attribute for _, attribute in graph.attributes)}
        spare = set(tokens) - {word for name in names for word in name.split()}
        seen.update(spare)
        together.update(product([name for name in names if not _spans(name, tokens, {})], spare))
    aliases = {str(number): [word] for number, word in NUMBERS.items()}
    for (name, word), count in sorted(together.items()):
        if count >= 3 and count >= 0.4 * seen[word]:
            aliases.setdefault(name, []).append(word)
    return aliases


def align(text: str, graph: SceneGraph, aliases: dict[str, list[str]], verbs: Container[str]) -> Example | None:
    """The graph as tags and edges over the text's tokens, or None if an object is not in the text."""
    tokens = tokens_of(text)
    example = Example(tokens, [Tag.OTHER] * len(tokens))
    places: dict[str, list[int]] = {}
    for name in sorted(graph.objects, key=len, reverse=True):
        places[name] = [span[1] for span in _spans(name, tokens, aliases) if _claim(example, span, Tag.OBJECT, name)]
        if not places[name]:
            return None

    for owner, name in sorted(graph.attributes, key=lambda pair: -len(pair[1])):
        options = sorted(product(_spans(name, tokens, aliases), places[owner]), key=lambda o: _gap(o[0][1], o[1]))
        for span, head in options:
            edge = Edge(span[1], head)
            if edge not in example.edges and _claim(example, span, Tag.ATTRIBUTE, name):
                example.edges.append(edge)
                break

    for subject, name, target in graph.relations:
        pairs = [pair for pair in product(places[subject], places[target]) if pair[0] != pair[1]]
        if not pairs:
            continue
        first, second = min(pairs, key=lambda pair: _gap(*pair))
        verb, preposition = split_relation(name)
        said = [n for n, token in enumerate(tokens) if verb in (token, verb_base(token, verbs))]
        position = min(said, key=lambda n: _gap(n, second), default=None)
        example.edges.append(Edge(first, second, verb if position is None else position, preposition))
    return example


def _gap(first: int, second: int) -> float:
    """How far apart two tokens are, preferring the order given."""
    return second - first if first < second else 2.5 * (first - second)


def _spans(name: str, tokens: list[str], aliases: dict[str, list[str]]) -> list[Span]:
    spans = [(start, end) for end in range(len(tokens)) for start in range(max(0, end - 3), end + 1)]
    phrases = [" ".join(tokens[start : end + 1]) for start, end in spans]
    for matches in (
        lambda phrase: phrase == name,
        lambda phrase: _squash(phrase) == _squash(name),
        lambda phrase: phrase in aliases.get(name, ()),
    ):
        if found := [span for span, phrase in zip(spans, phrases, strict=True) if matches(phrase)]:
            return found
    return []


def _squash(phrase: str) -> str:
    return singular(phrase.replace(" ", "").replace("-", ""))


def _claim(example: Example, span: Span, tag: Tag, name: str) -> bool:
    start, head = span
    if example.names.get(span) == name and example.tags[head] == tag:
        return True
    if any(example.tags[start : head + 1]):
        return False
    example.tags[start : head + 1] = [Tag.INSIDE] * (head - start) + [tag]
    example.names[span] = name
    return True
