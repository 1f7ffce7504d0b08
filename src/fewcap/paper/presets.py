"""Settings that several of the paper's systems have in common."""

from typing import Any

from fewcap.methods.base import Method
from fewcap.runtime.config import Changes, merge

# For a system that learns at about half AoANet's pace, so that the limit on rounds does not cut its warm-up short.
LONG_WARM_UP: Changes = {"schedule": {"warm_up_rounds": 40}}


def published(width: int, layers: int, dropout: float, **schedule: Any) -> Changes:
    """A system's own sizes and rates, on top of the `paper` preset, whose sizes are AoANet's."""
    return {
        "model": {"width": width, "layers": layers, "dropout": dropout},
        "schedule": {"label_smoothing": 0.0, **schedule},
    }


def with_corpus(**schedule: Any) -> Changes:
    """The default settings of a method that uses a corpus, which is far larger than the described captions."""
    sizes = {"max_steps": 600, "passes": 1, "label_smoothing": 0.0, **schedule}
    return merge(Method.defaults(), {"min_word_count": 5, "schedule": sizes})


def without_pairs(**schedule: Any) -> Changes:
    """The settings that an unpaired method needs under every preset."""
    return {"views": 0, "refit": False, "schedule": schedule}
