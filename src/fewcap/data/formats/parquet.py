"""Parquet tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from fewcap.data.formats.entries import CaptionFile, NoColumns
from fewcap.data.limits import MAX_CAPTION_BYTES, MAX_CELLS, check_limit
from fewcap.errors import FewcapError

BATCH_ROWS = 64


@contextmanager
def opened(path: Path) -> Iterator[ParquetFile]:
    with path.open("rb") as file:
        try:
            yield ParquetFile(file)
        except (FewcapError, MemoryError):
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise FewcapError(f"it is damaged, or is not a Parquet file ({str(error).strip()[:200]})") from None


def picture_column(table: ParquetFile) -> str | None:
    """The column that holds the images' own bytes, in the form that Hugging Face's data sets give it."""
    structures = (field for field in table.schema_arrow if pyarrow.types.is_struct(field.type))
    return next((field.name for field in structures if {"bytes", "path"} <= {part.name for part in field.type}), None)


def rows(path: Path, columns: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place and its values. The limits apply to all but the images' bytes."""
    with opened(path) as table:
        groups = (table.metadata.row_group(group) for group in range(table.num_row_groups))
        chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
        prefixes = tuple(f"{name}." for name in columns)
        chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
        check_limit(sum(chunk.num_values for chunk in chunks), MAX_CELLS, "cells")
        texts = (chunk for chunk in chunks if not chunk.path_in_schema.endswith(".bytes"))
        check_limit(sum(chunk.total_uncompressed_size for chunk in texts), MAX_CAPTION_BYTES, "bytes once unpacked")
        batches = table.iter_batches(BATCH_ROWS, columns=columns, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            yield f"row {number}", row


def read_parquet(found: CaptionFile) -> None:
    with opened(found.path) as table:
        names, pictures = table.schema_arrow.names, picture_column(table)
    if not found.can_read(names):
        raise NoColumns(names, found.columns)
    fields = found.columns.among(names)
    wanted = filter(None, [*fields.image, *fields.captions, *fields.unread, fields.split, *fields.context])
    size = 0
    for where, row in rows(found.path, [f"{name}.path" if name == pictures else name for name in wanted]):
        size += sum(len(str(value)) for value in row.values())  # the file stores, and counts, a repeated value once
        check_limit(size, MAX_CAPTION_BYTES, "bytes or more once unpacked")
        found.add(row, where)
