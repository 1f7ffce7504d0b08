"""`--after`: taking an earlier run's trial and cross-validation for this one's, where a few edits cannot upset it."""

from pathlib import Path
from typing import Any

from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.collection.splits import Split
from fewcap.runs import folder
from fewcap.runs.distillation import TEACHER
from fewcap.runs.draft_store import HELD_OUT_CAPTIONS
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log, some
from fewcap.runtime.storage import write_atomically
from fewcap.settings.run_settings import Settings
from fewcap.training import curves

MOST_GROWTH = 1.5  # of the described images, since the last trial
AFTER = "after"  # in the metrics: the run whose trial it was, and its count of described images


def check_finished(earlier: Path) -> None:
    if not all((earlier / name).is_file() for name in (folder.RUN, folder.METRICS)):
        raise FewcapError(f"{earlier}: --after needs a finished run")


def inherited(earlier: Path, out: Path, settings: Settings, split: Split, final: Split) -> dict[str, Any] | None:
    """The trial's metrics, with its files copied into `out`. None, if a new trial is needed."""
    old = folder.read_metrics(earlier)
    source = old.get(AFTER) or {"run": earlier.resolve().name, "described": old["final_described"]}
    files = [HELD_OUT_CAPTIONS, curves.FILE]
    if old["format_version"] < folder.FORMAT_VERSION or not all((earlier / name).is_file() for name in files):
        reason = "it does not hold all of its trial"
    elif changed := folder.differences(folder.settings_of(earlier), settings):
        reason = f"its settings differ ({some(changed)})"
    elif len(final.described) > MOST_GROWTH * source["described"]:
        reason = f"its trial had only {source['described']} described images"
    elif read_drafts(earlier / HELD_OUT_CAPTIONS).keys() - {item.name for item in split.described + split.held_out}:
        reason = "images that it was scored on are no longer described"
    else:
        for name in files:
            write_atomically(out / name, (earlier / name).read_bytes())
        kept = {key: value for key, value in old.items() if not key.startswith(("test", "report", TEACHER))}
        counts = {**split.counts, "held_out": old["images"]["held_out"]}
        return kept | {AFTER: source, "images": counts, "final_described": len(final.described)}
    log.info("Nothing is taken from %s, since %s", earlier, reason)
    return None
