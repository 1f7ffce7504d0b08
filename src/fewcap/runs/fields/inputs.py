"""What a run of several fields works from: people's cells, each field's settings, and what it may not see."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fewcap.data.collection.items import Item
from fewcap.data.collection.source import Source
from fewcap.data.images.decoding import content_digest
from fewcap.model.fields.field import Field, kind_of
from fewcap.model.fields.schema import Schema
from fewcap.runs.fields.options import Kinds
from fewcap.runs.fields.reading import Table
from fewcap.runtime.config import flatten
from fewcap.runtime.errors import FewcapError, naming
from fewcap.selection.checks.rules import Rules
from fewcap.settings.request import Request
from fewcap.settings.run_settings import Settings
from fewcap.vision.cache import FeatureCache, Features, backbone_for
from fewcap.vision.suggestions import SAMPLE

FEWEST = 2  # cells, to learn a choice or tags from


@dataclass(frozen=True)
class FieldsInputs:
    out: Path
    source: Source
    table: Table  # without the cells that `--described` hides
    schema: Schema
    settings: Settings  # those that all fields share
    requests: Mapping[str, Request]  # of each field of free text
    asked: list[str]  # the names of the settings that the user gave
    digest: str  # of all that the run began with

    @classmethod
    def of(
        cls,
        out: Path,
        source: Source,
        table: Table,
        kinds: Kinds,
        request: Request,
        rules: Mapping[str, Mapping[str, Any]],
    ) -> "FieldsInputs":
        """Refuse here whatever would stop a later field, while the folder is still free."""
        if (settings := request.resolve()).regions:
            raise FewcapError("--field reads the backbone's features, and no --regions")
        rows = table.rows()
        split = settings.split(rows).with_held_out_described()
        hidden = {item.name for item in split.undescribed + split.unseen}
        columns = {
            name: [replace(item, captions=[], accepted=False) if item.name in hidden else item for item in items]
            for name, items in table.columns.items()
        }
        table = replace(table, columns=columns)
        fields = tuple(_field(table, name, kinds, request, rules[name]) for name in kinds)
        cells, learned = _cells(table, fields), split.described[:: 1 + len(split.described) // SAMPLE]
        images = [content_digest(source.folder / item.name) for item in learned]
        began = [request.asked, rules, kinds, images, [(i.name, i.split, cells[i.name]) for i in rows if i.captions]]
        digest = hashlib.sha256(json.dumps(began, sort_keys=True).encode()).hexdigest()
        schema = Schema(fields, settings.context, {i.name: cells[i.name] for i in learned}, settings.instruction)
        requests = {}
        for field in fields:
            with naming(Path(field.name)):
                if field.kind == "text":
                    own = {"context": schema.known_to(field), "described": None, "write_captions": True}
                    requests[field.name] = Request({**request.asked, **rules[field.name], **own})
                    requests[field.name].settings().split(columns[field.name])
                elif not field.values or sum(field.name in row for row in schema.rows.values()) < FEWEST:
                    raise FewcapError(f"fill at least {FEWEST} cells, since its drafts are made of your own values")
        return cls(out, source, table, schema, settings, requests, list(flatten(request.asked)), digest)

    @cached_property
    def items(self) -> list[Item]:
        return next(iter(self.table.columns.values()))

    @cached_property
    def given(self) -> dict[str, dict[str, str]]:
        """Each image's context and people's cells. Validation and test images show no cell, since they are scored."""
        cells = _cells(self.table, self.schema.fields)
        return {item.name: cells[item.name] if item.split == "train" else item.context for item in self.items}

    @cached_property
    def cache(self) -> FeatureCache:
        seen = [self.source.folder / name for name in self.schema.rows or self.given]
        return FeatureCache(backbone_for(self.settings.backbone, seen, self.settings.bands))

    def features(self, names: Sequence[str]) -> Features:
        return self.cache.images([self.source.folder / name for name in names])

    def pooled(self, names: list[str]) -> Tensor:
        """[images, D]"""
        return self.features(names).summaries(range(len(names)))[:, 0] if names else torch.empty(0, 1)


def _field(table: Table, name: str, kinds: Kinds, request: Request, own: Mapping[str, Any]) -> Field:
    """A choice is one of the user's values as it stands, so only a limit that is given for it applies."""
    with naming(Path(name)):
        settings = Request({**request.asked, **own}).resolve()
        if (kinds[name] or kind_of(name, table.cells(name))) != "choice":
            return table.field(name, kinds, settings.rules, settings.forbid)
        if own.get("prefix") or own.get("suffix"):
            raise FewcapError("a choice is always one of your values, so it takes no --prefix or --suffix")
        return table.field(name, kinds, Rules(**own), settings.forbid)


def _cells(table: Table, fields: tuple[Field, ...]) -> dict[str, dict[str, str]]:
    """Each image's context, and the cells that people have filled."""
    cells = {item.name: dict(item.context) for item in table.columns[fields[0].name]}
    for field in fields:
        for item in (item for item in table.columns[field.name] if item.captions):
            cells[item.name][field.name] = field.cell(item.captions)
    return cells
