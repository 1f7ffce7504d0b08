"""The parts of a model of several fields. Each field's are in a folder of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fewcap.data.authorship.drafts import GIVEN, Draft
from fewcap.data.images.decoding import content_digest
from fewcap.graphs.nodes import EmbedTexts
from fewcap.model.fields.agreement import Agreement
from fewcap.model.fields.asking import answers_for
from fewcap.model.fields.hints import Hints
from fewcap.model.fields.labels import LABELS, Labeller
from fewcap.model.fields.schema import SCHEMA, Schema, has_fields, run_of_fields
from fewcap.model.parts import FILES, ModelParts
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import find_folder
from fewcap.runtime.storage import write_atomically
from fewcap.sources.endpoint.replies import Answer
from fewcap.vision.backbone import BackboneId
from fewcap.vision.cache import Features

VECTORS = "rows.safetensors"
ROW_FILES = [SCHEMA, VECTORS, *(f"*/{name}" for name in (*FILES, LABELS))]


@dataclass(frozen=True, repr=False)
class RowParts:
    schema: Schema
    backbone: BackboneId
    texts: Mapping[str, ModelParts]
    labels: Mapping[str, Labeller]
    vectors: Tensor  # [rows, D], the pooled features of the schema's rows
    digest: str = ""  # of the files that it was loaded from

    @property
    def context(self) -> tuple[str, ...]:
        """Any field may be given too, and is then kept."""
        return (*self.schema.context, *self.schema.names)

    @cached_property
    def agreement(self) -> Agreement:
        return Agreement(self.schema)

    def draft(self, features: Features, embed: EmbedTexts, answers: Sequence[Answer] = ()) -> list[Draft]:
        """`answers` has a large model's record for each image, if one was asked."""
        schema, given = self.schema, [original.context for original in features.originals]
        rows: list[dict[str, Draft]] = [{} for _ in given]
        for field in schema.in_order:
            if not (wanted := [n for n, cells in enumerate(given) if field.name not in cells]):
                continue
            some = features.select(wanted).with_context([schema.known(field, given[n], rows[n]) for n in wanted])
            said = answers_for(schema, field, [answers[n] for n in wanted if answers])
            if field.kind == "text":
                drafts = self.texts[field.name].draft(some, embed, said)
            else:
                drafts = self.labels[field.name].draft(field, some, said)
            for n, draft in zip(wanted, drafts, strict=True):
                rows[n] = self.agreement.settle(rows[n] | {field.name: draft}, given[n])
        return [
            Draft.of_fields({name: row.get(name) or Draft(cells[name], 1.0, written_by=GIVEN) for name in schema.names})
            for row, cells in zip(rows, given, strict=True)
        ]

    def label_confidence(self, features: Features) -> list[float]:
        """The mean confidence of each image's choices and tags."""
        fields = (field for field in self.schema.fields if field.name in self.labels)
        drafts = zip(*(self.labels[field.name].draft(field, features) for field in fields), strict=True)
        return [fmean(draft.confidence for draft in row) for row in drafts]

    def save(self, folder: Path, local_paths: bool = True) -> None:
        for field in self.schema.fields:
            (folder / field.folder).mkdir(exist_ok=True)
            (self.texts.get(field.name) or self.labels[field.name]).save(folder / field.folder, local_paths)
        save_vectors(folder, self.vectors)
        self.schema.save(folder)


def save_vectors(folder: Path, vectors: Tensor) -> None:
    write_atomically(folder / VECTORS, save({"vectors": vectors.half().contiguous()}))


def load_parts(name: str, base: str | None = None, **hub: Any) -> ModelParts | RowParts:
    """Of a model of one caption or of several fields. The arguments are those of `ModelParts.load`."""
    folder, _ = find_folder(name, "model", [*FILES, *ROW_FILES], **hub)
    if not has_fields(folder):
        if whole := run_of_fields(folder):
            raise FewcapError(f"{name}: holds one field of a model; give {whole}")
        return ModelParts.load(str(folder), base, **hub)
    schema, texts, labels = Schema.load(folder), {}, {}
    try:
        for field in schema.fields:
            if not (folder / field.folder).is_dir():
                raise FileNotFoundError
            if field.kind == "text":
                texts[field.name] = ModelParts.load(str(folder / field.folder), base, **hub)
            else:
                labels[field.name] = Labeller.load(folder / field.folder, Hints(field, schema.rows.values()))
        vectors = load_file(folder / VECTORS)["vectors"].float()
    except (FileNotFoundError, KeyError, TypeError, SafetensorError):
        raise FewcapError(f"{name}: the model of its fields is unfinished or damaged") from None
    files = [folder / SCHEMA, *sorted(folder.glob(f"*/{LABELS}"))]
    digest = "".join([*map(content_digest, files), *(parts.digest for parts in texts.values())])
    backbone = next(iter(texts.values())).backbone if texts else next(iter(labels.values())).backbone
    return RowParts(schema, backbone, texts, labels, vectors, digest)
