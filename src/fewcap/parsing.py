"""`parse`, which is apart from `api.py` so that it does not wait for the training code to load."""

from collections.abc import Iterable

from fewcap.languages.english.parser.parser import shipped_parser
from fewcap.report.scene_drawing import SceneGraph
from fewcap.runtime.errors import FewcapError


def parse(sentences: Iterable[str]) -> list[SceneGraph]:
    """The scene graph of each English sentence."""
    if isinstance(sentences, str):
        raise FewcapError("give a list of sentences, even for one")
    return [SceneGraph(**vars(graph)) for graph in shipped_parser().parse(list(sentences))]
