"""All the settings of a run."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.collection.reading import Item, has_words
from fewcap.data.collection.splits import Split, TooFewDescribed, make_split
from fewcap.data.formats.text import load_json, read_text
from fewcap.data.images.bands import band_numbers
from fewcap.graphs.distance import GraphConfig
from fewcap.languages.table import LANGUAGES
from fewcap.methods.schedule import Schedule
from fewcap.methods.wgm_config import WgmConfig
from fewcap.runtime.config import Config, Count, Natural, Switch
from fewcap.runtime.errors import FewcapError, choose, naming
from fewcap.selection.checks.checker import Policy
from fewcap.selection.checks.rules import Rules
from fewcap.selection.config import DecodingConfig, PoolConfig
from fewcap.settings.registry import METHODS, find_captioner, is_pretrained
from fewcap.sources.config import CaptionerConfig, PretrainedConfig, Recipe, Tokens
from fewcap.vision.backbone import DEFAULT_BACKBONE

AUTO = "auto"

CountOrShare = Annotated[int | float | None, PlainValidator(lambda value: value)]  # which `Settings` checks


@dataclass(frozen=True, kw_only=True)
class Settings(Config):
    """The defaults here and in each section are those of `fewcap train` on English captions.

    Only the help with grammar is left to the presets, since a stored run that does not name it ran without it.
    """

    preset: str = "cpu"
    method: str = "wgm"
    captioner: str = "guided"
    backbone: str = DEFAULT_BACKBONE
    language: str = AUTO
    seed: Annotated[Natural, Field(lt=2**32)] = 0
    described: CountOrShare = None
    undescribed: CountOrShare = None  # for an experiment: how many of them to train on
    captions_per_image: Count | None = None  # for an experiment: the rest are hidden
    validation: Literal["split", "described"] = "split"
    refit: Switch = True  # whether the final model learns from the held-out described images too
    fallback: Switch = True  # whether training on undescribed images is undone where it clearly did harm
    write_captions: Switch = True  # of the undescribed images; a study wants only the scores
    words: str = ""  # the user's own, which the captioner may say though no caption does
    context: tuple[str, ...] = ()  # the columns of what the user's records already say
    bands: str = ""  # those of a raster that are shown, as "4,3,2"
    instruction: str = ""  # a house style, for the prompt of a pretrained captioner or a large model
    large_model: str = (
        ""  # the name of the one that is asked, which --endpoint-model or --drafts sets. Never an address
    )
    names: Policy = "supported"  # whether a draft may state a name that nothing supports
    forbid: tuple[str, ...] = ()  # words and phrases that no draft may have
    max_characters: Natural = 0  # of a draft, with its prefix and suffix; 0 for no limit
    max_words: Natural = 0
    prefix: str = ""
    suffix: str = ""
    corpus: str = ""  # a file of sentences, for the methods that learn from text with no image
    regions: str = ""  # a detector, or bottom-up features, in place of the backbone's grid
    full_report: Switch = False  # for a study: score the XE and RL models apart, and caption some views
    views: Natural = 0  # the paper's K
    strong_views: Switch = False  # of the undescribed images
    tokens: Tokens = "verbatim"
    min_word_count: Natural = 2
    rare_formula_words: Switch = True  # whether rarer words are kept all the same, where retrieval is trusted
    model: CaptionerConfig = field(default_factory=CaptionerConfig)
    pretrained: PretrainedConfig = field(default_factory=PretrainedConfig)
    decoding: DecodingConfig = field(default_factory=DecodingConfig)
    pool: PoolConfig = field(default_factory=PoolConfig)
    schedule: Schedule = field(default_factory=Schedule)
    graphs: GraphConfig = field(default_factory=GraphConfig)
    wgm: WgmConfig = field(default_factory=WgmConfig)

    def __post_init__(self) -> None:
        choose("method", self.method, METHODS)
        choose("language", self.language, {AUTO: None, **LANGUAGES})
        find_captioner(self.captioner)
        band_numbers(self.bands)
        _ = self.rules  # which checks that they leave room for a caption
        for name, value in {"described": self.described, "undescribed": self.undescribed}.items():
            sound = (type(value) is int and value >= 0) or (type(value) is float and 0 <= value <= 1)
            if value is not None and not (sound and (value or name == "undescribed")):
                raise FewcapError(f"{name} must be a count of images, or a share above 0 and up to 1, not {value!r}")

    def check(self) -> None:
        """That the settings go together."""
        method = METHODS[self.method]
        if method.own_captioner and self.captioner != self.method:
            raise FewcapError(f"the method {self.method} has its own captioner, so it cannot take {self.captioner}")
        if self.captioner != self.method and self.captioner in METHODS and METHODS[self.captioner].own_captioner:
            raise FewcapError(f"{self.captioner} is a method with its own captioner; give it as --method")
        if method.uses_corpus and not self.corpus:
            raise FewcapError(f"the method {self.method} needs --corpus, a file with a sentence on each line")
        if self.corpus and not method.uses_corpus:
            users = ", ".join(name for name, entry in METHODS.items() if entry.uses_corpus)
            raise FewcapError(f"the method {self.method} reads no corpus; these do: {users}")
        if self.regions and not find_captioner(self.captioner).reads_regions:
            raise FewcapError(f"the captioner {self.captioner} reads no regions; name another, such as aoanet")
        if bool(self.regions) != bool(self.model.regions):
            raise FewcapError("model.regions counts those that --regions finds, so give both or neither")
        if self.pool.captioner and not is_pretrained(self.pool.captioner):
            raise FewcapError(f"pool.captioner must be vlm, a name on the Hub or a folder, not {self.pool.captioner!r}")
        if self.pool.captioner and (is_pretrained(self.captioner) or not method.paired):
            raise FewcapError(f"pool.captioner cannot join {self.captioner}; it joins a word-level captioner of pairs")
        if is_pretrained(self.captioner) and (self.schedule.rl_rounds or method.is_comparison):
            raise FewcapError("a pretrained captioner trains neither by RL nor by the paper's other methods")
        if self.pretrained.grid and not is_pretrained(self.captioner):
            raise FewcapError(f"pretrained.grid is for a pretrained captioner alone, not for {self.captioner}")
        is_prompted = self.pool.captioner or is_pretrained(self.captioner) or self.large_model
        if self.instruction and not (is_prompted or self.preset == "debug"):
            raise FewcapError(f"only a pretrained captioner reads --instruction, and this run's is {self.captioner}")
        if self.large_model and self.method not in ("wgm", "supervised"):
            raise FewcapError("a large model's answers are learned from only under the method wgm or supervised")
        if self.context and not method.paired:
            raise FewcapError(f"the method {self.method} sees no pairs, so it cannot learn to use --context-column")
        if not method.paired and (self.decoding.candidates > 1 or self.decoding.precedent):
            raise FewcapError(f"the method {self.method} sees no pairs, so it can neither rerank nor retrieve captions")

    def split(self, items: list[Item]) -> Split:
        try:
            split = make_split(items, self.described, self.validation == "split", self.seed)
        except TooFewDescribed:
            if not self.large_model:
                raise
            # Its answers will stand in for captions, so nothing is held out yet.
            return Split(
                [i for i in items if i.captions], [i.undescribed() for i in items if not i.captions], [], [], []
            )
        split = split.thinned(self.captions_per_image, self.undescribed, self.seed)
        return split if METHODS[self.method].paired else split.unpaired()

    @property
    def rules(self) -> Rules:
        return Rules(self.max_characters, self.max_words, self.prefix, self.suffix)

    @property
    def recipe(self) -> Recipe:
        """The language must be known by now."""
        return Recipe(
            captioner=self.captioner,
            model=self.model,
            pretrained=self.pretrained,
            instruction=self.instruction,
            context=self.context,
            search=self.decoding,
            language=LANGUAGES[self.language],
            tokens=self.tokens,
            min_word_count=self.min_word_count,
            words=self.words,
            side_steps=self.schedule.side_steps,
        )


def read_corpus(settings: Settings) -> list[str]:
    if not settings.corpus:
        return []
    path = Path(settings.corpus)
    lines = [line.strip() for line in read_text(path).splitlines()]
    for number, line in enumerate(lines, start=1):
        check_limit(len(line), MAX_CAPTION_CHARACTERS, "characters", f"{path}, line {number},")
    if not (sentences := [line for line in lines if has_words(line)]):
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
