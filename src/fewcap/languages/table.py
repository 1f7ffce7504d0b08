"""Languages by name."""

from collections.abc import Sequence

from fewcap.languages.english.detection import looks_english
from fewcap.languages.english.language import English
from fewcap.languages.generic import Language

ENGLISH, GENERIC = English("english"), Language("generic")

LANGUAGES = {language.name: language for language in (ENGLISH, GENERIC)}
PARSED = 200  # captions


def detect_language(captions: Sequence[str]) -> Language:
    """Captions in which the English parser finds nothing, such as bare codes, still get graphs of their words."""
    parsed = looks_english(captions) and any(graph.nodes for graph in ENGLISH.graphs(captions[:PARSED]))
    return ENGLISH if parsed else GENERIC
