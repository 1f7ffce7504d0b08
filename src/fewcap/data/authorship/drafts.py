"""A generated caption, with what a person needs in order to judge it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

GIVEN = "given"  # what a cell is `written_by` if it came with the image


@dataclass(frozen=True)
class Draft:
    caption: str
    confidence: float  # from 0 to 1. It ranks one model's captions, and is not a probability
    alternatives: tuple[str, ...] = ()  # the next best, in order
    unfamiliar: bool = False  # whether the image is unlike the collection's
    copied_from: str | None = None  # the described image whose caption it repeats
    unsure_words: tuple[str, ...] = ()  # its names that nothing supports, or a field's values that are in doubt
    written_by: str = ""  # the source that proposed it
    unanswered: bool = False  # whether the large model was asked and gave no caption
    disagrees: tuple[str, ...] = ()  # the row's other fields that it contradicts
    provisional: bool = False  # whether it is a first draft, which the run will replace when it ends
    fields: Mapping[str, "Draft"] = field(default_factory=dict, hash=False)  # each one's, where a model has several

    @classmethod
    def of_fields(cls, fields: Mapping[str, "Draft"]) -> "Draft":
        """A whole row's. Its own caption, confidence and flags are those of the first field."""
        return replace(next(iter(fields.values())), fields=fields)

    @property
    def flags(self) -> list[str]:
        raised = {"unfamiliar": self.unfamiliar, "copied": self.copied_from is not None, "unsure": self.unsure_words}
        raised |= {"unanswered": self.unanswered, "disagrees": self.disagrees, "provisional": self.provisional}
        return [name for name, value in raised.items() if value]

    def flag_notes(self) -> list[str]:
        """The flags with their details, for a person or a table's cell."""
        details = {"copied": f" from {self.copied_from}", "unsure": f": {', '.join(self.unsure_words)}"}
        details["disagrees"] = f" with {', '.join(self.disagrees)}"
        return [flag + details.get(flag, "") for flag in self.flags]

    def unless(self, is_rejected: Callable[[str], bool]) -> "Draft":
        """Without the rejected captions. An alternative that takes first place is unchecked, so its confidence is 0."""
        others = tuple(text for text in self.alternatives if not is_rejected(text))
        if not is_rejected(self.caption):
            return replace(self, alternatives=others)
        caption = "".join(others[:1])
        unsure = tuple(word for word in self.unsure_words if word in caption)
        return Draft(caption, 0.0, others[1:], self.unfamiliar, None, unsure, provisional=self.provisional)

    def record(self) -> dict[str, Any]:
        """What a line of output says of it."""
        if self.fields:
            return {"fields": {name: draft.record() for name, draft in self.fields.items()}}
        details = {
            "copied_from": self.copied_from,
            "unsure_words": list(self.unsure_words),
            "disagrees_with": list(self.disagrees),
            "written_by": self.written_by,
        }
        record = {"caption": self.caption, "confidence": self.confidence, "flags": self.flags}
        return record | {name: value for name, value in details.items() if value}

    @classmethod
    def restore(cls, record: Mapping[str, Any]) -> "Draft":
        if "fields" in record:
            return cls.of_fields({name: cls.restore(one) for name, one in record["fields"].items()})
        return cls(
            str(record["caption"]),
            float(record["confidence"]),
            unfamiliar="unfamiliar" in record.get("flags", ()),
            copied_from=record.get("copied_from"),
            unsure_words=tuple(record.get("unsure_words", ())),
            written_by=str(record.get("written_by", "")),
            unanswered="unanswered" in record.get("flags", ()),
            disagrees=tuple(record.get("disagrees_with", ())),
            provisional="provisional" in record.get("flags", ()),
        )
