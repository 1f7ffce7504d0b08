"""All the settings of a run, and the presets that size them."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fewcap.captioners import CAPTIONERS
from fewcap.captioners.base import CaptionerConfig
from fewcap.captioners.decoding import DecodingConfig
from fewcap.config import override, require
from fewcap.data.formats.entries import load_json, read_text
from fewcap.errors import FewcapError, choose, naming
from fewcap.graphs.distance import GraphConfig
from fewcap.methods import METHODS
from fewcap.methods.base import WgmConfig
from fewcap.training.schedule import Schedule
from fewcap.vision.backbone import DEFAULT_BACKBONE


@dataclass(frozen=True, kw_only=True)
class Settings:
    method: str = "wgm"
    captioner: str = "aoanet"
    backbone: str = DEFAULT_BACKBONE
    seed: int = 0
    described: int | float | None = None
    validation: Literal["split", "described"] = "split"
    views: int = 2  # the paper's K
    min_word_count: int = 2
    model: CaptionerConfig = field(default_factory=CaptionerConfig)
    decoding: DecodingConfig = field(default_factory=DecodingConfig)
    schedule: Schedule = field(default_factory=Schedule)
    graphs: GraphConfig = field(default_factory=GraphConfig)
    wgm: WgmConfig = field(default_factory=WgmConfig)

    def __post_init__(self) -> None:
        choose("method", self.method, METHODS)
        choose("captioner", self.captioner, CAPTIONERS)
        require(self, "0 or more", lambda value: value >= 0, "views", "min_word_count")
        require(self, "from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32, "seed")
        require(
            self,
            "a count of images, or a share above 0 and up to 1",
            lambda value: value is None or (value > 0 and (isinstance(value, int) or value <= 1)),
            "described",
        )


# What each preset changes in the defaults, which are the `cpu` preset.
PRESETS: dict[str, dict[str, Any]] = {
    "debug": {
        "views": 1,
        "model": {"width": 48, "heads": 2, "grid": 2, "dropout": 0.1},
        "schedule": {
            "warm_up_rounds": 3,
            "xe_rounds": 2,
            "rl_rounds": 1,
            "max_steps": 10,
            "passes": 1,
            "batch_size": 16,
            "rate": 0.01,
            "averaging": 0.5,
        },
        "wgm": {"samples": 4},
    },
    "cpu": {},
    "gpu": {
        "model": {"width": 256, "layers": 2, "heads": 8, "grid": 7, "dropout": 0.3},
        "schedule": {"warm_up_rounds": 20, "xe_rounds": 12, "rl_rounds": 4, "max_steps": 1000, "rate": 2e-3},
        "wgm": {"samples": 24},
    },
    "paper": {
        "min_word_count": 6,
        "model": {"width": 1024, "layers": 6, "heads": 8, "grid": 7, "dropout": 0.5},
        "decoding": {"max_length": 17, "repeat_cost": 0.0, "length_penalty": 0.0},
        "schedule": {
            "warm_up_rounds": 25,
            "xe_rounds": 25,
            "rl_rounds": 15,
            "patience": 6,
            "max_steps": 12_000,
            "passes": 1,
            "batch_size": 10,
            "rate": 2e-4,
            "rl_rate": 2e-5,
            "rate_decay": 0.928,
            "label_smoothing": 0.2,
            "averaging": 0.0,
            "weight_decay": 0.0,
        },
        "graphs": {"image_nodes": 6, "neighbours": 1.0, "mass": "uniform"},
        "wgm": {"inter": 1.0, "intra": 1.0, "guidance": 0.0, "top_k": 8, "temperature": 1.0},
    },
}


def resolve(preset: str, config: Path | Mapping[str, Any] | None, flags: Mapping[str, Any]) -> Settings:
    """The preset, changed by the config file, changed by the flags that were given."""
    settings = override(Settings(), choose("preset", preset, PRESETS))
    if isinstance(config, Path):
        text = read_text(config)
        with naming(config, tomllib.TOMLDecodeError):
            changes = load_json(text) if config.suffix.lower() == ".json" else tomllib.loads(text)
            if not isinstance(changes, dict):
                raise FewcapError("it must hold a table of settings")
            settings = override(settings, changes)
    elif config:
        settings = override(settings, config)
    return override(settings, {name: value for name, value in flags.items() if value is not None})
