"""COCO's two kinds of file: results, and annotations."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from fewcap.data.collection.names import NameIndex
from fewcap.data.formats import read_captions
from fewcap.data.images.files import BadImage, reading, with_pillow
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import some

_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})")


def results(records: Iterable[tuple[str, Mapping[str, Any]]], ids: Mapping[str, str | int]) -> Iterator[str]:
    yield "["
    for number, (name, record) in enumerate(records):
        row = {"image_id": ids.get(name, _id_in(name) or name), "file_name": name, **record}
        yield ",\n " * bool(number) + json.dumps(row)
    yield "]\n"


def listed_ids(path: Path, names: list[str]) -> dict[str, str | int]:
    """Each image's id, as a COCO or Karpathy file gives it."""
    listed = {entry.image: entry.id for entry in read_captions(path).entries if entry.id is not None}
    index = NameIndex(listed)
    with naming(path):
        found = {name: index.find(name) for name in names}
        if absent := [name for name, written in found.items() if written is None]:
            raise FewcapError(f"it has no id for {some(absent)}")
    return {name: listed[written] for name, written in found.items() if written}


def annotations(catalogues: Sequence[Catalogue]) -> bytes:
    """Images keep the ids that their caption file gave them, and the others get numbers that none has.

    Each of several fields has annotations of its own, with its name in place of "caption".
    """
    catalogue = catalogues[0]
    ids: dict[str, str | int] = {}
    taken = {str(entry.id) for entry in catalogue.listed.captions.entries}
    owners: dict[str, str] = {}
    for entry in catalogue.listed.captions.entries:
        if (
            (name := catalogue.listed.images.get(entry.image))
            and entry.id is not None
            and owners.setdefault(str(entry.id), name) == name
        ):
            ids.setdefault(name, entry.id)
    for name in catalogue.images:
        if name not in ids and (number := _id_in(name)) and str(number) not in taken:
            ids[name] = number
            taken.add(str(number))
    free, images, captions = (n for n in count(1) if str(n) not in taken), [], list[dict[str, Any]]()
    for item in catalogue.listed.items:
        number = ids[item.name] if item.name in ids else next(free)
        facts = catalogue.facts(item) | _size(catalogue.images[item.name])
        images.append(facts | {"id": number, "file_name": item.name})
        for field, row in ((one.source.field, row) for one in catalogues for row in one.rows(item.name)):
            text = {field or "caption": row.pop("caption")}
            captions.append({"id": len(captions) + 1, "image_id": number, **text, **row})
    document = {"info": {}, "licenses": [], "type": "captions", "images": images, "annotations": captions}
    return (json.dumps(document, indent=1) + "\n").encode()


def _id_in(name: str) -> Any:
    numbered = _COCO_NAME.fullmatch(PurePosixPath(name).stem)
    return int(numbered[1]) if numbered else None


def _size(path: Path) -> dict[str, int]:
    with suppress(BadImage), reading(path) as opened:
        return dict(zip(("width", "height"), with_pillow(*opened).size, strict=True))
    return {}
