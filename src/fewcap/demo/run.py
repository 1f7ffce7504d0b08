"""Draw the scenes, then train with and without the undescribed ones."""

from pathlib import Path
from typing import Any

from fewcap.api import train
from fewcap.demo.scenes import write_scenes
from fewcap.errors import FewcapError
from fewcap.progress import log
from fewcap.training.captions import TEST_CAPTIONS, read_drafts
from fewcap.training.run_folder import read_metrics

DESCRIBED, UNDESCRIBED, TEST = 40, 160, 60
# The guided captioner needs no undescribed image for scenes so simple. A second view, or a refit, would take minutes.
SETTINGS = {"captioner": "aoanet", "views": 1, "refit": False, "fallback": False}


def run_demo(out: Path, preset: str | None, backbone: str | None) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The metrics of the supervised run and of the wgm run, and some lines that show the captions."""
    images, captions = out / "scenes", out / "scenes.jsonl"
    if not captions.exists() and out.is_dir() and any(out.iterdir()):
        raise FewcapError(f"{out}: is not empty, and is not an earlier demo; choose another --out")
    log.info("Drawing %d synthetic scenes in %s", DESCRIBED + UNDESCRIBED + TEST, images)
    truth = write_scenes(images, captions, DESCRIBED, UNDESCRIBED, TEST)

    runs = {"supervised": out / "supervised", "wgm": out}
    for method, folder in runs.items():
        log.info("Training with --method %s", method)
        train(images, captions, folder, method=method, preset=preset, backbone=backbone, config=SETTINGS)
    written = list(read_drafts(out / TEST_CAPTIONS).items())[:5]
    examples = [f"{name}  drawn: {truth[name]:45} captioned: {draft.caption}" for name, draft in written]
    return read_metrics(runs["supervised"]), read_metrics(out), examples
