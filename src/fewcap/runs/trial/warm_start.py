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
from fewcap.model import parts
from fewcap.runs.stored import folder
from fewcap.runtime.config import Changes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import section, write_atomically

CARRIED = "carried.safetensors"
RATE_SHARE = 0.1  # with more, the new images outweigh the old


@dataclass(frozen=True)
class WarmStart:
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
    def load(cls, file: Path) -> "WarmStart":
        with safe_open(file, "pt") as opened:
            return cls(load_file(file), *json.loads(opened.metadata()["fewcap"]))


def made_for(exported: dict[str, Any]) -> list[Any]:
    """The base and the kind of prompt, from what a pretrained captioner exports."""
    return [exported["base"]["fingerprint"], exported["requests"]["retrieved"]]


def keep_adapter(earlier: Path, images: Path, final: Split, out: Path) -> bool:
    """Copy the earlier run's adapter into the run at `out`, if training can go on from it. Say whether it can."""
    before, now = set(folder.described_in(earlier)), folder.described_digests(images, final)
    try:
        saved, weights, _ = parts.read_files(earlier, str(earlier))
    except FewcapError:
        return False
    pretrained = next((one for one in saved["sources"] if one["name"] == "pretrained"), None)
    if not (pretrained and before <= set(now)):
        return False
    new = [number for number, digest in enumerate(now) if digest not in before]
    WarmStart(section(weights, "pretrained"), made_for(pretrained), new).save(folder.work_folder(out) / CARRIED)
    return True
