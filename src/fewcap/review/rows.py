"""What the page knows of one image."""

import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fewcap.data.drafts import Draft
from fewcap.data.edits import Edit
from fewcap.data.items import has_words
from fewcap.data.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.errors import FewcapError

Origin = Literal["none", "draft", "accepted", "written", "corrected", "own"]
WAITING = ("none", "draft")


@dataclass(slots=True, eq=False)
class Row:
    """Call `settle` after any change to the fields above `texts`."""

    name: str
    own: Sequence[str]  # a person's captions, from the user's files
    passed: str  # an accepted draft, from an export among those files
    context: Mapping[str, str]
    draft: Draft | None = None
    earlier: str | None = None  # the previous run's draft, where that was another
    wrong: bool = False  # whether the audit marks its draft so
    edit: Edit | None = None
    texts: Sequence[str] = ()  # one for each of `own`, empty if it was removed, and then any others
    source: Origin = "none"
    confidence: float | None = None  # these two are the draft's, while it is the caption
    flags: Sequence[str] = ()
    haystack: str = ""

    def settle(self) -> None:
        edit, draft, texts = self.edit, self.draft, self.own
        if edit and not edit.accepted:
            corrects = dict(edit.corrects)
            texts = [corrects.pop(text, text) for text in texts]
            texts += [text for text in dict.fromkeys([*corrects.values(), *edit.added]) if text and text not in texts]
        if edit and texts != self.own:
            self.texts, self.source = texts, "corrected" if edit.corrects else "written"
        elif texts:
            self.texts, self.source = texts, "own"
        elif accepted := (edit.caption if edit else self.passed):
            self.texts, self.source = [accepted], "accepted"
        else:
            self.texts, self.source = ([draft.caption], "draft") if draft and draft.caption else ([], "none")
        self.confidence, self.flags = None, ()
        if draft and self.source in ("draft", "accepted") and self.texts[0] == draft.caption:
            self.confidence, self.flags = draft.confidence, draft.flags + ["wrong"] * self.wrong
        self.haystack = "\n".join([self.name, *self.texts, *self.context.values()]).casefold()

    @property
    def id(self) -> str:
        return id_of(self.name)

    @property
    def stamp(self) -> int:
        """Changes with what the page shows as its caption."""
        return zlib.crc32(ascii((self.source, *self.texts)).encode())

    def edit_for(self, texts: Sequence[str], accepted: bool) -> Edit | None:
        """The edit after which it has these texts. With none, it is as the user's files have it."""
        texts, count = [tidy(text) for text in texts], len(self.own)
        for text in filter(None, texts):
            check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters", "the caption")
            if not has_words(text):
                raise FewcapError("a caption needs at least one word")
        corrects = tuple((old, new) for old, new in zip(self.own, texts, strict=False) if tidy(old) != new)
        added = list(dict.fromkeys(text for text in texts[count:] if text and text not in texts[:count]))
        if not any(texts) or not (corrects or added):
            return None
        return Edit("".join(added[:1]), accepted and not count and len(added) == 1, tuple(added[1:]), corrects)

    def card(self) -> dict[str, Any]:
        draft = None if self.own else self.draft  # a model's words must not become a correction, which can judge
        return {
            "id": self.id,
            "stamp": self.stamp,
            "name": self.name,
            "source": self.source,
            "texts": self.texts,
            "own": self.own,
            "saved": bool(self.edit),
            "context": list(self.context.items()),
            "confidence": self.confidence,
            "flags": self.flags,
            "drafts": list(filter(None, [draft.caption, *draft.alternatives])) if draft else [],
            "unsure": draft.unsure_words if draft else [],
            "copied_from": draft and draft.copied_from,
            "earlier": self.earlier,
        }


def id_of(name: str) -> str:
    """It fits in an address, and means the same image to any server."""
    return os.fsencode(name).hex()


def name_of(id: str) -> str:
    try:
        return os.fsdecode(bytes.fromhex(id))
    except ValueError:
        raise FewcapError("this image is not in the collection") from None


def tidy(text: str) -> str:
    """Line breaks stay."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def wording(caption: str) -> str:
    """What is left of a caption for a scorer. A draft with only its capitals or stops changed is still a draft."""
    return "".join(filter(str.isalnum, caption.casefold()))
