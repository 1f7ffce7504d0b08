"""The folder that a run writes: whose it is, and how far the run has come."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewcap.config import override
from fewcap.data.images import content_digest
from fewcap.data.splits import Split
from fewcap.errors import FewcapError
from fewcap.progress import some
from fewcap.storage import discard_partial, parse_versioned, write_json
from fewcap.training import curves
from fewcap.training.captions import CAPTIONS, HELD_OUT_CAPTIONS, REVIEW, TEST_CAPTIONS
from fewcap.training.settings import Settings
from fewcap.vision.backbone import Backbone, BackboneId, best_device
from fewcap.vision.cache import backbone_for
from fewcap.vision.precision import EXACT

FORMAT_VERSION = 8  # version 1 lacks some settings, and `resolve` knows each version's defaults

RUN, CHECKPOINT, METRICS = "run.json", "checkpoint.safetensors", "metrics.json"  # METRICS is written last
FALLBACK_CHECKPOINT, FINAL_CHECKPOINT = "fallback_checkpoint.safetensors", "final_checkpoint.safetensors"
TRIAL = "trial.json"  # the metrics, as far as the fit without the held-out images gives them
WORKING_FILES = [CHECKPOINT, FALLBACK_CHECKPOINT, FINAL_CHECKPOINT, TRIAL]  # deleted when the run has finished
REPORT = "report.html"
FILES = [*WORKING_FILES, CAPTIONS, HELD_OUT_CAPTIONS, TEST_CAPTIONS, REVIEW, curves.FILE, REPORT, METRICS]


def data_digest(images: Path, split: Split, corpus: Sequence[str] = ()) -> str:
    """Changes with any image, visible caption, sentence of the corpus or assignment to a split."""
    parts = [split.described, split.undescribed, split.held_out, split.test, split.unseen]
    listed = [[(item.name, content_digest(images / item.name), item.captions) for item in part] for part in parts]
    return hashlib.sha256(json.dumps([*listed, *corpus]).encode()).hexdigest()


@contextmanager
def claim(folder: Path, settings: Settings, data: str, outputs: list[str]) -> Iterator[None]:
    """Hold the folder for one run. It must be that run's already, or hold none of the files in `outputs`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise FewcapError(f"{folder}: another run is writing here") from None
    except OSError as error:
        raise FewcapError(f"{folder}: cannot make this folder ({error.strerror})") from None
    with lock:
        if not (folder / RUN).exists():
            if taken := [name for name in outputs if (folder / name).exists()]:
                raise FewcapError(f"{folder}: a run would replace {some(taken)}; choose another --out")
        else:
            earlier = _read(folder / RUN)
            changed = _differences(asdict(override(Settings(), earlier["settings"])), asdict(settings))
            if changed or earlier["data"] != data:
                what = f"settings ({some(changed)})" if changed else "images or captions"
                raise FewcapError(f"{folder}: holds a run with other {what}; choose another --out, or delete it")
        for name in [RUN, *outputs]:
            discard_partial(folder / name)
        yield


def record_run(folder: Path, settings: Settings, data: str, backbone: BackboneId) -> None:
    """Mark the folder as this run's. Until then, a mistake can be corrected and the same folder used."""
    if not (folder / RUN).exists():
        record = {"settings": asdict(settings), "data": data, "backbone": asdict(backbone)}
        write_json(folder / RUN, {"format_version": FORMAT_VERSION, **record})


def tidy(folder: Path) -> None:
    for name in WORKING_FILES:
        (folder / name).unlink(missing_ok=True)


def backbone_of(folder: Path, name: str, images: Sequence[Path]) -> Backbone:
    """The backbone of this name, as it was when the run in the folder began on these images."""
    if not (began := _read(folder / RUN).get("backbone", {}) if (folder / RUN).exists() else {}):
        return backbone_for(name, images)
    backbone = Backbone(name, began["revision"], best_device(), began.get("precision", EXACT))
    if began["fingerprint"] != backbone.id.fingerprint:
        raise FewcapError(f"{folder}: the backbone {name} has changed since this run began; choose another --out")
    return backbone


def version_of(folder: Path) -> int:
    """The format version of the run in the folder, or of a new one."""
    return int(_read(folder / RUN)["format_version"]) if (folder / RUN).is_file() else FORMAT_VERSION


def read_metrics(folder: Path, name: str = METRICS) -> dict[str, Any]:
    return _read(folder / name)


def _read(path: Path) -> dict[str, Any]:
    return parse_versioned(path.read_bytes(), path, FORMAT_VERSION)


def _differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    changed = []
    for name, value in first.items():
        if isinstance(value, dict):
            changed += [f"{name}.{inner}" for inner in _differences(value, second[name])]
        elif value != second[name]:
            changed.append(name)
    return changed
