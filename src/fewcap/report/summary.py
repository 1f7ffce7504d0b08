"""The results of a finished run, as plain data for its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import Problem


@dataclass(frozen=True)
class RunSummary:
    out: Path
    images: Path
    metrics: Mapping[str, Any]
    curves: Sequence[Mapping[str, Any]]
    held_out: Mapping[str, Draft]
    references: Mapping[str, Sequence[str]]
    drafts: Mapping[str, Draft]  # of the undescribed images
    omitted: Mapping[str, int]  # for each known field that captions usually state, the drafts that lack it
    bands: str
    problems: Sequence[Problem]
    notices: Sequence[str]  # warnings about settings that may have spoilt the captions
