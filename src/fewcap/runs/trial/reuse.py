"""`--after`: reusing an earlier run's validation, where a few edits cannot have changed what it found."""

from dataclasses import replace
from pathlib import Path

from fewcap.data.authorship.draft_files import read_drafts
from fewcap.runs.inputs import RunInputs
from fewcap.runs.stored import folder
from fewcap.runs.stored.draft_store import HELD_OUT_CAPTIONS
from fewcap.runs.trial.results import Validation
from fewcap.runs.trial.warm_start import keep_adapter
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log, some
from fewcap.runtime.storage import write_atomically
from fewcap.training import curves

MOST_GROWTH = 1.5  # of the described images, since the last validation
OLDEST_VERSION = 9  # of a run that holds all that its validation found
FILES = HELD_OUT_CAPTIONS, curves.FILE


def check_finished(earlier: Path) -> None:
    if not all((earlier / name).is_file() for name in (folder.RUN, folder.METRICS)):
        raise FewcapError(f"{earlier}: --after needs a finished run")


def reused_validation(run: RunInputs) -> Validation | None:
    """The earlier run's, with its files copied into this run's folder. None if a new one is needed."""
    if not (earlier := run.options.after):
        return None
    run.claim_folder()
    return processes.on_first(_reuse, earlier, run)


def _reuse(earlier: Path, run: RunInputs) -> Validation | None:
    old, split, described = folder.read_metrics(earlier), run.split, len(run.final.described)
    origin = old.get("after") or {"run": earlier.resolve().name, "described": old["final_described"]}
    if old["format_version"] < OLDEST_VERSION or not all((earlier / name).is_file() for name in FILES):
        reason = "it does not hold all of its validation"
    elif changed := folder.differences(folder.settings_of(earlier), run.settings):
        reason = f"its settings differ ({some(changed)})"
    elif described > MOST_GROWTH * origin["described"]:
        reason = f"it was validated with only {origin['described']} described images"
    elif read_drafts(earlier / HELD_OUT_CAPTIONS).keys() - {item.name for item in split.described + split.held_out}:
        reason = "images that it was scored on are no longer described"
    else:
        for name in FILES:
            write_atomically(run.out / name, (earlier / name).read_bytes())
        found = Validation.restore(old, run.settings.captioner)
        carried = keep_adapter(earlier, run.images, run.final, run.out) if found.weights else None
        counts = {**split.counts, "held_out": found.images["held_out"]}
        return replace(found, after=origin, images=counts, final_described=described, report=None, carried=carried)
    log.info("Nothing is taken from %s, since %s", earlier, reason)
    return None
