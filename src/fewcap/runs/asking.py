"""A run's questions to a large model, and the first drafts that its answers give before any local training."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np
import torch

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.items import Item
from fewcap.model.prompting import EXAMPLES, Prompter, announce
from fewcap.runs.inputs import RunInputs
from fewcap.runs.stored import folder
from fewcap.runtime.progress import counted, log, progress, some
from fewcap.runtime.storage import write_json
from fewcap.selection.checks.checker import Checker
from fewcap.selection.checks.names import Known, Names
from fewcap.selection.reranking import Reranking
from fewcap.sources.endpoint.client import Answer
from fewcap.sources.endpoint.prompts import Example, Question, Style
from fewcap.sources.large_model import LARGE, LargeModel
from fewcap.vision.suggestions import SAMPLE

FIRST_CONFIDENCE = 0.5  # of every first draft, since nothing has been fitted that could rank them
NAMES_SAMPLE = 200  # images from which names are told
SECONDS_BETWEEN_DRAFTS = 3

Answers = dict[str, Answer]


class Questions:
    def __init__(self, run: RunInputs, large: LargeModel) -> None:
        self.large, self._run, self._described = large, run, run.final.described[:SAMPLE]

    @cached_property
    def _prompter(self) -> Prompter:
        run, items, settings = self._run, self._described, self._run.settings
        examples = [Example(run.images / item.name, item.captions[0], item.context) for item in items]
        # With so few examples all are shown, and no image need go through the backbone before it is asked about.
        few = len(items) <= EXAMPLES
        vectors = torch.zeros(len(items), 1) if few else run.features(items).summaries(range(len(items)))[:, 0]
        written = [] if few else [n for n, item in enumerate(items) if not item.accepted]
        style = Style(settings.instruction, examples, settings.bands, settings.rules.instruction)
        return Prompter(style, vectors, written)

    @property
    def style(self) -> Style:
        return self._prompter.style

    def about(self, items: Sequence[Item]) -> list[Question]:
        if items and self._prompter.needs_features:
            return self._prompter.questions(self._run.features(list(items)))
        return [Question(self._run.images / item.name, item.context) for item in items]

    def free(self, items: Sequence[Item]) -> Answers:
        """The answers that cost no request."""
        found = (self.large.cached(self.style, question) for question in self.about(items))
        return {item.name: answer for item, answer in zip(items, found, strict=True) if answer}

    def ask(self, items: Sequence[Item], so_far: Callable[[Answers], None] = lambda _: None) -> Answers:
        """`so_far` is given the answers every few seconds, as they arrive."""
        answers, said = Answers(), time.monotonic()
        announce(self.large, len(items) - len(self.free(items)))
        with progress("Asking the large model", len(items)) as advance:
            for number, answer in self.large.ask(self.style, self.about(items)):
                answers[items[number].name] = answer
                advance(1)
                if time.monotonic() > said:
                    began = time.monotonic()
                    so_far(answers)
                    said = time.monotonic() + max(SECONDS_BETWEEN_DRAFTS, 10 * (time.monotonic() - began))
        return {item.name: answers[item.name] for item in items}


def first_drafts(run: RunInputs, items: Sequence[Item], answers: Mapping[str, Answer]) -> dict[str, Draft]:
    """Each answer without forbidden words, and without names that neither the record nor the picture has."""
    settings, described = (
        run.settings,
        [item.captions for item in run.split.described if item.name not in run.split.taught],
    )
    answered = [item for item in items if item.name in answers and answers[item.name].captions]
    if not answered:
        return {}
    # Where few images are described, the answers show how names are written. They support no name themselves.
    examples = [[answers[item.name].captions[0]] for item in answered[: max(NAMES_SAMPLE - len(described), 0)]]
    texts = described[:NAMES_SAMPLE] + examples
    language, drafted = settings.recipe.language, range(len(texts) - len(examples), len(texts))
    names = Names.fit(language, texts, torch.zeros(len(texts), len(texts)), drafted)
    reranking, drafts = Reranking(settings.decoding, None), {}
    checker = Checker(
        language=language,
        reranking=reranking,
        policy=settings.names,
        forbidden=settings.forbid,
        names=names,
        written={},
        rules=settings.rules,
        is_for_answers=True,
    )
    for item in answered:
        known = Known(np.zeros(len(texts)), item.context, answers[item.name].writing)
        if options := checker.allowed(answers[item.name].captions, known):
            drafts[item.name] = Draft(options[0], FIRST_CONFIDENCE, tuple(options[1:]), written_by=LARGE)
    return drafts


def save_answers(run: RunInputs, answers: Mapping[str, Answer]) -> None:
    """A run that resumes must learn from the same answers as its checkpoints did."""
    write_json(folder.work_folder(run.out) / "answers.json", {name: asdict(one) for name, one in answers.items()})


def saved_answers(run: RunInputs) -> Answers | None:
    if not (file := folder.work_folder(run.out) / "answers.json").exists():
        return None
    saved = json.loads(file.read_bytes())
    return {name: Answer(tuple(one["captions"]), one["writing"], one["failure"]) for name, one in saved.items()}


def report_failures(large: LargeModel, answers: Mapping[str, Answer]) -> None:
    if usage := large.usage():
        log.info("%s", usage)
    if failed := [f"{name} ({one.failure})" for name, one in answers.items() if one.has_failed]:
        advice = "Each gets a local draft and a flag, and the same command asks again"
        log.warning(
            "The large model gave no caption for %s: %s. %s", counted(len(failed), "image"), some(failed), advice
        )
