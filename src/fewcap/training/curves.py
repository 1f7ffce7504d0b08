"""A run's curves, as JSON Lines and for TensorBoard or Weights & Biases."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import write_json_lines
from fewcap.training.evaluation import SCORE
from fewcap.training.history import Record

FILE = "curves.jsonl"
TRACKERS = ("tensorboard", "wandb")
HELD_OUT = f"held-out {SCORE}"


def points(history: Sequence[Record]) -> list[dict[str, Any]]:
    """Mean losses over a few steps at a time, and the held-out score where a round ends."""
    found, done = [], 0
    for record in history:
        place = {"stage": record["stage"], "round": record["round"]}
        for point in record["curve"]:
            losses = {f"loss/{name}": value for name, value in point.items() if name != "step"}
            found.append({"step": done + point["step"], **place, **losses})
        found[-1][HELD_OUT], done = record[SCORE], found[-1]["step"]
    return found


def check_tracker(name: str | None) -> None:
    if name not in (None, *TRACKERS):
        raise FewcapError(f"unknown tracker {name!r}; choose from {', '.join(TRACKERS)}")
    if name and not find_spec(name):
        raise FewcapError(f"tracking with {name} needs: pip install {name}")


class Curves:
    def __init__(self, folder: Path, tracker: Any = None) -> None:
        self._folder, self._tracker, self._sent = folder, tracker, 0

    def update(self, history: Sequence[Record]) -> None:
        found = points(history)
        write_json_lines(self._folder / FILE, found)
        for point in found[self._sent :] if self._tracker else ():
            values = {name: value for name, value in point.items() if name not in ("step", "stage", "round")}
            self._tracker.log(values, step=point["step"])
        self._sent = len(found)


@contextmanager
def open_curves(folder: Path, tracker_name: str | None) -> Iterator[Curves]:
    if not tracker_name:
        yield Curves(folder)
        return
    from accelerate import PartialState, tracking

    PartialState()  # accelerate's logging needs it
    try:
        if tracker_name == "tensorboard":
            tracker = tracking.TensorBoardTracker("tensorboard", folder)
        else:
            tracker = tracking.WandBTracker("fewcap", name=folder.resolve().name, dir=folder)
        tracker.start()
    except Exception as error:  # each service has errors of its own, as for a missing login
        raise FewcapError(f"cannot start {tracker_name}: {str(error).strip().splitlines()[0]}") from None
    try:
        yield Curves(folder, tracker)
    finally:
        tracker.finish()
