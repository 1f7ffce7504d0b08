"""One JSON document: COCO's, Karpathy's, a list of records (as COCO results are) or a plain mapping."""

from collections import defaultdict
from typing import Any

from fewcap.data.formats.entries import (
    CaptionFile,
    Entry,
    as_captions,
    as_name,
    as_split,
    entry_from_record,
    load_json,
)
from fewcap.errors import FewcapError


def read_json(text: str) -> CaptionFile:
    document = load_json(text)
    if isinstance(document, list):
        return CaptionFile([entry_from_record(item, f"item {n}") for n, item in enumerate(document, start=1)])
    if not isinstance(document, dict):
        raise FewcapError("it holds neither a JSON object nor a list")
    if "annotations" in document:
        return _coco(document)
    if "images" in document:
        return CaptionFile([_karpathy(*found) for found in _objects(document, "images")], complete=True)
    return CaptionFile([Entry(image, as_captions(value, repr(image))) for image, value in document.items()])


def _coco(document: dict[str, Any]) -> CaptionFile:
    captions: dict[str, list[str]] = defaultdict(list)
    for where, annotation in _objects(document, "annotations"):
        captions[as_name(annotation.get("image_id"), where)] += as_captions(annotation.get("caption"), where)
    names = {
        as_name(image.get("id"), where): as_name(image.get("file_name", image.get("id")), where)
        for where, image in _objects(document, "images")
    }
    return CaptionFile([Entry(names.get(key) or key, captions[key], id=key) for key in names | captions])


def _karpathy(where: str, image: dict[str, Any]) -> Entry:
    name = as_name(image.get("filename", image.get("file_name")), where)
    captions = []
    for _, sentence in _objects(image, "sentences"):
        tokens = as_captions(sentence.get("tokens"), where)
        captions += as_captions(sentence.get("raw", " ".join(tokens)), where)
    number = image.get("cocoid", image.get("imgid"))
    return Entry(
        f"{image['filepath']}/{name}" if image.get("filepath") else name,
        captions,
        as_split(image.get("split"), where),
        None if number is None else str(number),
    )


def _objects(parent: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    items = parent.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise FewcapError(f'"{key}" must be a list of objects')
    return [(f'item {number} of "{key}"', item) for number, item in enumerate(items, start=1)]
