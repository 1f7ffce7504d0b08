"""JSON: COCO's, Karpathy's, records in a list (as COCO results are) or on lines, or a plain mapping."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.collection.addresses import names_a_file
from fewcap.data.collection.folder_splits import SPLITS
from fewcap.data.collection.folders import is_image_name
from fewcap.data.formats import chat, json_lines, label_studio
from fewcap.data.formats.entries import CaptionFile, Entry, context_of, image_name
from fewcap.data.formats.marks import author_of
from fewcap.data.formats.tables.cells import as_captions, as_name, as_split
from fewcap.data.formats.tables.choice import NoColumns
from fewcap.data.formats.tables.columns import USUAL, plain
from fewcap.data.formats.text import load_json
from fewcap.runtime.errors import FewcapError

_NEXT_OBJECT = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")  # one object's line, and the start of the next


def read_json(text: str, found: CaptionFile) -> None:
    """Read JSON or JSON Lines. The content tells them apart, since people mix up the suffixes."""
    if not text.strip() or _NEXT_OBJECT.match(text):
        return _records(list(json_lines.records(text, _object)), found)
    document = load_json(text, objects=_object)
    if isinstance(document, list):
        return _records([(f"item {n}", item) for n, item in enumerate(document, start=1)], found)
    if not isinstance(document, dict):
        raise FewcapError("it holds neither a JSON object nor a list")
    if label_studio.is_task(document) or any(chat.is_chat(v) for k, v in document.items() if not names_a_file(k)):
        return _records([("line 1", document)], found)
    parts = {plain(key): value for key, value in document.items() if not is_image_name(key)}
    if "annotations" in parts and ("images" in parts or not _are_records(parts["annotations"], found)):
        _coco(parts, found)
    elif "images" in parts and any("sentences" in map(plain, image) for _, image in _objects(parts, "images")):
        found.entries += [_karpathy(where, image, found) for where, image in _objects(parts, "images")]
        found.complete = True
    elif found.columns.are_among(document, titles=found.titles) and not _are_records(parts.get("images"), found):
        found.add_all(_columns(document, found))
    elif lists := [key for key, value in parts.items() if _are_records(value, found, titles=True)]:
        lists = [key for key in lists if _are_records(parts[key], found)] or lists
        _records([record for key in lists for record in _objects(parts, key)], found)  # as {"data": [...]}
    else:
        _mapping(document, found)


def _records(placed: list[tuple[str, Any]], found: CaptionFile) -> None:
    if placed and all(label_studio.is_task(record) for _, record in placed):
        placed = label_studio.as_records(placed)
    found.add_all([(where, chat.with_images(record)) for where, record in placed])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that is written twice keeps both values, in a list."""
    merged = dict(pairs)
    if len(merged) < len(pairs):
        values = defaultdict(list)
        for key, value in pairs:
            values[key].append(value)
        for key, group in values.items():
            if len(group) > 1:
                merged[key] = [item for value in group for item in (value if isinstance(value, list) else [value])]
    return merged


def _coco(document: dict[str, Any], found: CaptionFile) -> None:
    annotations = _objects(document, "annotations")
    images: dict[str, Entry] = {}
    drafts: list[Entry] = []
    for where, image in _objects(document, "images"):
        number = _get(image, "id")
        if not (key := as_name(number, where)):
            raise FewcapError(f'{where} has no "id"')
        name = image_name(image, found.columns.among(image).image, where) or key
        entry = Entry(name, [], SPLITS.get(str(_get(image, "split")).lower()), number, context_of(image, found.columns))
        if images.setdefault(key, entry) != entry:
            raise FewcapError(f"the id {key} belongs to both {images[key].image} and {entry.image}")
    if annotations and not any(found.columns.among(annotation, found.titles).captions for _, annotation in annotations):
        raise NoColumns(list(annotations[0][1]), found.columns)
    for where, annotation in annotations:
        if not (key := as_name(number := _get(annotation, "imageid"), where)):
            raise FewcapError(f'{where} has no "image_id"')
        entry = images.setdefault(key, Entry(key, [], id=number))
        if (author := author_of(annotation)) and author != Author.WRITTEN:
            drafts.append(entry := replace(entry, captions=[], author=author))
        for name in found.columns.among(annotation, found.titles).captions:
            entry.captions.extend(as_captions(annotation[name], where))
    drafted = {entry.image for entry in drafts}
    found.entries += [entry for entry in images.values() if entry.captions or entry.image not in drafted] + drafts


def _karpathy(where: str, image: dict[str, Any], found: CaptionFile) -> Entry:
    name, folder = (as_name(_get(image, key), where) for key in ("filename", "filepath"))
    if not name:
        raise FewcapError(f'{where} has no "filename"')
    captions = []
    sentences = _get(image, "sentences")
    for sentence in sentences if isinstance(sentences, list) else [sentences]:
        if isinstance(sentence, dict) and (raw := _get(sentence, "raw")) is not None:
            sentence = raw
        elif isinstance(sentence, dict) and (tokens := _get(sentence, "tokens")) is not None:
            sentence = " ".join(as_captions(tokens, where))
        captions += as_captions(sentence, where)
    number = _get(image, "cocoid", "imgid")
    return Entry(
        folder if is_image_name(folder) else f"{folder}/{name}" if folder else name,
        captions,
        as_split(_get(image, "split"), where),
        number if type(number) in (str, int) else None,
        context_of(image, found.columns),
    )


def _columns(document: dict[str, Any], found: CaptionFile) -> list[tuple[str, Any]]:
    """Read a single record, or a table with a list or a mapping for each column, as pandas writes it."""
    if not isinstance(document[found.columns.among(document).image[0]], list | dict):
        return [("line 1", document)]
    rows: dict[Any, dict[str, Any]] = defaultdict(dict)
    for name, column in document.items():
        if isinstance(column, list | dict):
            for key, value in column.items() if isinstance(column, dict) else enumerate(column):
                rows[key][name] = value
    return [(f"row {key}", row) for key, row in rows.items()]


def _mapping(document: dict[str, Any], found: CaptionFile) -> None:
    if USUAL.among(document).image and not any(map(is_image_name, document)):
        raise NoColumns(list(document), found.columns)
    for image, value in document.items():
        where = repr(image[:80])
        if isinstance(value, dict):  # {"a.jpg": {"caption": ..., "split": ...}}
            fields = found.columns.among(value, found.titles)
            if value and found.columns.with_captions and not fields.captions:
                raise NoColumns(["image", *value], found.columns)
            split = as_split(value[fields.split], where) if fields.split else None
            captions = [text for name in fields.captions for text in as_captions(value[name], where)]
            found.entries.append(Entry(image, captions, split, context=context_of(value, found.columns)))
        else:
            found.entries.append(Entry(image, as_captions(value, where)))


def _get(record: dict[str, Any], *keys: str) -> Any:
    """The value of the first of these keys, as `plain` spells them."""
    return next((value for key in keys for name, value in record.items() if plain(name) == key), None)


def _are_records(value: Any, found: CaptionFile, titles: bool = False) -> bool:
    items = value if isinstance(value, list) else []
    return any(isinstance(item, dict) and found.columns.are_among(item, titles=titles) for item in items)


def _objects(parent: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    items = parent.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise FewcapError(f'"{key}" must be a list of objects')
    return [(f'item {number} of "{key}"', item) for number, item in enumerate(items, start=1)]
