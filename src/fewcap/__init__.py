"""Caption a whole image collection from a few captioned examples."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fewcap.data.authorship.drafts import Draft
from fewcap.report.scene_drawing import SceneGraph
from fewcap.runtime.errors import FewcapError

if TYPE_CHECKING:
    from fewcap import transport
    from fewcap.api import load, suggest, train
    from fewcap.data.images.files import BadImage
    from fewcap.metrics.scores import score
    from fewcap.model.model import Model
    from fewcap.parsing import parse
    from fewcap.runs.stored.opening import update
    from fewcap.settings.registry import register_captioner
    from fewcap.sources.words.network import WordNetwork as Captioner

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
    "update": "runs.stored.opening:update",
    "parse": "parsing:parse",
    "score": "metrics.scores:score",
    "BadImage": "data.images.files:BadImage",
    "Model": "model.model:Model",
    "Captioner": "sources.words.network:WordNetwork",
    "register_captioner": "settings.registry:register_captioner",
    "transport": "transport:",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"fewcap.{_HOMES[name]}")
    raise AttributeError(f"module 'fewcap' has no attribute {name!r}")
