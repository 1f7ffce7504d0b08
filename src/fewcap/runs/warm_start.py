"""`--after`: going on from the earlier run's adapter, where the edits have only added described images.

An adapter cannot forget. So once a caption, a known field or an image that it learned from has changed or gone, a new
one is trained.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from fewcap.data.collection.splits import Split
from fewcap.data.images.decoding import content_digest
from fewcap.model import parts
from fewcap.runs import folder
from fewcap.runtime.config import Changes
from fewcap.runtime.storage import section, write_atomically

CARRIED = "carried"  # in the metrics: whether the earlier run's adapter was kept to go on from
RATE_SHARE = 0.1  # with more, the new images outweigh the old


@dataclass(frozen=True)
class Carried:
    adapter: dict[str, Tensor]
    made_for: list[Any]  # see `made_for`
    images: list[int]  # the described ones that are new to it

    @staticmethod
    def schedule(rate: float) -> Changes:
        """A new image comes once in a pass, and no old one comes again: repeats raise the validation loss."""
        return {"schedule": {"rate": RATE_SHARE * rate, "min_steps": 1}}

    def save(self, file: Path) -> None:
        write_atomically(file, save(self.adapter, {"fewcap": json.dumps([self.made_for, self.images])}))

    @classmethod
    def load(cls, file: Path) -> "Carried":
        with safe_open(file, "pt") as opened:
            return cls(load_file(file), *json.loads(opened.metadata()["fewcap"]))


def made_for(exported: dict[str, Any]) -> list[Any]:
    """The base and the kind of prompt, from what a pretrained captioner exports."""
    return [exported["base"]["fingerprint"], exported["requests"]["retrieved"]]


def carry(earlier: Path, images: Path, final: Split, file: Path) -> bool:
    """Keep its adapter in `file`, if that can go on."""
    model, weights = earlier / parts.DESCRIPTION, earlier / parts.CAPTIONER_WEIGHTS
    saved = json.loads(model.read_bytes()) if model.is_file() and weights.is_file() else {}
    if not saved.get(parts.POOL) or saved["sha256"][weights.name] != content_digest(weights):
        return False
    before, now = set(folder.described_in(earlier)), folder.described_digests(images, final)
    if not before <= set(now):
        return False
    new = [number for number, digest in enumerate(now) if digest not in before]
    Carried(section(load_file(weights), parts.POOL), made_for(saved[parts.POOL]), new).save(file)
    return True
