"""`--drafts`: another model's captions, read from a file and used as an endpoint's answers are."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.collection.items import has_words, images_of
from fewcap.data.formats import read_captions
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.tables.columns import Columns
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import counted
from fewcap.sources.endpoint.client import Answer
from fewcap.sources.endpoint.prompts import Question, Style
from fewcap.sources.endpoint.replies import NOT_ASKED


class DraftsFile:
    host = ""

    def __init__(self, path: Path, most_requests: int | None) -> None:
        self.model, self._path, self._most = path.name, path, most_requests
        if not path.exists():
            raise FewcapError(f"{path}: no such file")
        self._read = cache(self._read_file)
        self._answers: dict[object, Answer] = {}
        self._matched, self._used = set[Path](), set[object]()

    @property
    def remaining(self) -> int | None:
        return None if self._most is None else self._most - len(self._used)

    @property
    def is_matched(self) -> bool:
        return bool(self._answers)

    def match(self, images: Mapping[str, Path], fields: tuple[str, ...] = ()) -> None:
        """Find the rows of these images. Several for one image are in order, best first."""
        if not (images := {name: path for name, path in images.items() if path not in self._matched}):
            return
        listed = self._read(fields)
        with naming(self._path):
            names = images_of(listed, sorted(images), Path())
        self._matched.update(images.values())
        for entry in listed.entries:
            if path := images.get(names.get(entry.image, "")):
                texts = [text for text in entry.captions if has_words(text) and not is_boilerplate(text)]
                texts += [json.dumps(entry.context)] * any(entry.context.values())
                self._answers[path] = Answer((*self._answers.get(path, NOT_ASKED).captions, *texts))

    def cached(self, style: Style, question: Question) -> Answer | None:
        image = question.image if isinstance(question.image, Path) else None
        if not (answer := self._answers.get(image, NOT_ASKED)).captions:
            return NOT_ASKED
        return answer if image in self._used else None

    def ask(self, style: Style, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        for number, question in enumerate(questions):
            if not self.cached(style, question) and self.remaining != 0:
                self._used.add(question.image)
            yield number, self.cached(style, question) or NOT_ASKED

    def _read_file(self, fields: tuple[str, ...]) -> CaptionFile:
        listed = read_captions(self._path, Columns(context=fields, with_captions=not fields))
        if not any(entry.captions or any(entry.context.values()) for entry in listed.entries):
            raise FewcapError(f"{self._path}: no usable row; each needs an image's name and a caption")
        return listed

    def usage(self) -> str:
        return f"Used the drafts of {counted(len(self._used), 'image')} from {self._path}."
