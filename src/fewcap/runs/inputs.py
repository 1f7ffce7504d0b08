"""What every step of a run works from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fewcap.data.checks.problems import Problem
from fewcap.data.collection.items import Item
from fewcap.data.collection.source import Source
from fewcap.data.collection.splits import Split
from fewcap.report.summary import RunSummary
from fewcap.runs.job import read_features
from fewcap.runs.messages.estimate import Estimate, costs
from fewcap.runs.messages.workload import Workload, workload
from fewcap.runs.stored import folder
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log, whole_job
from fewcap.selection.signals.fluency import LanguageModelId
from fewcap.settings.registry import open_regions
from fewcap.settings.run_settings import Settings
from fewcap.sources.large_model import LargeModel
from fewcap.vision.cache import FeatureCache, Features


@dataclass(frozen=True)
class RunOptions:
    """Options for logging and reporting. Only the last three can change the model."""

    source: Source | None = None
    problems: Sequence[Problem] = ()
    tracker: str | None = None
    asked: Sequence[str] = ()  # the names of the settings that the user gave
    report: Callable[[RunSummary], str] | None = None  # gives report.html
    after: Path | None = None  # a run whose validation may be reused
    teacher: Path | None = None  # a run whose drafts the final fit learns from too
    large_model: LargeModel | None = None


@dataclass(frozen=True)
class RunInputs:
    images: Path
    split: Split  # with some described images held out
    settings: Settings
    out: Path
    data: str  # a digest of the images and captions
    options: RunOptions
    taught: Mapping[str, str]  # the teacher's drafts, by image
    uncaptioned: list[Item] | None = None  # the images to caption, where answers stand in for captions in the split

    @cached_property
    def to_caption(self) -> list[Item]:
        items = self.split.undescribed + self.split.unseen if self.uncaptioned is None else self.uncaptioned
        return sorted((item for item in items if (self.images / item.name).exists()), key=lambda item: item.name)

    @cached_property
    def final(self) -> Split:
        """What the saved model learns from, apart from any teacher's drafts."""
        return self.split.with_held_out_described() if self.settings.refit else self.split

    @property
    def refits(self) -> bool:
        """Whether the saved model learns from more than the one that is validated."""
        return bool(self.taught or self.settings.large_model) or len(self.final.described) > len(self.split.described)

    @cached_property
    def cache(self) -> FeatureCache:
        settings, seen = self.settings, [self.images / i.name for i in self.split.described or self.split.undescribed]
        backbone = folder.backbone_of(self.out, settings.backbone, seen, settings.bands)
        return FeatureCache(backbone, source=open_regions(settings.regions, settings.model.regions))

    @cached_property
    def workload(self) -> Workload:
        """What was left to read when this was first asked."""
        return workload(self.images, self.final, self.settings, self.cache)

    @cached_property
    def estimate(self) -> Estimate:
        final, held_out = self.final, len(self.split.held_out)
        return Estimate(
            costs(final, held_out, len(self.taught), self.refits, self.settings, self.workload, self.cache.backbone)
        )

    @cached_property
    def language_model(self) -> LanguageModelId | None:
        """A run can do without it, as one on a machine with no network must."""
        try:
            return processes.on_first(LanguageModelId.find, self.settings.decoding.language_model)
        except FewcapError as error:
            if "decoding.language_model" in self.options.asked:
                raise
            log.warning("%s. So the drafts' grammar is not checked", error)
            return None

    def features(self, items: list[Item]) -> Features:
        return read_features(self.images, items, self.cache)

    def claim_folder(self) -> None:
        """Write down what the run began with. Until then, a mistake can be corrected and the same folder used."""
        began = self.settings, self.options.asked, self.data, self.cache.backbone.id, (self.images, self.final)
        processes.on_first(folder.record_run, self.out, *began)
        processes.on_first(folder.hold_base, self.out, self.settings)

    def announce(self, part: str, is_reused: bool = False) -> None:
        """Say which part of the run begins. `is_reused` is whether its validation is an earlier run's."""
        also = " and the teacher's drafts" if self.taught else ""
        every = {
            "trial": ("reading the images, and training a trial model", not is_reused),
            "pool": (
                "teaching the pretrained model your style, and testing it",
                self.settings.pool.captioner and not is_reused,
            ),
            "final": (
                f"training again, on all {len(self.final.described)} described images{also}",
                self.refits or is_reused,
            ),
            "captions": ("writing the captions", self.settings.write_captions),
            "test": ("captioning the test images", self.split.test),
        }
        names = [name for name, (_, wanted) in every.items() if wanted]
        self.estimate.parts = {name: cost for name, cost in self.estimate.parts.items() if name in names}
        self.estimate.begin(part)
        whole_job.set(self.estimate.text)
        log.info("Part %d of %d: %s (%s)", names.index(part) + 1, len(names), every[part][0], self.estimate.text())
