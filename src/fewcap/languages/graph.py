"""The graph of a caption in any language, as transport compares it."""

from dataclasses import dataclass, field
from enum import IntEnum

SUPPLIED_COUNT = 200  # a word that the user supplies counts as a common one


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


@dataclass(frozen=True)
class GeneralNode:
    """A node that need not occur in any described caption."""

    kind: Kind
    words: dict[str, int]  # those that name it, each with its count in everyday text
    supplied: bool = False

    @property
    def count(self) -> int:
        return sum(self.words.values())
