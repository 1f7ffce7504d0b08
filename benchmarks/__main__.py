"""Time fewcap beside the usual libraries, and print a Markdown table. Exits with 1 if their results disagree."""

import argparse
import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from benchmarks.commands import commands, demo, large_run
from benchmarks.features import features
from benchmarks.materials import Materials
from benchmarks.pretrained import candidates, fine_tuning, folder, tower
from benchmarks.review import review
from benchmarks.scorers import reward, scores
from benchmarks.training_again import training_again
from benchmarks.transport import transport
from fewcap.runtime.progress import log
from fewcap.selection.config import USUAL_PARTNER
from fewcap.vision.backbone import DEFAULT_BACKBONE

QUICK = transport, scores, reward, features, review
SLOW = tower, candidates, folder, fine_tuning, commands, large_run, demo, training_again
STAGES = {stage.__name__: stage for stage in (*QUICK, *SLOW)}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    quick = [stage.__name__ for stage in QUICK]
    parser.add_argument("--only", nargs="+", choices=STAGES, default=quick, help="by default, the quick ones")
    parser.add_argument("--data", type=Path, help="holds flickr8k/ and coco_scores/; without it, scenes are drawn")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="a SigLIP model")
    parser.add_argument("--offline", action="store_true", help="build the backbone from its config, at random")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each stage's size")
    parser.add_argument("--preset", help="the preset of any run that is trained")
    parser.add_argument("--base", default=USUAL_PARTNER, help="the pretrained captioner")
    parser.add_argument("--run", type=Path, help="a finished default run, to save training one")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier fewcap, to time its commands too")
    asked = parser.parse_args(arguments)

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    log.setLevel(logging.ERROR)
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else torch.backends.cpu.get_cpu_capability()
    print(f"torch {torch.__version__} on {device}, threads: {torch.get_num_threads()}\n")
    print("| Stage | fewcap | The alternative | Result | Check |\n|---|---|---|---|---|")
    agreed = True
    with TemporaryDirectory() as work:
        backbone = None if asked.offline else asked.backbone
        materials = Materials(
            Path(work), asked.data, backbone, asked.scale, asked.preset, asked.base, asked.run, asked.release
        )
        for row in (row for name in asked.only for row in STAGES[name](materials)):
            finding = row.check.finding + ("" if row.check.passed else ", **FAILED**")
            print("|", " | ".join([row.stage, row.ours, row.peer, row.result, finding]), "|", flush=True)
            agreed &= row.check.passed
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
