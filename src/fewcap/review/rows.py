"""What the page knows of one image."""

import os
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import Edit
from fewcap.data.authorship.present import present_caption, wording
from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.collection.items import has_words
from fewcap.runtime.errors import FewcapError

Origin = Literal["none", "draft", "accepted", "written", "corrected", "own"]
WAITING = ("none", "draft")
ORIGINS: dict[Author | None, Origin] = {None: "none", Author.MODEL: "draft", Author.ACCEPTED: "accepted"}


@dataclass(slots=True, eq=False)
class Row:
    """Call `settle` after any change to the fields above `texts`."""

    name: str
    own: Sequence[str]  # a person's captions, from the user's files
    passed: str  # an accepted draft, from an export among those files
    context: Mapping[str, str]
    draft: Draft | None = None
    earlier: str | None = None  # the previous run's draft, where that was another
    rejected: Collection[str] = ()  # the `wording` of the drafts that a person has rejected
    edit: Edit | None = None
    refitted: float | None = None  # the draft's confidence, once that is refitted to the person's marks
    texts: Sequence[str] = ()  # one for each of `own`, empty if it was removed, and then any others
    source: Origin = "none"
    confidence: float | None = None  # these two are the draft's, while it is the caption
    flags: Sequence[str] = ()
    haystack: str = ""

    def settle(self) -> None:
        edit, draft = self.edit, self.draft
        self.texts, author = present_caption(self.own, self.passed, edit, draft.caption if draft else "", self.rejected)
        if author != Author.WRITTEN:
            self.source = ORIGINS[author]
        elif edit and self.texts != self.own:
            self.source = "corrected" if edit.corrects else "written"
        else:
            self.source = "own"
        self.confidence, self.flags = None, ["wrong"] if not author and self._rejected_draft() else ()
        if draft and self.source in ("draft", "accepted") and self.texts[0] == draft.caption:
            self.confidence, self.flags = self.rating, draft.flags
        self.haystack = "\n".join([self.name, *self.texts, *self.context.values()]).casefold()

    @property
    def rating(self) -> float:
        """Its draft's confidence, or -1 if it has none."""
        return -1 if not self.draft else self.draft.confidence if self.refitted is None else self.refitted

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
        # A caption that the edit corrects in another of the user's files must not come back when that file is read.
        corrects += tuple((old, "") for old, _ in (self.edit.corrects if self.edit else ()) if old not in self.own)
        return Edit(
            "".join(added[:1]), accepted and not (count or corrects) and len(added) == 1, tuple(added[1:]), corrects
        )

    def card(self) -> dict[str, Any]:
        draft = None if self.own else self.draft  # a model's words must not become a correction, which can judge
        offered = [draft.caption, *draft.alternatives] if draft else []
        return {
            "id": self.id,
            "stamp": self.stamp,
            "name": self.name,
            "source": self.source,
            "texts": self.texts,
            "own": self.own,
            "saved": bool(self.edit),
            "confidence": self.confidence,
            "flags": self.flags,
            "drafts": [text for text in offered if text and wording(text) not in self.rejected],
            "rejected": self._rejected_draft() if self.source == "none" else None,
            "unsure": draft.unsure_words if draft else [],
            "disagrees": draft.disagrees if draft else [],
            "written_by": draft and draft.written_by,
            "copied_from": draft and draft.copied_from,
            "earlier": self.earlier,
        }

    def _rejected_draft(self) -> str | None:
        return (
            self.draft.caption
            if self.draft and self.rejected and wording(self.draft.caption) in self.rejected
            else None
        )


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
