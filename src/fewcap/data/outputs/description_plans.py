"""What an export does to one field of an image or an XMP sidecar, and what it then reports."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fewcap.data.authorship.authors import AttributedCaption, Author
from fewcap.data.formats.photos.embedded import best_of
from fewcap.data.formats.photos.fields import PhotoField
from fewcap.data.formats.photos.xmp import Description, with_description, without_description, writable
from fewcap.data.images.files import BadImage
from fewcap.runtime.progress import counted, log, some


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The change to one file."""

    before: Author | None = None  # whose caption it holds now
    kept: Author | None = None  # whose caption stays, in which case nothing new is written
    new: AttributedCaption | None = None  # the caption to write
    removes: bool = False  # whether what fewcap wrote earlier goes
    drops_draft: bool = False  # whether a model's text is to leave the file
    is_current: bool = False  # whether it holds the new caption already

    @property
    def changes(self) -> bool:
        return bool(self.new or self.removes)

    def applied_to(self, packet: bytes, field: PhotoField) -> bytes | None:
        """The changed XMP packet, or None if it would hold nothing."""
        if self.new:
            return with_description(packet, self.new.texts[0], self.new.author, self.new.confidence, field)
        return without_description(packet, field)


def plan_for(present: Description, caption: AttributedCaption | None, replaces: Callable[[str, Author], bool]) -> Plan:
    best = best_of(present)
    before, is_theirs = best[1] if best else None, bool(best and not present.is_ours(best[0]))
    if not (present.mark and any(map(present.is_ours, [*present.texts, *present.others]))):
        if is_theirs:
            return Plan(before=before, kept=before)
        return Plan(new=caption, removes=bool(present.mark and replaces(*present.mark)))
    author, is_wanted = present.mark[1], bool(caption and present.is_ours(writable(caption.texts[0])))
    may_go = replaces(*present.mark)
    drops_draft = may_go and author != Author.WRITTEN and not is_wanted
    if is_theirs:  # an unwanted draft goes from beside a person's description too, since it may hide that
        removes = drops_draft or (may_go and not caption)
        return Plan(before=before, kept=before, removes=removes, drops_draft=drops_draft)
    is_current = bool(is_wanted and caption and caption.author == before)
    if may_go or is_current:
        return Plan(before=before, new=caption, removes=may_go, drops_draft=drops_draft, is_current=is_current)
    return Plan(before=before, kept=before)


@dataclass
class Outcome:
    """What an export did to each image, by name."""

    authors: dict[str, Author] = field(default_factory=dict)  # whose caption it holds
    kept: list[str] = field(default_factory=list)  # those that keep a caption in place of the exported one
    failures: dict[str, str] = field(default_factory=dict)  # the reasons
    drafts_left: list[str] = field(default_factory=list)  # the files that hold a draft that was to be removed
    written: list[str] = field(default_factory=list)  # those that hold the exported caption

    def done(self, name: str, plan: Plan, caption: AttributedCaption | None) -> None:
        if author := plan.new.author if plan.new else plan.kept:
            self.authors[name] = author
        if plan.new:
            self.written.append(name)
        elif caption:
            self.kept.append(name)

    def failed(self, name: str, plan: Plan, error: Exception) -> None:
        if plan.before:
            self.authors[name] = plan.before
        if plan.changes and not plan.is_current:
            reason = error.reason if isinstance(error, BadImage) else getattr(error, "strerror", None) or str(error)
            self.failures[name] = reason.strip().partition("\n")[0]
        if plan.drops_draft:
            self.drafts_left.append(name)

    def log(self, noun: str, what: object = "description") -> None:
        if self.kept:
            log.info("Kept the %s already in %s: %s", what, counted(len(self.kept), noun), some(self.kept))
        for reason in dict.fromkeys(self.failures.values()):
            names = [name for name, cause in self.failures.items() if cause == reason]
            log.warning("Left %s unchanged (%s): %s", counted(len(names), noun), reason, some(names))
        if left := list(dict.fromkeys(self.drafts_left)):  # all are named, since someone must see to each
            log.warning(
                "A draft that should be removed is still in %s: %s", counted(len(left), "file"), ", ".join(left)
            )
