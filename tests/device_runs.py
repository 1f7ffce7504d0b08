"""Runs on the stand-in device, each stopped after its first round and then resumed.

    python device_runs.py RUNS

RUNS is a JSON list of `quick_train`'s arguments. Each run's folder gains waits.json, which lists how often each
training step of each stage waited for the device, and how often each search did beyond once for each word.
"""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import stand_in_device as device

from fewcap.runtime import devices

devices.best_device = lambda: device.DEVICE  # before the other modules import it

from conftest import quick_train  # noqa: E402

from fewcap.sources.pretrained.captioner import PretrainedCaptioner  # noqa: E402
from fewcap.sources.words import decoding  # noqa: E402
from fewcap.training import state  # noqa: E402
from fewcap.training.loop import Trainer  # noqa: E402

counts = defaultdict(list)


class StoppedError(Exception):
    pass


def save_and_stop(training, path, save=state.TrainingState.save):
    save(training, path)
    raise StoppedError


def find_gradients(trainer, student, stage, *batches, find=Trainer.find_gradients):
    assert {weight.device for weight in student.trainable().values()} == {device.DEVICE}
    device.waits.clear()
    parts = find(trainer, student, stage, *batches)
    counts["fine-tuning" if isinstance(student, PretrainedCaptioner) else stage.name].append(len(device.waits))
    return parts


def watched(search):
    def call(*arguments, **options):
        device.waits.clear()
        with patch.object(decoding, "policy", wraps=decoding.policy) as words:
            found = search(*arguments, **options)
        counts["search"].append(len(device.waits) - words.call_count)
        return found

    return call


Trainer.find_gradients, decoding.beam_search, decoding.sample = (
    find_gradients,
    watched(decoding.beam_search),
    watched(decoding.sample),
)
for run in json.loads(sys.argv[1]):
    counts.clear()
    with patch.object(state.TrainingState, "save", save_and_stop), suppress(StoppedError):
        quick_train(**run)
    quick_train(**run)
    Path(run["out"], "waits.json").write_text(json.dumps(counts))
