"""Draw the scenes, then train a supervised baseline and the default model on them."""

from pathlib import Path
from typing import Any

from fewcap.api import train
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.demo.scenes import write_scenes
from fewcap.runs.stored.draft_store import TEST_CAPTIONS
from fewcap.runs.stored.folder import read_metrics
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log

DESCRIBED, UNDESCRIBED, TEST = 20, 40, 30  # few, since the pretrained captioner is slow to read each image


def run_demo(out: Path, preset: str | None, backbone: str | None) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Return the baseline's metrics, the default model's metrics, and a few lines of example captions."""
    images, captions = out / "scenes", out / "scenes.jsonl"
    if not captions.exists() and out.is_dir() and any(out.iterdir()):
        raise FewcapError(f"{out}: is not empty, and is not an earlier demo; choose another --out")
    log.info("Drawing %d synthetic scenes in %s", DESCRIBED + UNDESCRIBED + TEST, images)
    truth = write_scenes(images, captions, DESCRIBED, UNDESCRIBED, TEST)

    log.info("Training a plain captioner on the described scenes")
    plain = {"captioner": "aoanet", "views": 0}
    train(images, captions, out / "supervised", method="supervised", preset=preset, backbone=backbone, config=plain)
    log.info("Training as `fewcap train` does")
    train(images, captions, out, preset=preset, backbone=backbone)
    written = list(read_drafts(out / TEST_CAPTIONS).items())[:5]
    examples = [f"{name}  drawn: {truth[name]:45} captioned: {draft.caption}" for name, draft in written]
    return read_metrics(out / "supervised"), read_metrics(out), examples
