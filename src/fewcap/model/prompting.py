"""What a large model is shown of the described images: a few typical ones, and the captions of the nearest."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn import functional as F

from fewcap.runtime.batching import chunks
from fewcap.runtime.progress import counted, log
from fewcap.sources.endpoint.prompts import Question, Style
from fewcap.sources.large_model import LargeModel
from fewcap.vision.cache import Features
from fewcap.vision.suggestions import cover, similarity

EXAMPLES, SIMILAR = 12, 5  # described images in every prompt, and captions of the nearest ones
AT_ONCE = 1024  # images whose nearest captions are found together


class Prompter:
    def __init__(self, style: Style, vectors: Tensor, written: Sequence[int] = ()) -> None:
        """`style` has every example, and `vectors` [E, D] their pooled features. Only those `written` are shown."""
        self._captions, unit = [example.caption for example in style.examples], F.normalize(vectors, dim=1)
        self._directions, rows = F.normalize(unit - unit.mean(0), dim=1), list(written or range(len(unit)))
        if len(rows) > EXAMPLES:
            rows = [rows[n] for n in sorted(cover(similarity(unit[rows, None]), len(rows), EXAMPLES))]
        self._centre, self.style = unit.mean(0), replace(style, examples=[style.examples[n] for n in rows])

    @property
    def needs_features(self) -> bool:
        """Whether there are more captions than every request shows."""
        return len(self._captions) > len(self.style.examples)

    def questions(self, features: Features) -> list[Question]:
        if not self.needs_features:
            return [Question(one.source, one.context) for one in features.originals]
        nearest, count = list[list[int]](), min(SIMILAR, len(self._captions))
        for rows in chunks(range(len(features)), AT_ONCE):
            images = F.normalize(features.summaries(rows)[:, 0], dim=1) - self._centre
            nearest += (images @ self._directions.T).topk(count).indices.tolist()
        return [
            Question(one.source, one.context, [self._captions[n] for n in near])
            for one, near in zip(features.originals, nearest, strict=True)
        ]


def announce(large: LargeModel, images: int) -> None:
    if large.host and (count := min(images, images if large.remaining is None else large.remaining)):
        log.info("Sending up to %s to %s, for the model %s", counted(count, "request"), large.host, large.model)
