"""What a run's validation found. It is stored as trial.json while the run lasts, and begins metrics.json."""

from dataclasses import dataclass, field, fields
from typing import Any

from fewcap.model.migrations import weights_10_to_11
from fewcap.training import history
from fewcap.training.evaluation import SCORE


@dataclass(frozen=True)
class CrossValidation:
    used: bool  # whether the pretrained captioner joins the model
    images: int
    scores: dict[str, float]  # the CIDEr-D of the "pool", of the run's "own" captioner and of the "pretrained" one
    weights: dict[str, float]  # of the signals

    def __str__(self) -> str:
        found = (
            f"In cross-validation on {self.images} described images, CIDEr-D was {self.scores['pool']:.1f} "
            f"with the pretrained captioner and {self.scores['own']:.1f} without it."
        )
        return found if self.used else f"{found} So it is left out, which also makes the model far quicker."


@dataclass(frozen=True, kw_only=True)
class Validation:
    """docs/formats.md describes these as entries of metrics.json. Those that are None are left out there."""

    method: str
    images: dict[str, int]
    by_character: bool
    final_described: int
    warm_up: dict[str, float]
    undescribed_gain: dict[str, Any] | None
    fell_back: bool
    graph_weight: float
    history: list[history.Record]
    held_out: dict[str, float]
    held_out_quality: dict[str, float]
    names: str | None = None
    nearest: float | None = field(default=None, metadata={"optional": True})
    report: dict[str, Any] | None = field(default=None, metadata={"optional": True})
    pool: CrossValidation | None = field(default=None, metadata={"optional": True})
    plain: bool | None = field(
        default=None, metadata={"optional": True}
    )  # free captions, by the guided captioner alone
    after: dict[str, Any] | None = field(default=None, metadata={"optional": True})
    carried: bool | None = field(default=None, metadata={"optional": True})

    @property
    def weights(self) -> dict[str, float] | None:
        """Those of the signals, if the model has several captioners."""
        return self.pool.weights if self.pool and self.pool.used else None

    def record(self) -> dict[str, Any]:
        kept = (one.name for one in fields(self) if getattr(self, one.name) is not None or not one.metadata)
        saved = {name: getattr(self, name) for name in kept}
        if pool := self.pool:
            saved["pool"] = {"used": pool.used, "images": pool.images, SCORE: pool.scores, "weights": pool.weights}
            saved["notes"] = [str(pool)]
        return saved

    @classmethod
    def restore(cls, saved: dict[str, Any], captioner: str) -> "Validation":
        """`captioner` is the run's own."""
        values = {one.name: saved[one.name] for one in fields(cls) if one.name in saved}
        if pool := values.get("pool"):
            values["pool"] = CrossValidation(
                pool["used"], pool["images"], pool[SCORE], weights_10_to_11(pool["weights"], captioner)
            )
        return cls(**values)


def kept_rounds(rounds: list[history.Record], fell_back: bool) -> list[history.Record]:
    """The trial's rounds that a later fit repeats."""
    return history.warm_up(rounds) if fell_back else rounds
