"""`fields.json`: a run's fields, and the rows that people described. It is read without torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.present import one_line
from fewcap.model.fields.field import Field, Kind
from fewcap.runtime.config import validated
from fewcap.runtime.errors import naming
from fewcap.runtime.storage import parse_versioned, write_json

SCHEMA, FORMAT_VERSION = "fields.json", 1

Row = Mapping[str, str]  # an image's cells that are not empty, by field or context column


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]  # in the user's order
    context: tuple[str, ...]
    rows: dict[str, dict[str, str]]  # of the training images that people described, by name
    instruction: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def in_order(self) -> list[Field]:
        """As they are filled."""
        return sorted(self.fields, key=lambda field: get_args(Kind).index(field.kind))

    def known_to(self, text: Field) -> tuple[str, ...]:
        """The context of a text field's captioner: the user's, the choices, and the texts that are filled before it."""
        earlier = self.in_order[: self.in_order.index(text)]
        return (*self.context, *(field.name for field in earlier if field.kind != "tags"))

    def known(self, field: Field, given: Row, drafts: Mapping[str, Draft]) -> dict[str, str]:
        """What a field's model is told of a row. A choice or tags learn nothing from the other drafts."""
        if field.kind != "text":
            return {name: value for name, value in given.items() if name != field.name}
        cells = {name: draft.caption for name, draft in drafts.items()} | dict(given)
        return {name: one_line(cells[name]) for name in self.known_to(field) if cells.get(name)}

    def save(self, folder: Path) -> None:
        write_json(folder / SCHEMA, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def load(cls, folder: Path) -> "Schema":
        saved = parse_versioned((folder / SCHEMA).read_bytes(), folder / SCHEMA, FORMAT_VERSION)
        with naming(folder / SCHEMA):
            return validated(cls, {key: value for key, value in saved.items() if key != "format_version"})


def has_fields(run: Path) -> bool:
    return (run / SCHEMA).is_file()


def run_of_fields(folder: Path) -> Path | None:
    """The run of several fields that this folder is, or is one field of."""
    above = folder.resolve().parent
    if has_fields(folder) or not has_fields(above):
        return folder if has_fields(folder) else None
    return above if folder.resolve().name in (field.folder for field in Schema.load(above).fields) else None
