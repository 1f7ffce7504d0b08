"""The folder that a run writes: whose it is, and how far the run has come."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewcap.data.authorship.draft_files import CAPTIONS
from fewcap.data.collection.deleted_images import Manifest, manifest_of
from fewcap.data.collection.reading import Item
from fewcap.data.collection.splits import Split
from fewcap.data.images.decoding import content_digest
from fewcap.model import migrations, parts
from fewcap.runs.stored.draft_store import HELD_OUT_CAPTIONS, REVIEW, TEST_CAPTIONS
from fewcap.runs.stored.pictures import PICTURES
from fewcap.runtime.config import flatten, validated
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import log, some
from fewcap.runtime.storage import discard_partial, parse_versioned, write_json
from fewcap.settings.registry import is_pretrained
from fewcap.settings.request import Request
from fewcap.settings.run_settings import AUTO, Settings
from fewcap.sources.pretrained.base import Base
from fewcap.training import curves
from fewcap.vision.backbone import Backbone, BackboneId
from fewcap.vision.cache import backbone_for

OLDEST_VERSION, FORMAT_VERSION = 8, 10

RUN, CHECKPOINT, METRICS = "run.json", "checkpoint.safetensors", "metrics.json"  # METRICS is written last
FALLBACK_CHECKPOINT, FINAL_CHECKPOINT = "fallback_checkpoint.safetensors", "final_checkpoint.safetensors"
TRIAL = "trial.json"  # the metrics, as far as the fit without the held-out images gives them
WORKING_FILES = [CHECKPOINT, FALLBACK_CHECKPOINT, FINAL_CHECKPOINT, TRIAL]  # deleted when the run has finished
REPORT, WORK = "report.html", "pool-work"  # the second is a folder, for the pretrained captioner's checkpoints
FILES = [
    *parts.FILES,
    *WORKING_FILES,
    WORK,
    CAPTIONS,
    HELD_OUT_CAPTIONS,
    TEST_CAPTIONS,
    REVIEW,
    PICTURES,
    curves.FILE,
    REPORT,
    METRICS,
]


def data_digest(images: Path, split: Split, corpus: Sequence[str] = ()) -> str:
    """Changes with any image, visible caption, context field, sentence of the corpus or assignment to a split."""
    parts = [split.described, split.undescribed, split.held_out, split.test, split.unseen]
    listed = [[(item.name, content_digest(images / item.name), item.captions) for item in part] for part in parts]
    context = [(item.name, item.context) for part in parts for item in part if item.context]
    return hashlib.sha256(json.dumps([*listed, *corpus, *context]).encode()).hexdigest()


def described_digests(images: Path, split: Split) -> list[str]:
    """For each described image, one that changes with its bytes, its captions or its known fields."""
    each = ([content_digest(images / item.name), item.captions, item.context] for item in split.described)
    return [hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()[:16] for known in each]


def described_in(folder: Path) -> list[str]:
    """The `described_digests` of all that the model in the folder learned from."""
    return list(_read(folder / RUN).get("described", [""]))


def manifest_in(folder: Path) -> Manifest:
    """The undescribed images that the run in the folder began with."""
    return dict(_read(folder / RUN).get("undescribed", {})) if (folder / RUN).is_file() else {}


@contextmanager
def claim(folder: Path, settings: Settings, data: str) -> Iterator[None]:
    """Hold the folder for one run. It must be that run's already, or hold none of a run's files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise FewcapError(f"{folder}: another run is writing here") from None
    except OSError as error:
        raise FewcapError(f"{folder}: cannot make this folder ({error.strerror})") from None
    with lock:
        if not (folder / RUN).exists():
            if taken := [name for name in FILES if (folder / name).exists()]:
                raise FewcapError(f"{folder}: a run would replace {some(taken)}; choose another --out")
        else:
            if (changed := differences(settings_of(folder), settings)) or _read(folder / RUN)["data"] != data:
                raise _taken(folder, changed)
            _restart_if_older(folder)
        for name in [RUN, *FILES]:
            discard_partial(folder / name)
        yield


def settings_for(folder: Path, request: Request, items: list[Item]) -> Settings:
    """Those of the run in the folder, which must agree with all that is asked; or else a new run's."""
    if not (stored := settings_of(folder)):
        return request.for_collection(items)
    given = {name: value for name, value in request.asked.items() if (name, value) != ("language", AUTO)}
    asked = flatten(given).keys() - (set() if stored.preset else {"preset"})  # version 8 did not record its preset
    now = Request({"language": stored.language, **given}).resolve()
    changed = differences(stored, now if stored.preset else migrations.as_run_8(now, asked))
    if (folder / METRICS).exists():  # with nothing left to resume, a flag that is left out asks for another model
        asked |= set(_record(folder)["asked"])
    if refused := [name for name in changed if name in asked]:
        raise _taken(folder, refused)
    if changed:
        log.warning("The run in %s keeps the settings that it began with (%s)", folder, some(changed))
    return stored


def settings_of(folder: Path) -> Settings | None:
    """Those that the run in the folder began with, if there is one."""
    if not (folder / RUN).is_file():
        return None
    saved = _record(folder)["settings"]
    with naming(folder / RUN):
        return validated(Settings, saved)


def differences(first: Settings | None, second: Settings) -> list[str]:
    others = flatten(asdict(first)) if first else {}
    return [name for name, value in flatten(asdict(second)).items() if value != others.get(name)]


def record_run(
    folder: Path,
    settings: Settings,
    asked: Sequence[str],
    data: str,
    backbone: BackboneId,
    collection: tuple[Path, Split],
) -> None:
    """Mark the folder as this run's. Until then, a mistake can be corrected and the same folder used."""
    if not (folder / RUN).exists():
        record = {"settings": asdict(settings), "asked": asked, "data": data, "backbone": asdict(backbone)}
        images = {"described": described_digests(*collection), "undescribed": manifest_of(*collection)}
        write_json(folder / RUN, {"format_version": FORMAT_VERSION, **record, **images})


def tidy(folder: Path) -> None:
    for name in WORKING_FILES:
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / WORK, ignore_errors=True)


def work_folder(folder: Path) -> Path:
    (work := folder / WORK).mkdir(exist_ok=True)
    return work


def hold_base(folder: Path, settings: Settings) -> None:
    """A run that resumes must find the base that its checkpoints' adapters were trained on."""
    if not is_pretrained(name := settings.pool.captioner or settings.captioner):
        return
    base, file = Base(name).id, work_folder(folder) / "base.json"
    if not file.exists():
        write_json(file, asdict(base))
    elif json.loads(file.read_bytes())["fingerprint"] != base.fingerprint:
        raise FewcapError(f"{folder}: {base.name} has changed since this run began; choose another --out")


def _restart_if_older(folder: Path) -> None:
    """An earlier release's run that has no model yet does its fits again, from the cached features."""
    if (saved := _record(folder))["format_version"] < FORMAT_VERSION and not (folder / parts.DESCRIPTION).exists():
        log.info("An earlier fewcap began this run, so its training starts again")
        tidy(folder)
        write_json(folder / RUN, saved | {"format_version": FORMAT_VERSION})


def backbone_of(folder: Path, name: str, images: Sequence[Path], bands: str = "") -> Backbone:
    """The backbone of this name, as it was when the run in the folder began on these images."""
    if not (folder / RUN).exists():
        return backbone_for(name, images, bands)
    began = BackboneId(**_read(folder / RUN)["backbone"])
    backbone = Backbone(name, began.revision, best_device(), began.precision, bands=bands)
    if not backbone.is_still(began):
        raise FewcapError(f"{folder}: the backbone {name} has changed since this run began; choose another --out")
    return backbone


def read_metrics(folder: Path, name: str = METRICS) -> dict[str, Any]:
    return _read(folder / name)


def _read(path: Path) -> dict[str, Any]:
    return parse_versioned(path.read_bytes(), path, FORMAT_VERSION, OLDEST_VERSION)


def _record(folder: Path) -> dict[str, Any]:
    saved = _read(folder / RUN)
    return migrations.current_run(saved)


def _taken(folder: Path, changed: Sequence[str]) -> FewcapError:
    what = f"settings ({some(changed)})" if changed else "images or captions"
    return FewcapError(f"{folder}: holds a run with other {what}; choose another --out, or delete it")
