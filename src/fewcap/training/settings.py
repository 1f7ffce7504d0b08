"""All the settings of a run, and the presets that size them."""

import tomllib
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, Literal

from fewcap.captioners.base import CaptionerConfig
from fewcap.captioners.decoding import DecodingConfig
from fewcap.config import override, require
from fewcap.data.formats.entries import load_json, read_text
from fewcap.data.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.errors import FewcapError, choose, naming
from fewcap.graphs.distance import GraphConfig
from fewcap.methods import METHODS, find_architecture
from fewcap.methods.base import Method, WgmConfig
from fewcap.methods.schedule import Schedule
from fewcap.text import ptb
from fewcap.training.presets import (
    GUIDED,
    GUIDED_PRESETS,
    GUIDED_UP_TO,
    METHOD_CHANGES,
    METHOD_SIZES,
    PAPER_SIZES,
    REGION_PRESETS,
    REGIONS,
    SETTLING,
    SHORTLISTS,
    VERSION_1,
)
from fewcap.vision.backbone import DEFAULT_BACKBONE, best_device


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults here and in each section are those of format version 1. `resolve` gives a new run's."""

    method: str = "wgm"
    captioner: str = "aoanet"
    backbone: str = DEFAULT_BACKBONE
    seed: int = 0
    described: int | float | None = None
    undescribed: int | float | None = None  # for an experiment: how many of them to train on
    captions_per_image: int | None = None  # for an experiment: the rest are hidden
    validation: Literal["split", "described"] = "split"
    refit: bool = False  # whether the final model learns from the held-out described images too
    fallback: bool = False  # whether training on undescribed images is undone where it clearly did harm
    write_captions: bool = True  # of the undescribed images; a study wants only the scores
    words: str = ""  # the user's own, which the captioner may say though no caption does
    corpus: str = ""  # a file of sentences, for the methods that learn from text with no image
    regions: str = ""  # a detector, or bottom-up features, in place of the backbone's grid
    full_report: bool = False  # for a study: score the XE and RL models apart, by every scorer, and caption some views
    views: int = 2  # the paper's K
    strong_views: bool = False  # of the undescribed images
    min_word_count: int = 2
    rare_formula_words: bool = False  # whether rarer words are kept all the same, where captions are formulas
    model: CaptionerConfig = field(default_factory=CaptionerConfig)
    decoding: DecodingConfig = field(default_factory=DecodingConfig)
    schedule: Schedule = field(default_factory=Schedule)
    graphs: GraphConfig = field(default_factory=GraphConfig)
    wgm: WgmConfig = field(default_factory=WgmConfig)

    def __post_init__(self) -> None:
        choose("method", self.method, METHODS)
        find_architecture(self.captioner)
        require(self, "0 or more", lambda value: value >= 0, "views", "min_word_count")
        require(self, "from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32, "seed")
        require(
            self,
            "a count of images, or a share above 0 and up to 1",
            lambda value: value is None or (value > 0 and (isinstance(value, int) or value <= 1)),
            "described",
        )
        require(
            self,
            "a count of images, or a share up to 1",
            lambda value: value is None or (value >= 0 and (isinstance(value, int) or value <= 1)),
            "undescribed",
        )
        require(self, "at least 1", lambda value: value is None or value >= 1, "captions_per_image")

    def check(self) -> None:
        """That the settings go together."""
        method, architecture = METHODS[self.method], find_architecture(self.captioner)
        if method.architecture and self.captioner != self.method:
            raise FewcapError(f"the method {self.method} has its own captioner, so it cannot take {self.captioner}")
        if (
            self.captioner in METHODS
            and self.captioner != self.method
            and architecture is METHODS[self.captioner].architecture
        ):
            raise FewcapError(f"{self.captioner} is a method with its own captioner; give it as --method")
        if method.uses_corpus and not self.corpus:
            raise FewcapError(f"the method {self.method} needs --corpus, a file with a sentence on each line")
        if self.corpus and not method.uses_corpus:
            users = ", ".join(name for name, kind in METHODS.items() if kind.uses_corpus)
            raise FewcapError(f"the method {self.method} reads no corpus; these do: {users}")
        if self.regions and not architecture.reads_regions:
            raise FewcapError(f"the captioner {self.captioner} reads no regions; name another, such as aoanet")
        if bool(self.regions) != bool(self.model.regions):
            raise FewcapError("model.regions counts those that --regions finds, so give both or neither")
        if not method.paired and (self.decoding.candidates > 1 or self.decoding.precedent):
            raise FewcapError(f"the method {self.method} sees no pairs, so it has no graphs or precedents to choose by")


def usual_preset() -> str:
    return "cpu" if best_device().type == "cpu" else "gpu"


def resolve(
    preset: str, config: Path | Mapping[str, Any] | None, flags: Mapping[str, Any], version: int = 8
) -> Settings:
    """The preset, changed by the config file, changed by the flags that were given.

    A run that began in an earlier format `version` keeps the defaults of that release.
    """
    flags = {name: value for name, value in flags.items() if value is not None}
    changes = read_settings(config) if isinstance(config, Path) else config or {}
    asked = {**changes, **flags}
    layers: list[Mapping[str, Any]] = [choose("preset", preset, REGION_PRESETS)]
    if version > 1:
        method = str(asked.get("method"))
        usual = "aoanet" if preset == "paper" or asked.get("regions") else "guided"
        usual = method if METHODS.get(method, Method).architecture else usual
        first = {**METHOD_SIZES.get(method, {}), "captioner": usual}
        captioner = str(asked.get("captioner", METHOD_CHANGES.get(method, {}).get("captioner", usual)))
        with naming(config) if isinstance(config, Path) and "captioner" not in flags else nullcontext():
            reads_graph = find_architecture(captioner).reads_graph
        layers = [first, GUIDED, GUIDED_PRESETS[preset]] if reads_graph else [first, *layers]
        layers += [kept for last, kept in GUIDED_UP_TO.items() if reads_graph and version <= last]
        if asked.get("method", "wgm") in ("wgm", "wgm-plus"):
            layers += [SHORTLISTS.get(preset, {})] if version > 4 else []
            layers += [SETTLING] if version > 7 and reads_graph else []
        layers += [{"rare_formula_words": False}] if "min_word_count" in asked else []
        if preset == "paper":
            layers += [PAPER_SIZES.get(captioner, {}), PAPER_SIZES.get(method, {})]
        layers += [{"refit": True, "fallback": "method" not in asked}, METHOD_CHANGES.get(method, {})]
        layers += [REGIONS] if asked.get("regions") else []
    else:
        layers.append(VERSION_1)
    settings = reduce(override, layers, Settings())
    with naming(config) if isinstance(config, Path) else nullcontext():
        settings = override(settings, changes)
    (settings := override(settings, flags)).check()
    return settings


def read_corpus(settings: Settings) -> list[str]:
    if not settings.corpus:
        return []
    path = Path(settings.corpus)
    lines = [line.strip() for line in read_text(path).splitlines()]
    for number, line in enumerate(lines, start=1):
        check_limit(len(line), MAX_CAPTION_CHARACTERS, "characters", f"{path}, line {number},")
    if not (sentences := [line for line in lines if ptb.words(line)]):
        raise FewcapError(f"{path}: the corpus has no sentence")
    return sentences


def read_settings(path: Path) -> dict[str, Any]:
    """A TOML or JSON file's table."""
    text = read_text(path)
    with naming(path, tomllib.TOMLDecodeError):
        table = load_json(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
        if not isinstance(table, dict):
            raise FewcapError("it must hold a table of settings")
    return table
