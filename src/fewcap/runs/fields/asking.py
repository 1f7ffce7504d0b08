"""A run's questions to a large model: one for each image that has an empty field."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fewcap.model.fields.asking import row_prompter
from fewcap.model.prompting import announce
from fewcap.runs.asking import Answers, report_failures
from fewcap.runs.fields.inputs import FieldsInputs
from fewcap.runtime.progress import progress
from fewcap.sources.endpoint.prompts import Question, Style
from fewcap.sources.endpoint.replies import NOT_ASKED, Answer
from fewcap.sources.large_model import LargeModel, tell_names


def ask_for_rows(run: FieldsInputs, large: LargeModel) -> Answers:
    """Where requests are short, they go to the emptiest rows."""
    schema, folder = run.schema, run.source.folder
    tell_names(large, {name: folder / name for name in run.given}, schema.names)
    rows = zip(*run.table.columns.values(), strict=True)
    names = [row[0].name for row in rows if row[0].split == "test" or not all(cell.captions for cell in row)]
    random.Random(run.settings.seed).shuffle(names)
    names.sort(key=lambda name: len(run.given[name].keys() & {*schema.names}))
    if not names:
        return {}
    prompter = row_prompter(schema, run.pooled(list(schema.rows)), folder, run.settings.bands)
    questions = prompter.questions(run.features(names).with_context([run.given[name] for name in names]))
    announce(large, sum(not large.cached(prompter.style, question) for question in questions))
    answers = Answers()
    with progress("Asking the large model", len(names)) as advance:
        for number, answer in large.ask(prompter.style, questions):
            answers[names[number]] = answer
            advance(1)
    report_failures(large, answers)
    return answers


@dataclass(frozen=True)
class FieldAnswers:
    """One field's part of those answers, which its run takes as a large model that costs no request."""

    model: str
    answers: Mapping[Path, Answer]
    host, remaining = "", None

    def cached(self, style: Style, question: Question) -> Answer:
        return self.answers.get(question.image, NOT_ASKED) if isinstance(question.image, Path) else NOT_ASKED

    def ask(self, style: Style, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        return enumerate(self.cached(style, question) for question in questions)

    def usage(self) -> str:
        return ""
