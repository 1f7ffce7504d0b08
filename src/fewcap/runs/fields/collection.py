"""A run of several fields with its collection as that is now."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.draft_files import CAPTIONS
from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.source import Source
from fewcap.data.formats.marks import SOURCE, named_for
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.model.fields.agreement import Agreement
from fewcap.model.fields.schema import Schema
from fewcap.runs.stored.draft_store import FIRST_DRAFTS
from fewcap.runs.stored.updating import RunCollection, Update, Writer
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log
from fewcap.runtime.storage import write_json_lines
from fewcap.sources.large_model import LargeModel


class FieldsCollection:
    def __init__(
        self,
        run: Path,
        source: Source,
        backbone: str | None = None,
        base: str | None = None,
        large: LargeModel | None = None,
        only: str = "",
    ) -> None:
        """`only` is the folder of the one field to export, if not all are."""
        self.run, self.source, self.schema = run, source, Schema.load(run)
        if waiting := [field.name for field in self.schema.fields if not (run / field.folder / CAPTIONS).is_file()]:
            raise FewcapError(
                f"{run}: this run has written no drafts of {waiting[0]} yet; let `fewcap train` finish it"
            )
        self.fields: dict[str, RunCollection] = {
            field.name: _OneField(self, run / field.folder, source.for_field(field.name), backbone, base, large)
            for field in self.schema.fields
        }
        self.chosen = [self.fields[field.name] for field in self.schema.fields if only in ("", field.folder)]
        self._first, self._written = self.chosen[0], dict[str, Draft]()
        self._context = {item.name: item.context for item in self._first.catalogue.listed.items}
        self._model = cache(
            lambda: self._first.load(run, len({n for one in self.fields.values() for n in one.outdated()}))
        )

    def update(self) -> Update:
        """Fill the rows of new and replaced images, and make the drafts agree with what people have written since."""
        if any((one.run / FIRST_DRAFTS).exists() for one in self.fields.values()):
            return Update({}, {})  # which that field says when it is exported
        done = {name: one.update() for name, one in self.fields.items()}
        self.agree()
        replaced = _rows({name: one.replaced for name, one in done.items()})
        new = _rows({name: one.new for name, one in done.items()})
        return Update({name: draft for name, draft in new.items() if name not in replaced}, replaced)

    def agree(self) -> None:
        agreement, changes = Agreement(self.schema), {name: dict[str, Draft]() for name in self.fields}
        for image in self._context:
            if not (given := self._cells(image)):
                continue
            fields = ((name, one.drafts.get(image), one.catalogue) for name, one in self.fields.items())
            drafts = {name: draft for name, draft, catalogue in fields if draft and catalogue.would_take(image, draft)}
            for name, draft in agreement.settle(drafts, given, partial(self._is_rejected, image)).items():
                changes[name] |= (
                    {image: draft} if (draft.caption, draft.flags) != (drafts[name].caption, drafts[name].flags) else {}
                )
        for name, changed in changes.items():
            if changed:
                log.info("Changed %s of %s, to agree with their rows", counted(len(changed), "draft"), name)
                self.fields[name].revise(changed)
        if (any(changes.values()) or self._written) and os.access(self.run, os.W_OK):
            write_rows(self.run, {name: one.drafts for name, one in self.fields.items()})

    def catalogues(self, max_error: float | None = None) -> list[Catalogue]:
        """With `max_error`, each field has only the drafts that its own audit allows."""
        self.update()
        return [catalogue for one in self.chosen for catalogue in one.catalogues(max_error)]

    @contextmanager
    def embedding(self) -> Iterator[None]:
        with ExitStack() as stack:
            for one in self.fields.values():
                stack.enter_context(one.embedding())
            yield

    def write(self, field: str, images: list[str]) -> list[Draft]:
        """A row is drafted once, whole, however many of its fields are wanted."""
        if new := [image for image in images if image not in self._written]:
            paths = [self.source.folder / image for image in new]
            known = [self._context[image] | self._cells(image, field) for image in new]
            self._written.update(zip(new, self._model().draft(paths, known), strict=True))
        return [self._written[image].fields[field] for image in images]

    def _cells(self, image: str, wanted: str = "") -> dict[str, str]:
        """People's. With a field that is `wanted`, the image may be another now, so accepted drafts are left out."""
        authors = [Author.WRITTEN] if wanted else [Author.WRITTEN, Author.ACCEPTED]
        found = ((field, self.fields[field.name].catalogue.captions.get(image)) for field in self.schema.fields)
        return {field.name: field.cell(cell.texts) for field, cell in found if cell and cell.author in authors}

    def _is_rejected(self, image: str, field: str, text: str) -> bool:
        return self.fields[field].catalogue.record.is_rejected(image, text)


class _OneField(RunCollection):
    def __init__(self, whole: FieldsCollection, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._whole = whole

    def _writer(self, count: int) -> Writer:
        return partial(self._whole.write, self.source.field)


def write_rows(run: Path, drafts: Mapping[str, Mapping[str, Draft]]) -> None:
    """Gather the fields' drafts into one file, for people and their programs. fewcap reads each field's own."""
    lines = []
    for image, row in sorted(_rows(drafts).items()):
        cells = (named_for(name, draft.record() | {SOURCE: Author.MODEL.value}) for name, draft in row.fields.items())
        lines.append({"image": image} | {key: value for cell in cells for key, value in cell.items()})
    write_json_lines(run / CAPTIONS, lines)


def _rows(drafts: Mapping[str, Mapping[str, Draft]]) -> dict[str, Draft]:
    """By image, from drafts by field and image."""
    images = dict.fromkeys(image for column in drafts.values() for image in column)
    return {n: Draft.of_fields({name: column[n] for name, column in drafts.items() if n in column}) for n in images}
