"""Everything that changes during training, and the checkpoint file that holds it between rounds."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import parse_versioned, prefixed, section, write_atomically
from fewcap.selection.writer import Writer

FORMAT_VERSION = 1

# The student takes the gradient steps, and the moving average of its weights is scored. The teacher is frozen for a
# stage, because a captioner that keeps proposing its own pseudo-labels drifts into ungrammatical lists of nouns.
WRITERS = "student", "averaged", "best", "teacher"


class TrainingState:
    def __init__(self, writer: Writer, weight_decay: float) -> None:
        self.student, self._untrained = writer, copy.deepcopy(writer.weights())
        self.averaged, self.best, self.teacher = (writer.frozen_copy() for _ in range(3))
        self.trainable = writer.captioner.trainable()
        self.optimizer = torch.optim.AdamW(
            self.trainable.values(), betas=(0.9, 0.98), weight_decay=weight_decay, fused=True
        )
        self.history: list[dict[str, Any]] = []  # a record for each finished round

    def begin_stage(self, fresh: bool) -> None:
        """Make the best captioner the teacher. The student starts from it or, if `fresh`, from untrained weights."""
        self.teacher.load_weights(self.best.weights())
        for writer in (self.student, self.averaged):
            writer.load_weights(self._untrained if fresh else self.best.weights())
        self.optimizer.state.clear()

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        for name, averaged in self.averaged.captioner.network.named_parameters():
            if name in self.trainable:
                averaged.lerp_(self.trainable[name], 1 - decay)

    def save(self, path: Path) -> None:
        tensors = {}
        for name in WRITERS:
            tensors.update(prefixed(name, getattr(self, name).weights()))
        for name, parameter in self.trainable.items():
            tensors.update(prefixed(f"optimizer.{name}", self.optimizer.state.get(parameter, {})))
        described = json.dumps({"format_version": FORMAT_VERSION, "history": self.history})
        write_atomically(path, save(tensors, metadata={"fewcap": described}))

    def load(self, path: Path) -> None:
        device = next(iter(self.trainable.values())).device
        try:
            with safe_open(path, "pt") as file:
                described = parse_versioned((file.metadata() or {}).get("fewcap", ""), path, FORMAT_VERSION)
                tensors = {name: file.get_tensor(name).to(device, copy=True) for name in file.keys()}  # noqa: SIM118
            for name in WRITERS:
                getattr(self, name).load_weights(section(tensors, name))
        except (SafetensorError, KeyError, RuntimeError):
            raise FewcapError(f"{path}: damaged, or another run's; delete it to train from the start") from None
        for name, parameter in self.trainable.items():
            self.optimizer.state[parameter] = section(tensors, f"optimizer.{name}")
        self.history = described["history"]
