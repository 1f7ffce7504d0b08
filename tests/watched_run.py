"""`fewcap`, noting in NOTES/<rank>.jsonl what this process did.

    torchrun ... watched_run.py NOTES ROUNDS ARGUMENT...

The last process is killed as it begins a round after ROUNDS of them. Each process keeps its first gradients on
undescribed images in NOTES/<rank>.pt.
"""

import atexit
import json
import os
import signal
import sys
import weakref
import zlib
from pathlib import Path

import torch

from fewcap.cli.main import main
from fewcap.methods.wgm import Wgm
from fewcap.runtime import processes
from fewcap.sources.words.guided_network import GuidedNetwork
from fewcap.training.loop import Trainer
from fewcap.vision.backbone import Backbone

notes, rounds = Path(sys.argv.pop(1)) / os.environ.get("RANK", "0"), iter(range(int(sys.argv.pop(1))))
groups = weakref.WeakSet()


def note(kind, values):
    with notes.with_suffix(".jsonl").open("a") as file:
        file.writelines(json.dumps([kind, value]) + "\n" for value in values)


def before(owner, name, action):
    method = getattr(owner, name)
    setattr(owner, name, lambda *arguments: (action(*arguments), method(*arguments))[1])


def begin_round(trainer, state, stage, number):
    if next(rounds, None) is None and processes.rank == processes.count - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    note("round", [stage.name])


def find_gradients(trainer, student, stage, pairs, undescribed, find=Trainer.find_gradients):
    parts = find(trainer, student, stage, pairs, undescribed)
    if undescribed and not notes.with_suffix(".pt").exists():
        torch.save({name: weight.grad for name, weight in student.trainable().items()}, notes.with_suffix(".pt"))
    return parts


def watch_group(*_):
    if torch.distributed.is_initialized():
        groups.add(torch.distributed.group.WORLD)


def without_dropout(captioner, mode=True):
    """Each process draws its own dropout."""
    return torch.nn.Module.train(captioner, False)


GuidedNetwork.train, Trainer.find_gradients = without_dropout, find_gradients
before(Trainer, "run_round", begin_round)
before(Backbone, "embed_pixels", lambda _, pixels: note("read", [zlib.crc32(one.tobytes()) for one in pixels]))
before(Wgm, "best_of_n", lambda *arguments: note("judged", arguments[-1].rows))
before(Trainer, "run_round", watch_group)
before(torch.distributed, "destroy_process_group", lambda *_: note("groups", [len(groups)]))
atexit.register(lambda: note("groups", [len(groups)]))  # registered first, so it runs last
main()
