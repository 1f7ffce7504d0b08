"""Parquet tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from fewcap.data.checks.limits import MAX_CAPTION_BYTES, MAX_CELLS, check_limit
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.tables.columns import Columns
from fewcap.runtime.errors import FewcapError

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


def picture_columns(table: ParquetFile) -> list[str]:
    """The columns that hold image bytes, either bare or in Hugging Face's structure."""
    return [field.name for field in table.schema_arrow if _is_picture(field.type) or _is_bytes(field.type)]


def text_columns(table: ParquetFile, columns: Columns) -> list[str]:
    """The columns with a plain value in each row, and any nested ones that `columns` reads."""
    fields, pictures = columns.among(table.schema_arrow.names), picture_columns(table)
    wanted = [*fields.image, *fields.captions, *fields.unread, *fields.context]
    plain = (
        field.name for field in table.schema_arrow if field.name in wanted or not pyarrow.types.is_nested(field.type)
    )
    return [name for name in plain if name not in pictures]


def rows(path: Path, columns: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place and its values. The limits apply to all but the images' bytes."""
    with opened(path) as table:
        groups = (table.metadata.row_group(group) for group in range(table.num_row_groups))
        chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
        prefixes = tuple(f"{name}." for name in columns)
        chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
        check_limit(sum(chunk.num_values for chunk in chunks), MAX_CELLS, "cells")
        pictures = picture_columns(table)
        texts = (chunk for chunk in chunks if chunk.path_in_schema.partition(".")[0] not in pictures)
        check_limit(sum(chunk.total_uncompressed_size for chunk in texts), MAX_CAPTION_BYTES, "bytes once unpacked")
        batches = table.iter_batches(BATCH_ROWS, columns=columns, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            yield f"row {number}", row


def read_parquet(found: CaptionFile) -> None:
    with opened(found.path) as table:
        paths = {field.name: f"{field.name}.path" for field in table.schema_arrow if _is_picture(field.type)}
        texts = text_columns(table, found.columns)
        names = [name for name in table.schema_arrow.names if name in texts or name in paths]
    size, records = 0, []
    for where, row in rows(found.path, [paths.get(name, name) for name in names]):
        size += sum(len(str(value)) for value in row.values())  # the file stores, and counts, a repeated value once
        check_limit(size, MAX_CAPTION_BYTES, "bytes or more once unpacked")
        records.append((where, row | {name: (row[name] or {}).get("path") for name in paths}))
    found.add_all(records, names)


def _is_picture(kind: Any) -> bool:
    return bool(pyarrow.types.is_struct(kind) and {"bytes", "path"} <= {part.name for part in kind})


def _is_bytes(kind: Any) -> bool:
    return bool(pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind))
