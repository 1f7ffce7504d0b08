"""Asking a large model about new images, with what a saved model knows of the user's style."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from fewcap.model.parts import ModelParts
from fewcap.model.prompting import Prompter, announce
from fewcap.sources.endpoint.prompts import Example, Style
from fewcap.sources.endpoint.replies import NOT_ASKED, Answer
from fewcap.sources.large_model import LargeModel, tell_names
from fewcap.vision.cache import Features


class Asker:
    def __init__(self, large: LargeModel, prompter: Prompter) -> None:
        self.large, self._prompter, self._expected = large, prompter, 0

    def expect(self, count: int) -> None:
        """So many images are to come, perhaps over several calls. A limit on requests is shared among them."""
        self._expected = count
        announce(self.large, count)

    def answers(self, features: Features, confidence: Callable[[], Sequence[float]]) -> list[Answer]:
        """Where requests are short, they go to the images in whose local drafts there is least `confidence`."""
        large, style, questions = self.large, self._prompter.style, self._prompter.questions(features)
        files = {str(one.source): one.source for one in features.originals if isinstance(one.source, Path)}
        tell_names(large, files, style.form, are_all=False)
        is_whole = [style.form and style.form.keys() <= question.fields.keys() for question in questions]
        answers = [
            NOT_ASKED if whole else large.cached(style, one) for one, whole in zip(questions, is_whole, strict=True)
        ]
        wanted = [n for n, answer in enumerate(answers) if not answer]
        share = len(features) / max(self._expected, len(features))
        self._expected = max(self._expected - len(features), 0)
        if large.remaining is not None and (allowed := math.ceil(share * large.remaining)) < len(wanted):
            wanted = sorted(wanted, key=confidence().__getitem__)[:allowed] if allowed else []
        for number, answer in large.ask(style, [questions[n] for n in wanted]):
            answers[wanted[number]] = answer
        return [answer or NOT_ASKED for answer in answers]


def prompter_of(parts: ModelParts, folder: Path | None) -> Prompter:
    """`folder` has the described images. Without them, the prompt's examples are captions alone."""
    retrieval, matcher = parts.reranking.retrieval, parts.reranking.matcher
    captions = [group[0] for group in retrieval.examples.captions] if retrieval else []
    names = list(map(parts.checker.copied_from, captions))
    examples = [Example(file_in(folder, name), text, {}) for name, text in zip(names, captions, strict=True)]
    style = Style(parts.instruction, examples, parts.backbone.bands, parts.checker.rules.instruction)
    vectors = matcher.image_parser.evidence.examples if matcher and captions else torch.empty(0, 0)
    return Prompter(style, vectors, [n for n, name in enumerate(names) if name])


def file_in(folder: Path | None, name: str | None) -> Path | None:
    return folder / name if folder and name and (folder / name).is_file() else None
