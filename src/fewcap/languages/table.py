"""Languages by name."""

from collections.abc import Sequence

from fewcap.languages.english.detection import looks_english
from fewcap.languages.english.language import English
from fewcap.languages.generic import Language

ENGLISH, GENERIC = English("english"), Language("generic")

LANGUAGES = {language.name: language for language in (ENGLISH, GENERIC)}
PARSED = 200  # captions


def detect_language(captions: Sequence[str]) -> Language:
    """English if the captions look English and parse. Otherwise, as for bare codes, the generic language."""
    parsed = looks_english(captions) and any(graph.nodes for graph in ENGLISH.graphs(captions[:PARSED]))
    return ENGLISH if parsed else GENERIC
