"""The images that wait for a person's caption, in order, and what has been saved for them."""

import hashlib
import os
import random
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any

from fewcap.data.collection import Item, has_words
from fewcap.data.drafts import Draft
from fewcap.data.edits import Edit, EditsFile
from fewcap.data.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.source import Source
from fewcap.errors import FewcapError

BATCH, RECENT = 20, 500  # cards in one answer: of waiting images, and of saved ones
SPACING = 20  # places by which a draft is put back, for each earlier image that has the same one


class Desk:
    """An image goes by an id made from its name, so a page that outlives the server still means the same one."""

    def __init__(self, source: Source, items: Sequence[Item], drafts: Mapping[str, Draft]) -> None:
        self.source, self._drafts = source, drafts
        self._file = EditsFile(source.edits, source.folder)
        self._order = [item.name for item in items if item.accepted or not item.captions]
        self._names = {_id(name): name for name in self._order}
        random.Random(0).shuffle(self._order)  # neighbours in a folder are often alike
        self._order.sort(key=lambda name: drafts[name].confidence if name in drafts else -1)
        self._order = _spaced(self._order, drafts)
        self._suggested: dict[str, None] = {}
        self.note = "Least confident first" if drafts else "In random order"

    def put_first(self, suggested: Sequence[str]) -> None:
        self._suggested = dict.fromkeys(suggested)
        self._order = list(dict.fromkeys([*suggested, *self._order]))
        self.note = "Suggested images first"

    def path(self, id: str) -> Path | None:
        return self.source.folder / self._names[id] if id in self._names else None

    def waiting(self, seen: Set[str]) -> dict[str, Any]:
        """The next images with nothing saved, apart from those with these ids."""
        edits = self._edits()
        names = (name for name in self._order if name not in edits and _id(name) not in seen)
        return self._answer(list(islice(names, BATCH)), edits)

    def recent(self) -> dict[str, Any]:
        edits = self._edits()
        return self._answer(list(edits)[-RECENT:], edits)

    def save(self, id: str, text: str, offered: Sequence[str] = ()) -> dict[str, Any]:
        """No text removes the image's caption. `offered` has the drafts that the page showed, maybe another run's."""
        name, text = self._names[id], " ".join(text.split())
        check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters", "the caption")
        if text and not has_words(text):
            raise FewcapError("a caption needs at least one word")
        drafts = [*offered, *self._offers(name)]
        edits = self._edits()
        if (before := edits.pop(name, None)) and before.accepted:
            drafts.append(before.caption)
        if text:
            edits[name] = Edit(text, accepted=_wording(text) in map(_wording, drafts))
        self._file.save(name, edits.get(name))
        return self._answer([name], edits)

    def _edits(self) -> dict[str, Edit]:
        """Read each time, since an editor or another review may have changed them."""
        return {name: edit for name, edit in self._file.read().items() if _id(name) in self._names}

    def _offers(self, name: str) -> list[str]:
        return [draft.caption, *draft.alternatives] if (draft := self._drafts.get(name)) else []

    def _answer(self, names: list[str], edits: Mapping[str, Edit]) -> dict[str, Any]:
        cards = [
            {
                "id": _id(name),
                "name": name,
                "drafts": self._offers(name),
                "confidence": self._drafts[name].confidence if name in self._drafts else None,
                "suggested": name in self._suggested,
                "saved": vars(edits[name]) if name in edits else None,
            }
            for name in names
        ]
        return {"cards": cards, "done": len(edits), "total": len(self._names), "note": self.note}


def _spaced(names: list[str], drafts: Mapping[str, Draft]) -> list[str]:
    """Like images get one draft and one confidence, and a run of them wastes the reviewer's first corrections."""
    places, met = {name: place for place, name in enumerate(names)}, Counter[str]()
    for name in filter(drafts.__contains__, names):
        places[name] += SPACING * met[drafts[name].caption]
        met[drafts[name].caption] += 1
    return sorted(names, key=places.__getitem__)


def _id(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:20]


def _wording(caption: str) -> str:
    """What is left of a caption for a scorer. A draft with only its capitals or stops changed is still a draft."""
    return "".join(filter(str.isalnum, caption.casefold()))
