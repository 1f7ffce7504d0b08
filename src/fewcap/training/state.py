"""Everything that changes during training, and the checkpoint file that holds it between rounds."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fewcap.captioners.base import Captioner, copy_of
from fewcap.errors import FewcapError
from fewcap.storage import parse_versioned, prefixed, section, write_atomically

FORMAT_VERSION = 1

# The student takes the gradient steps, and the moving average of its weights is scored. The teacher stays as the
# stage began: a captioner that goes on proposing its own targets drifts into ungrammatical lists of nodes.
CAPTIONERS = "student", "averaged", "best", "teacher"


class TrainingState:
    def __init__(self, captioner: Captioner, weight_decay: float) -> None:
        self.student, self._untrained = captioner, copy.deepcopy(captioner.state_dict())
        self.averaged, self.best, self.teacher = (copy_of(captioner).eval().requires_grad_(False) for _ in range(3))
        self.optimizer = torch.optim.AdamW(
            captioner.parameters(), betas=(0.9, 0.98), weight_decay=weight_decay, fused=True
        )
        self.history: list[dict[str, Any]] = []  # a record for each finished round

    def begin_stage(self, fresh: bool) -> None:
        """The best captioner becomes the teacher. The student starts as it is, or `fresh`, as if untrained."""
        self.teacher.load_state_dict(self.best.state_dict())
        for captioner in (self.student, self.averaged):
            captioner.load_state_dict(self._untrained if fresh else self.best.state_dict())
        self.optimizer.state.clear()

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        for averaged, current in zip(self.averaged.parameters(), self.student.parameters(), strict=True):
            averaged.lerp_(current, 1 - decay)

    def save(self, path: Path) -> None:
        tensors = {}
        for name in CAPTIONERS:
            tensors.update(prefixed(name, getattr(self, name).state_dict()))
        for name, parameter in self.student.named_parameters():
            tensors.update(prefixed(f"optimizer.{name}", self.optimizer.state.get(parameter, {})))
        described = json.dumps({"format_version": FORMAT_VERSION, "history": self.history})
        write_atomically(path, save(tensors, metadata={"fewcap": described}))

    def load(self, path: Path) -> None:
        device = self.student.device
        try:
            with safe_open(path, "pt") as file:
                described = parse_versioned((file.metadata() or {}).get("fewcap", ""), path, FORMAT_VERSION)
                tensors = {name: file.get_tensor(name).to(device, copy=True) for name in file.keys()}  # noqa: SIM118
        except SafetensorError:
            raise FewcapError(f"{path}: damaged; delete it to train from the start") from None
        for name in CAPTIONERS:
            getattr(self, name).load_state_dict(section(tensors, name))
        for name, parameter in self.student.named_parameters():
            self.optimizer.state[parameter] = section(tensors, f"optimizer.{name}")
        self.history = described["history"]
