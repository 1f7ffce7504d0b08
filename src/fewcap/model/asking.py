"""Asking a large model about new images, with what a saved model knows of the user's style."""

import math
from collections.abc import Sequence
from pathlib import Path

from fewcap.data.authorship.drafts import Draft
from fewcap.graphs.nodes import EmbedTexts
from fewcap.model.parts import ModelParts
from fewcap.runtime.progress import counted, log
from fewcap.sources.endpoint.prompts import Example, Question, Style
from fewcap.sources.endpoint.replies import NOT_ASKED
from fewcap.sources.images import ImageBatch
from fewcap.sources.large_model import EXAMPLES, SIMILAR, LargeModel, tell_names
from fewcap.vision.cache import Features


class Asker:
    def __init__(self, large: LargeModel, parts: ModelParts, folder: Path | None) -> None:
        """`folder` has the described images. Without them, the prompt's examples are captions alone."""
        self.large, self._parts, self._expected = large, parts, 0
        self._captions = (
            [group[0] for group in parts.reranking.retrieval.examples.captions] if parts.reranking.retrieval else []
        )
        written = [(name, text) for text in self._captions if (name := parts.checker.copied_from(text))]
        chosen = spread(written, EXAMPLES)
        shown = [Example(folder / name, text, {}) for name, text in chosen if folder and (folder / name).is_file()]
        self._style = Style(parts.instruction, shown, parts.backbone.bands)
        self._fixed = [] if shown else [text for _, text in chosen]

    def expect(self, count: int) -> None:
        """So many images are to come, perhaps over several calls. A limit on requests is shared among them."""
        self._expected = count
        announce(self.large, count)

    def draft(self, features: Features, embed: EmbedTexts) -> list[Draft]:
        """Where requests are short, they go to the images of whose local drafts the model is least sure."""
        parts, large, images = self._parts, self.large, self._parts.images(features)
        tell_names(
            large,
            {str(one.source): one.source for one in images.originals if isinstance(one.source, Path)},
            are_all=False,
        )
        questions = self._questions(images)
        answers = [large.cached(self._style, question) for question in questions]
        wanted, share = (
            [n for n, answer in enumerate(answers) if not answer],
            len(images) / max(self._expected, len(images)),
        )
        self._expected = max(self._expected - len(images), 0)
        if large.remaining is not None and (allowed := math.ceil(share * large.remaining)) < len(wanted):
            sure = parts.quick_confidence(images) if allowed else [0.0] * len(images)
            wanted = sorted(wanted, key=sure.__getitem__)[:allowed]
        for number, answer in large.ask(self._style, [questions[n] for n in wanted]):
            answers[wanted[number]] = answer
        return parts.draft(features, embed, [answer or NOT_ASKED for answer in answers])

    def _questions(self, images: ImageBatch) -> list[Question]:
        nearest: list[list[int]] = [[] for _ in images.rows]
        if self._captions:
            nearest = images.reading.similarity.topk(min(SIMILAR, len(self._captions))).indices.tolist()
        return [
            Question(one.source, one.context, list(dict.fromkeys([*(self._captions[n] for n in near), *self._fixed])))
            for one, near in zip(images.originals, nearest, strict=True)
        ]


def spread(values: Sequence[tuple[str, str]], count: int) -> list[tuple[str, str]]:
    """At most `count` of them, evenly spaced."""
    return [values[n * len(values) // count] for n in range(count)] if len(values) > count else list(values)


def announce(large: LargeModel, images: int) -> None:
    if large.host and (count := min(images, images if large.remaining is None else large.remaining)):
        log.info("Sending up to %s to %s, for the model %s", counted(count, "request"), large.host, large.model)
