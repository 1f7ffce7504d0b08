"""Choosing a table's image and caption columns by their values, where their names are not enough."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fewcap.data.collection.addresses import names_a_file, path_in
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.marks import FLAGS
from fewcap.data.formats.tables.cells import as_name
from fewcap.data.formats.tables.columns import ANSWER_FIELDS, CHAT_FIELDS, TITLE, Columns, is_auxiliary, plain, stem
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import some

SAMPLE = 200  # values of each column
LISTED = 12  # columns, in an error
_INSTRUCTION = re.compile(
    r"""<image> | ^(please\ |briefly\ |(can|could)\ you\ )*
    (describe|caption|write|generate|provide|give|create|summari[sz]e|explain|tell\ me|analy[sz]e)\b
    .{0,80}\b(image|picture|photo|photograph|caption|description|scene|this|see|alt)\b
    | ^what\b.{0,80}\b(image|picture|photo|see|shown?|depicted|happening)\b.{0,40}\?$""",
    re.VERBOSE | re.IGNORECASE,
)
_LIKELY = re.compile(r"image|img|photo|picture|file|src|path|url|caption|descr|alt|text|title|answer")

Samples = Mapping[str, Sequence[Any]]


class NoColumns(FewcapError):
    """A table or a list has no column for the image, or none for the caption."""

    def __init__(
        self,
        names: list[str],
        columns: Columns,
        samples: Samples | None = None,
        why: str = "",
        also: Sequence[str] = (),
    ) -> None:
        """The columns in `also` are listed too, though they were not to be read unasked."""
        samples, fields = samples or {}, columns.among(names, titles=False)
        ranked = sorted(filter(None, [*also, *names]), key=lambda name: -_promise(name, samples.get(name, ())))
        found = ", ".join(repr(name[:40]) for name in ranked[:LISTED])
        found += f" and {len(ranked) - LISTED} more" * (len(ranked) > LISTED)
        image, captions = columns.image or "image", ",".join(columns.captions) or "caption"
        parts = {
            "image": fields.image,
            "caption": fields.captions or not columns.with_captions,
            "split": fields.split or not columns.split,
            "context": all(fields.context),
        }
        flags = " and ".join(f"--{part}-column" for part, present in parts.items() if not present)
        header = ",".join(filter(None, (image, captions * columns.with_captions, columns.split, *columns.context)))
        advice = f"; it has {found}, so give {flags}" if found and flags else ""
        needs = f'it needs a header or fields that name the columns, as "{header}"'
        super().__init__(f"no usable row: {why or needs}{advice}")


@dataclass(frozen=True)
class Choice:
    images: list[str]  # the columns that may name a row's image, best first
    ignored: list[str]  # columns that are named like captions but hold something else


def sample(records: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Every column, with its first values that are not empty."""
    samples: dict[str, list[Any]] = defaultdict(list)
    for record in records:
        for name, value in record.items():
            if len(values := samples[name]) < SAMPLE and value not in (None, "", []):
                values.append(value)
    return dict(samples)


def choose(records: Sequence[Mapping[str, Any]], columns: Columns, index: NameIndex | None, titles: bool) -> Choice:
    """Choose the columns to read. `index` has the collection's images, if they are known."""
    samples = sample(records)
    ignored = ignored_columns(samples, columns, titles)
    names = [name for name in samples if name not in ignored]
    fields = columns.among(names)
    others = [name for name in names if name not in (*fields.captions, *fields.context) and not is_auxiliary(name)]
    images = fields.image if columns.image else _image_columns(samples, fields.image, others, index)
    if not (images and columns.are_among(names, image=False, titles=True)):
        wrong = [name for name in ignored if stem(name) != TITLE]
        why = f"{wrong[0]!r} holds instructions or names, not captions" if wrong and not fields.captions else ""
        raise NoColumns(names, columns, samples, why, [name for name in ignored if name not in wrong])
    _refuse_repeats(records, images[0], names, len(fields.captions))
    return Choice(images, ignored)


def ignored_columns(samples: Samples, columns: Columns, titles: bool = True) -> list[str]:
    """The columns not to read as captions, despite their names. `titles` allows a title that is the only text."""
    if columns.captions:
        return []
    fields, answered = columns.among(samples), any(stem(name) in ANSWER_FIELDS for name in samples)
    ignored = []
    for name in (name for name in fields.captions + fields.unread if stem(name) not in CHAT_FIELDS):
        texts = [value.strip() for value in samples[name] if isinstance(value, str)]
        may_ask = stem(name) == "prompt" or (answered and stem(name) == "text")
        asks = (
            _INSTRUCTION.search(text) or (may_ask and answered and text.endswith(("?", "\uff1f"))) for text in texts
        )
        constant = may_ask and len(set(texts)) == 1 and len(texts) > 2 - answered
        if constant or _mostly(asks) or (stem(name) in ANSWER_FIELDS and _mostly(map(names_a_file, texts))):
            ignored.append(name)
    return ignored + _unread_titles(samples, columns, titles)


def _unread_titles(samples: Samples, columns: Columns, allowed: bool) -> list[str]:
    fields = columns.among(samples)
    titles = [name for name in samples if stem(name) == TITLE and name not in fields.context]
    known = {*titles, *fields.context}
    others = (values for name, values in samples.items() if name not in known and not plain(name).endswith(FLAGS))
    if not allowed or fields.captions != titles or any(map(_are_sentences, others)):
        return titles
    return [name for name in titles if _mostly(names_a_file(str(value)) for value in samples[name])]


def _are_sentences(values: Sequence[Any]) -> bool:
    return _mostly(text.count(" ") > 2 and not names_a_file(text) for text in values if isinstance(text, str))


def _image_columns(samples: Samples, usual: list[str], others: list[str], index: NameIndex | None) -> list[str]:
    """The columns that name the images, best first. File names are preferred to numbers and plain ids."""
    texts = {name: _as_names(samples[name]) for name in (*usual, *others)}
    files = [name for name in usual if any(map(names_a_file, texts[name]))]
    weak = [name for name in usual if plain(name) in ("id", "name") or all(map(_is_number, texts[name]))]
    if files:
        return [name for name in usual if name in files or name not in weak]
    found = [name for name in others if index and _mostly(_finds(index, text) for text in texts[name])]
    if usual and (usual[0] not in weak or usual[0] in found):
        return usual
    ids = texts[usual[0]] if usual else []
    are_names = index and any(_finds(index, text, by_number=True) for text in ids) and not _counts(ids)
    if not found and not are_names:  # as where files were named for their records' ids, and not for their addresses
        found = [name for name in others if _mostly(map(names_a_file, texts[name]))]
    found = [name for name in usual if name in found][:1] or found
    if len({_stem_of(texts[name][0]) for name in found}) > 1:
        raise FewcapError(f"{some(list(map(repr, found)))} all hold images' names; choose one with --image-column")
    return found[:1] or usual


def _refuse_repeats(records: Sequence[Mapping[str, Any]], image: str, names: list[str], captions: int) -> None:
    """Refuse two lists side by side, since the second list's captions would go to the first list's images."""
    twins = [name for name in names if name != image and plain(name) == plain(image)]
    twins += [name for name in names if name != image and captions > 1 and stem(name) == stem(image)]
    for twin in twins:
        if any(record.get(twin) and record.get(image) != record[twin] and image in record for record in records):
            remedy = "give each image a row of its own, under one such column"
            raise FewcapError(f"two columns, {image.strip()!r} and {twin.strip()!r}, name different images; {remedy}")


def _as_names(values: Iterable[Any]) -> list[str]:
    names = []
    for value in values:
        with suppress(FewcapError):
            names.append(as_name(value, ""))
    return list(filter(None, names))


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"0|[1-9]\d{0,17}", text))


def _counts(texts: list[str]) -> bool:
    """Whether these could be rows' numbers."""
    return all(map(_is_number, texts)) and max(map(int, texts)) - min(map(int, texts)) < 2 * len(texts)


def _finds(index: NameIndex, text: str, by_number: bool = False) -> bool:
    try:
        return len(text) < 1000 and (by_number or not _is_number(text)) and bool(index.find(text))
    except FewcapError:  # it fits several
        return True


def _stem_of(text: str) -> str:
    leaf = re.split(r"[\\/]", path_in(text))[-1].casefold()
    return leaf.rpartition(".")[0] if names_a_file(text) else leaf


def _mostly(findings: Iterable[object]) -> bool:
    found = list(map(bool, findings))
    return 2 * sum(found) > len(found)


def _promise(name: str, values: Sequence[Any]) -> int:
    """A score for how likely the column is to hold images or captions."""
    texts = [value for value in values if isinstance(value, str)]
    holds = 4 if _mostly(map(names_a_file, texts)) else 2 if _are_sentences(texts) else 0
    return holds + bool(_LIKELY.search(plain(name)))
