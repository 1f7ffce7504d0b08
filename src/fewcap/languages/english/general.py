"""Nodes that need not occur in any described caption: a general vocabulary, and the user's own words."""

import json
from collections.abc import Iterable
from functools import cache

from fewcap.languages.english import tokens
from fewcap.languages.english.concepts import node_names
from fewcap.languages.english.inflection import singular
from fewcap.languages.english.parser.parser import WEIGHTS
from fewcap.languages.graph import SUPPLIED_COUNT, GeneralNode, Kind

GENERAL_NODES = WEIGHTS / "general.json"


def general_nodes(shipped: bool, supplied: Iterable[str] = ()) -> dict[str, GeneralNode]:
    """The general nodes, by name. A supplied word that the general vocabulary lacks is taken to be a noun."""
    stored = json.loads(GENERAL_NODES.read_bytes())
    known = {name: GeneralNode(Kind(node["kind"]), node["words"]) for name, node in stored.items()}
    nodes = dict(known) if shipped else {}
    for word in (word for text in supplied for word in tokens.words(text) if word[0].isalnum()):
        if names := node_names(word):
            name = next((name for name in names if name in known), singular(word))
            node = nodes.get(name) or known.get(name) or GeneralNode(Kind.OBJECT, {})
            nodes[name] = GeneralNode(node.kind, {**node.words, word: max(node.count, SUPPLIED_COUNT)}, True)
    return nodes


@cache
def general_words() -> frozenset[str]:
    return frozenset(word for node in general_nodes(True).values() for word in node.words)
