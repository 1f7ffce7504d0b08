"""Where a collection's files are."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fewcap.data.authorship.edits import edits_file, field_edits
from fewcap.data.authorship.record import Record
from fewcap.data.collection.reading import Collection, read_collection
from fewcap.data.collection.unpacking import image_folder
from fewcap.data.formats.tables.columns import Columns
from fewcap.runtime.errors import FewcapError


@dataclass(frozen=True)
class Source:
    folder: Path
    captions: Path | None
    columns: Columns
    edits: Path  # which need not exist
    field: str = ""  # the one that is read, where several are filled

    @classmethod
    def of(
        cls, images: Path, captions: Path | None, columns: Columns, edits: Path | None, fields: Iterable[str] = ()
    ) -> "Source":
        """From a command's arguments. Shards are unpacked with the columns of any `fields`."""
        if edits and not edits.is_file():
            raise FewcapError(f"{edits}: no such file")
        return cls(
            image_folder(images, replace(columns, context=(*columns.context, *fields))),
            captions,
            columns,
            edits_file(images, edits),
        )

    def for_field(self, name: str) -> "Source":
        columns = replace(self.columns, captions=(name,))
        return replace(self, columns=columns, edits=field_edits(self.edits, name), field=name)

    def read(self, keep: bool = False) -> Collection:
        return read_collection(self.folder, self.captions, self.columns, self.edits, keep)

    def open_record(self) -> Record:
        return Record(self.edits, self.folder)

    def record(self) -> dict[str, Any]:
        paths = {"folder": self.folder, "captions": self.captions, "edits": self.edits}
        places = {name: path and str(path.absolute()) for name, path in paths.items()}
        return places | {"columns": asdict(self.columns)} | ({"field": self.field} if self.field else {})

    @classmethod
    def restore(cls, record: dict[str, Any]) -> "Source":
        lists = {key: tuple(record["columns"].get(key, ())) for key in ("captions", "context", "exclude")}
        columns = Columns(**record["columns"] | lists)
        captions = record["captions"] and Path(record["captions"])
        return cls(Path(record["folder"]), captions, columns, Path(record["edits"]), record.get("field", ""))
