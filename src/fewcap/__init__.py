"""Caption a whole image collection from a few captioned examples."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fewcap.data.drafts import Draft
from fewcap.errors import FewcapError
from fewcap.report.scene_drawing import SceneGraph

if TYPE_CHECKING:
    from fewcap import transport
    from fewcap.api import load, suggest, train
    from fewcap.captioners.words.network import WordNetwork as Captioner
    from fewcap.data.image_files import BadImage
    from fewcap.metrics.scores import score
    from fewcap.model import Model
    from fewcap.parsing import parse
    from fewcap.training.registry import register_captioner
    from fewcap.updating import update

__all__ = [
    "BadImage",
    "Captioner",
    "Draft",
    "FewcapError",
    "Model",
    "SceneGraph",
    "load",
    "parse",
    "register_captioner",
    "score",
    "suggest",
    "train",
    "transport",
    "update",
]

# Imported on first use, so that `fewcap --help` and `fewcap score` do not wait for torch.
_HOMES = {
    "load": "api:load",
    "suggest": "api:suggest",
    "train": "api:train",
    "update": "updating:update",
    "parse": "parsing:parse",
    "score": "metrics.scores:score",
    "BadImage": "data.image_files:BadImage",
    "Model": "model:Model",
    "Captioner": "captioners.words.network:WordNetwork",
    "register_captioner": "training.registry:register_captioner",
    "transport": "transport:",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"fewcap.{_HOMES[name]}")
    raise AttributeError(f"module 'fewcap' has no attribute {name!r}")
