"""Figures that show whether a score was won with captions that nobody would want."""

from collections.abc import Sequence
from statistics import fmean

from fewcap.languages.generic import Language
from fewcap.languages.graph import Kind
from fewcap.metrics.tokens import tokenize


def caption_quality(
    captions: Sequence[str], references: Sequence[Sequence[str]], language: Language
) -> dict[str, float]:
    """Percentages, but for the length. An object is supported if a reference has any form of its word."""
    content = [list(filter(language.is_content, language.words(caption))) for caption in captions]
    unsupported = []
    for graph, group in zip(language.graphs(captions), references, strict=True):
        supported = {
            name for text in group for word in language.words(text) for name in (word, *language.node_names(word))
        }
        unsupported += [name not in supported for name, kind in graph.nodes.items() if kind == Kind.OBJECT]
    return {
        "distinct": 100 * len(set(captions)) / len(captions),
        "length": fmean(len(tokenize(caption)) for caption in captions),
        "repeats": 100 * fmean(len(set(words)) < len(words) for words in content),
        "dangling": 100 * fmean(map(language.dangles, captions)),
        "unsupported": 100 * fmean(unsupported or [0]),
    }
