"""Captioners and methods by name. Each is imported only when it is asked for."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path, PurePath
from pkgutil import resolve_name
from typing import Any, NamedTuple

from fewcap.methods.base import Method
from fewcap.runtime.errors import FewcapError, choose
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.network import WordNetwork
from fewcap.vision.detections import RegionSource

PRETRAINED, PRETRAINED_HOME = "vlm", "fewcap.sources.pretrained.captioner:PretrainedCaptioner"
GROUP = "fewcap.captioners"  # of the entry points by which other packages offer theirs


class MethodEntry(NamedTuple):
    home: str  # "module:Class"
    usual_captioner: str = "guided"
    own_captioner: bool = False  # whether it takes only the class beside it, whose name adds "Captioner" to its own
    uses_corpus: bool = False
    paired: bool = True  # whether it may see which caption goes with which image

    @property
    def is_comparison(self) -> bool:
        """Whether it is one of the systems that the paper compares WGM with."""
        return self.own_captioner or self.usual_captioner != "guided"


def _unpaired(home: str) -> MethodEntry:
    return MethodEntry(f"fewcap.paper.methods.{home}", own_captioner=True, uses_corpus=True, paired=False)


CAPTIONERS = {
    "guided": "fewcap.sources.words.guided:GuidedCaptioner",
    "aoanet": "fewcap.sources.words.aoanet:AoANetCaptioner",
    "att2in": "fewcap.paper.captioners.att2in:Att2inCaptioner",
    "aat": "fewcap.paper.captioners.aat:AATCaptioner",
    "ort": "fewcap.paper.captioners.ort:ORTCaptioner",
    "gic": "fewcap.paper.captioners.gic:GICCaptioner",
    "ancaption": "fewcap.paper.captioners.ancaption:AncaptionCaptioner",
    "rstnet": "fewcap.paper.captioners.rstnet:RSTNetCaptioner",
}

METHODS = {
    "wgm": MethodEntry("fewcap.methods.wgm:Wgm"),
    "supervised": MethodEntry("fewcap.methods.base:Method"),
    "self-training": MethodEntry("fewcap.methods.self_training:SelfTraining"),
    "nearest": MethodEntry("fewcap.paper.methods.nearest:Nearest"),
    "wgm-plus": MethodEntry("fewcap.paper.methods.wgm_plus:WgmPlus"),
    "a3vse": MethodEntry("fewcap.paper.methods.a3vse:A3vse", "aoanet"),
    "self-dis": MethodEntry("fewcap.paper.methods.self_dis:SelfDis", own_captioner=True, uses_corpus=True),
    "per-pre": MethodEntry("fewcap.paper.methods.per_pre:PerPre", "aoanet"),
    "graph-align": _unpaired("graph_align:GraphAlign"),
    "uic": _unpaired("uic:Uic"),
    "r2m": _unpaired("r2m:R2m"),
    "rsa": _unpaired("rsa:Rsa"),
    "sme": _unpaired("sme:Sme"),
    "scs": _unpaired("scs:Scs"),
}

_registered: dict[str, type[Captioner]] = {}


def register_captioner(name: str, architecture: type[WordNetwork] | type[Captioner]) -> None:
    """Let `train` and `load` in this process use your own captioner by this name."""
    if name in (*CAPTIONERS, PRETRAINED):
        raise FewcapError(f"{name!r} is one of fewcap's own captioners; choose another name")
    if not (isinstance(architecture, type) and issubclass(architecture, WordNetwork | Captioner)):
        raise FewcapError(f"the captioner {name!r} must be a subclass of fewcap.Captioner")
    _registered[name] = WordCaptioner.of(architecture) if issubclass(architecture, WordNetwork) else architecture


def find_captioner(name: str) -> type[Captioner]:
    """A method's own captioner goes by the method's name."""
    if name in METHODS and METHODS[name].own_captioner:
        return resolve_name(f"{METHODS[name].home}Captioner")
    if name in CAPTIONERS or is_pretrained(name):
        return resolve_name(CAPTIONERS.get(name, PRETRAINED_HOME))
    if name not in _registered:
        for offered in entry_points(group=GROUP, name=name):
            register_captioner(name, offered.load())
    choose("captioner", name, dict.fromkeys([PRETRAINED, *CAPTIONERS, *_registered]))
    return _registered[name]


def is_pretrained(name: str) -> bool:
    """The usual base, a name on the Hub, or a folder's whole path."""
    return name == PRETRAINED or (name not in _registered and len(PurePath(name).parts) > 1)


def whole_name(name: str) -> str:
    """A folder by its whole path, so that a run resumes from anywhere. Any other captioner's name comes first."""
    known = name in ("", PRETRAINED, *CAPTIONERS, *METHODS, *_registered)
    return name if known or not (folder := Path(name).expanduser()).is_dir() else str(folder.resolve())


def find_method(name: str, is_control: bool = False) -> type[Method]:
    if is_control and name == "wgm":
        return resolve_name("fewcap.paper.methods.wgm_controls:ControlledWgm")
    return resolve_name(choose("method", name, METHODS).home)


def open_regions(
    name: str, count: int, revision: str | None = None, hub: Mapping[str, Any] | None = None
) -> RegionSource | None:
    """What `--regions` names, if anything."""
    return resolve_name("fewcap.paper.regions:open_regions")(name, count, revision, hub) if name else None


def usual_region_count(name: str) -> int:
    return int(resolve_name("fewcap.paper.regions.bottom_up:usual_count")(name))


def paper_report(*arguments: Any) -> dict[str, Any]:
    """What the paper's tables need of a run."""
    return dict(resolve_name("fewcap.paper.stage_scores:full_report")(*arguments))
