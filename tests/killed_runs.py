"""Run one command again and again, killing it for real in each STRIDE-th of its writes, until it finishes.

    python killed_runs.py LOG STRIDE ARGUMENT...

The disk changes only in writes, so a stride of 1 resumes from every state that a kill can leave. Attempts are forked,
which spares each the imports. LOG gets a line for each kill and each round of training.
"""

import os
import signal
import sys
from pathlib import Path

import torch
import transformers

from fewcap.cli.main import main
from fewcap.training.loop import Trainer
from fewcap.transport import sinkhorn

log, stride = Path(sys.argv.pop(1)), int(sys.argv.pop(1))
places = Path(sys.argv[sys.argv.index("--out") + 1]), Path(os.environ["FEWCAP_CACHE"])


def note(text):
    with log.open("a") as file:
        file.write(text)


def attempt(writes):
    """Finish so many writes, and die halfway through the next."""
    run_round, left = Trainer.run_round, iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            os.ftruncate(descriptor, max(0, os.fstat(descriptor).st_size - 7))
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = fsync
    Trainer.run_round = lambda *arguments: note("round\n") or run_round(*arguments)
    main()


def finished_work():
    files = [path for place in places for path in place.rglob("[!.]*") if path.is_file() and path.name != "rows.bin"]
    return {path: path.stat().st_size for path in files}


torch.set_num_threads(1)
assert transformers.SiglipVisionModel and transformers.AutoTokenizer and torch.optim.AdamW([torch.zeros(1)])
assert transformers.AutoModelForImageTextToText and transformers.Idefics3ForConditionalGeneration
assert transformers.AutoProcessor and transformers.Idefics3Processor and transformers.LlamaModel
sinkhorn(torch.ones(1, 1, 1), torch.ones(1, 1), torch.ones(1, 1))  # compiles it, once for all attempts
writes = 0
while True:
    before = finished_work()
    if not (child := os.fork()):
        attempt(writes)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(code)
    note("kill\n")
    writes = writes + stride if finished_work() == before else stride
