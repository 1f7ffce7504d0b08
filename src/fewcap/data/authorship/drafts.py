"""A generated caption, with what a person needs in order to judge it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Draft:
    caption: str
    confidence: float  # from 0 to 1. It ranks one model's captions, and is not a probability
    alternatives: tuple[str, ...] = ()  # the next best, in order
    unfamiliar: bool = False  # whether the image is unlike the collection's
    copied_from: str | None = None  # the described image whose caption it repeats
    unsure_words: tuple[str, ...] = ()  # its names, objects and attributes that nothing supports
    written_by: str = ""  # the source that proposed it
    unanswered: bool = False  # whether the large model was asked and gave no caption

    @property
    def flags(self) -> list[str]:
        raised = {"unfamiliar": self.unfamiliar, "copied": self.copied_from is not None, "unsure": self.unsure_words}
        return [name for name, value in (raised | {"unanswered": self.unanswered}).items() if value]

    def flag_notes(self) -> list[str]:
        """The flags with their details, for a person or a table's cell."""
        details = {"copied": f" from {self.copied_from}", "unsure": f": {', '.join(self.unsure_words)}"}
        return [flag + details.get(flag, "") for flag in self.flags]

    def unless(self, is_rejected: Callable[[str], bool]) -> "Draft":
        """Without the rejected captions. An alternative that takes first place is unchecked, so its confidence is 0."""
        others = tuple(text for text in self.alternatives if not is_rejected(text))
        if not is_rejected(self.caption):
            return replace(self, alternatives=others)
        caption = "".join(others[:1])
        return Draft(
            caption, 0.0, others[1:], self.unfamiliar, None, tuple(w for w in self.unsure_words if w in caption)
        )

    def record(self) -> dict[str, Any]:
        """What a line of output says of it."""
        details = {
            "copied_from": self.copied_from,
            "unsure_words": list(self.unsure_words),
            "written_by": self.written_by,
        }
        record = {"caption": self.caption, "confidence": self.confidence, "flags": self.flags}
        return record | {name: value for name, value in details.items() if value}

    @classmethod
    def restore(cls, record: Mapping[str, Any]) -> "Draft":
        return cls(
            str(record["caption"]),
            float(record["confidence"]),
            unfamiliar="unfamiliar" in record.get("flags", ()),
            copied_from=record.get("copied_from"),
            unsure_words=tuple(record.get("unsure_words", ())),
            written_by=str(record.get("written_by", "")),
            unanswered="unanswered" in record.get("flags", ()),
        )
