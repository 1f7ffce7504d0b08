"""From what a user asks for to all the settings of a run."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from fewcap.data.collection.reading import Item
from fewcap.languages.table import GENERIC, detect_language
from fewcap.runtime.config import Changes, flatten, merge, override
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import choose, naming
from fewcap.settings.registry import (
    METHODS,
    PRETRAINED,
    find_captioner,
    find_method,
    is_pretrained,
    usual_region_count,
    whole_name,
)
from fewcap.settings.run_settings import AUTO, Settings, read_corpus, read_settings
from fewcap.sources.pretrained.presets import BRIDGED

PRESETS = dict.fromkeys(["debug", "cpu", "gpu", "paper"])
SENTENCE = 6  # words. Shorter captions are labels or titles, which may borrow English words
# Settings that only a word-level captioner has. Giving one chooses such a captioner, alone.
WORD_LEVEL = (
    *("words", "tokens", "min_word_count", "rare_formula_words", "full_report", "model."),
    *("decoding.beams", "decoding.length_penalty", "decoding.repeat_cost"),
)
# All that was learned from English text, or tuned on it, is off.
OTHER_LANGUAGES: Changes = {
    "tokens": "verbatim",
    "model": {"phrasing": 0.0},
    "decoding": {"usage_cost": 0.0, "synonym_cost": 0.0},
    "graphs": {"general_words": False},
}


@dataclass(frozen=True)
class Request:
    asked: Changes

    @classmethod
    def of(cls, config: Path | Changes | None = None, **flags: Any) -> "Request":
        """The flags that were given, over the config file. A mistake in either is an error here."""
        changes = read_settings(config) if isinstance(config, Path) else config or {}
        given = {name: value for name, value in flags.items() if value is not None}
        cls(given).resolve()
        with naming(config) if isinstance(config, Path) else nullcontext():
            (request := cls(merge(changes, given))).resolve()
        return request

    @property
    def chooses_captioner(self) -> bool:
        """Whether it names one, or has a setting that only a word-level one follows."""
        given = flatten(self.asked).items()
        return "captioner" in self.asked or any(key.startswith(WORD_LEVEL) and value != "" for key, value in given)

    def settings(self) -> Settings:
        """The defaults, changed in turn by the captioner, the method, the preset, the language and the user."""
        (settings := self.resolve()).check()
        return settings

    def for_collection(self, items: list[Item]) -> Settings:
        """`settings`, with the language that training will see, unless one was named.

        The usual pretrained model writes sentences well only in English, so it is not tried on another language's.
        """
        if (settings := self.settings()).language != AUTO:
            return settings
        texts = [text for item in settings.split(items).described for text in item.captions] + read_corpus(settings)
        settings = Request({**self.asked, "language": (language := detect_language(texts)).name}).settings()
        is_foreign = language == GENERIC and median([len(language.words(text)) for text in texts] or [0]) >= SENTENCE
        if is_foreign and not (settings.context or settings.instruction or "pool" in self.asked):
            return override(settings, {"pool": {"captioner": ""}})
        return settings

    def resolve(self) -> Settings:
        """`settings`, with no check that they go together."""
        asked = _with_whole_names(self.asked)
        preset, name = str(asked.get("preset", usual_preset())), str(asked.get("method", Settings.method))
        choose("preset", preset, PRESETS)
        method, entry = find_method(name), METHODS[name]
        usual = "aoanet" if preset == "paper" or asked.get("regions") else entry.usual_captioner
        free = usual == "guided" and preset != "debug" and not (self.chooses_captioner or entry.own_captioner)
        pooled = free and name == Settings.method
        if free and not pooled and (asked.get("context") or asked.get("instruction")):
            usual = PRETRAINED
        chosen = {"preset": preset, "captioner": asked.get("captioner", name if entry.own_captioner else usual)}
        captioner = find_captioner(str(chosen["captioner"]))
        layers = [chosen, captioner.defaults(), method.defaults()]
        layers += [BRIDGED] if is_pretrained(str(chosen["captioner"])) and flatten(asked).get("pretrained.grid") else []
        layers += [captioner.preset(preset), method.preset(preset)]
        layers += [] if pooled else [{"pool": {"captioner": ""}}]
        layers += [{"model": {"regions": usual_region_count(str(asked["regions"]))}}] if asked.get("regions") else []
        layers += [OTHER_LANGUAGES] if asked.get("language") == GENERIC.name else []
        layers += [{"rare_formula_words": False}] if "min_word_count" in asked else []
        return override(Settings(), *layers, asked)


def _with_whole_names(asked: Changes) -> dict[str, Any]:
    changed = dict(asked)
    if isinstance(name := asked.get("captioner"), str):
        changed["captioner"] = whole_name(name)
    if isinstance(pool := asked.get("pool"), Mapping):
        changed["pool"] = _with_whole_names(pool)
    return changed


def usual_preset() -> str:
    """A laptop's MPS does a CPU's work sooner, and is not given a large GPU's."""
    return "cpu" if best_device().type in ("cpu", "mps") else "gpu"
