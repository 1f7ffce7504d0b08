"""`--teacher`: distilling a slow model into a quick one, which takes its drafts for the undescribed images' captions.

The teacher has seen the held-out images' captions, so its drafts stay out of the trial.
"""

from pathlib import Path

from fewcap.data.digests import content_of
from fewcap.data.splits import Split
from fewcap.errors import FewcapError
from fewcap.training.captions import CAPTIONS, read_drafts
from fewcap.training.run_folder import roll_in
from fewcap.training.settings import Settings

TEACHER = "teacher"  # in the metrics: its run, and the count of its drafts that were used


def lessons(teacher: Path, images: Path, split: Split, settings: Settings) -> dict[str, str]:
    """Its drafts of the undescribed images, by name. Another picture of the same name has none."""
    if settings.pool.captioner or settings.method not in ("wgm", "supervised"):
        raise FewcapError("--teacher trains one captioner, with no pool, and under the method wgm or supervised")
    drafts, seen = read_drafts(teacher / CAPTIONS), roll_in(teacher)
    names = (item.name for item in split.undescribed if item.name in seen and item.name in drafts)
    same = (name for name in names if seen[name]["content"][0] == content_of(images / name).digest)
    if not (found := {name: drafts[name].caption for name in same if drafts[name].caption}):
        raise FewcapError(f"{teacher}: --teacher needs a run that has captioned some of these undescribed images")
    return found


def tell(taught: dict[str, object]) -> str:
    """For the user."""
    return (
        f"The model also learned from {taught['drafts']} drafts of {taught['run']}. "
        "The held-out score is without them, since that run had seen those images' captions"
    )
