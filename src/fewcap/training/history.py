"""Reading a run's history of rounds: which model was best, and which rounds led to it."""

from collections.abc import Sequence
from typing import Any

from fewcap.methods.schedule import WARM_UP
from fewcap.metrics.resampling import compare, intervals
from fewcap.metrics.tally import mean_of
from fewcap.training.evaluation import GRAPH_WEIGHT, PER_IMAGE, SCORE, clearly_better

Record = dict[str, Any]


def best_round(history: Sequence[Record]) -> Record:
    """The first round with the best score. If any round used undescribed images, only such rounds count."""
    rivals = [record for record in history if record["undescribed"]] or history
    return max(rivals, key=lambda record: record[SCORE])


def graph_weight(history: Sequence[Record]) -> float:
    return float(best_round(history)[GRAPH_WEIGHT])


def warm_up(history: Sequence[Record]) -> list[Record]:
    return [record for record in history if record["stage"] == WARM_UP]


def undescribed_lowered_score(history: Sequence[Record]) -> bool:
    """Whether the undescribed images clearly lowered the held-out score."""
    return clearly_better(best_round(warm_up(history))[PER_IMAGE], best_round(history)[PER_IMAGE])


def undescribed_gain(history: Sequence[Record]) -> dict[str, Any] | None:
    """The best held-out scores with training on the undescribed images and before it, and 95% intervals."""
    rounds = {"with": best_round(history), "without": best_round(warm_up(history))}
    if not rounds["with"]["undescribed"]:
        return None
    tallies = {name: mean_of(score / 100 for score in record[PER_IMAGE]) for name, record in rounds.items()}
    return {
        **{name: record[SCORE] for name, record in rounds.items()},
        **{f"{name}_interval": interval for name, interval in intervals(tallies).items()},
        "interval": compare({"": tallies["with"]}, {"": tallies["without"]})[""].interval,
    }


def path_to_best(history: Sequence[Record]) -> list[Record]:
    """The rounds that led to the best model. Rounds after a stage's best one had no effect on it."""
    path: list[Record] = []
    for stage in dict.fromkeys(record["stage"] for record in history):
        rounds = [record for record in history if record["stage"] == stage]
        if (best := best_round(path + rounds))["stage"] == stage:
            path += rounds[: best["round"]]
    return path
