"""Asking a large model for all of a row's fields in one request."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from fewcap.model.asking import file_in
from fewcap.model.fields.field import Field
from fewcap.model.fields.schema import Schema
from fewcap.model.prompting import Prompter
from fewcap.sources.endpoint.prompts import Example, Style
from fewcap.sources.endpoint.replies import Answer, value_of

MOST_CHOICES, MOST_TAGS = 500, 200  # that a request lists; the most used


def row_prompter(schema: Schema, vectors: Tensor, folder: Path | None, bands: str) -> Prompter:
    """`vectors` has the pooled features of the schema's rows. Whole rows are shown, if there are any."""
    examples = [
        Example(
            file_in(folder, name),
            _quoted(
                {
                    f.name: f.parts(row[f.name]) if f.kind == "tags" else row[f.name]
                    for f in schema.fields
                    if f.name in row
                }
            ),
            {column: row[column] for column in schema.context if column in row},
        )
        for name, row in schema.rows.items()
    ]
    whole = [n for n, row in enumerate(schema.rows.values()) if row.keys() >= {*schema.names}]
    return Prompter(replace(_style(schema), examples=examples, bands=bands), vectors, whole)


def answers_for(schema: Schema, field: Field, records: Sequence[Answer]) -> list[Answer]:
    """One field's part of each answer."""
    style = _style(schema) if records else Style()
    return [value_of(record, field.name, style, field.separator) for record in records]


def _style(schema: Schema) -> Style:
    return Style(schema.instruction, form={field.name: _wanted(field, schema) for field in schema.fields})


def _wanted(field: Field, schema: Schema) -> str:
    if field.kind == "choice":
        return f"exactly one of {_quoted([value for value in field.values[:MOST_CHOICES] if field.written([value])])}"
    if field.kind == "text":
        return (
            f"a text, as the key's name and its examples suggest, in their language. {field.rules.instruction}".strip()
        )
    used = Counter(tag for row in schema.rows.values() for tag in field.parts(row.get(field.name, "")))
    usual = _quoted([tag for tag, _ in used.most_common(MOST_TAGS)])
    return f"a list of about {field.count} tags, best first. Take them from {usual} where those fit"


def _quoted(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)
