"""Finding what people have changed in their files since fewcap last wrote or read them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewcap.data.authorship.audit_files import AuditFiles
from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.edits import Edit
from fewcap.data.authorship.present import one_line, wording
from fewcap.data.authorship.record import Record
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.collection.items import has_words
from fewcap.data.formats.entries import CaptionFile, Entry
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, some

ROUNDING = 0.006  # a spreadsheet may save a confidence with two decimals
FEW = 4


class Changes:
    """Making one changes `record` in memory only. `keep` writes what was found."""

    def __init__(self, record: Record, with_edits: bool = True) -> None:
        self.record, self._saved = record, record.edits.read() if with_edits else {}
        self.edits = dict(self._saved)  # as they are with the changes
        self.texts: dict[str, list[str]] = {}  # people's texts in the caption file, even outdated ones
        self.unknown: list[str] = []  # images whose rows are marked as a model's, with a text that is not on record
        self._facts: dict[tuple[str, Path], dict[str, Any]] = defaultdict(dict)  # by kind and place
        self._twice: list[str] = []
        self._described = self._corrected = (
            0  # the images with people's captions in an export, and with other words now
        )
        self._places: dict[Path, None] = {}  # those that changed an edit

    def read_audits(self) -> None:
        """Those of all the collection's runs that are still there."""
        for files in map(AuditFiles, list(self.record.runs)):
            try:
                verdicts = files.verdicts(files.groups(), strict=False) if files.table.exists() else {}
            except FewcapError as error:
                log.warning("%s", error)
                continue
            for name, (draft, right, correction) in verdicts.items():
                if self._draft_like(name, draft) is None:  # another collection's run has taken the folder
                    continue
                self._reject(files.table, name, draft, right is False)
                before = self.record.seen[files.table].get(name, [])
                if correction and [correction] != before:
                    if wording(correction) == wording(draft):
                        self._accept(files.table, name, correction)
                    else:
                        typed = [text for text in before if wording(text) != wording(draft)]
                        self._take(files.table, name, typed, [correction])
                    self._state("seen", files.table, name, [correction])

    def read_captions(self, listed: CaptionFile, names: Mapping[str, str], is_image_folder: bool = False) -> None:
        """Give each entry its true author, and take outdated and rejected texts out. `names` has each one's image.

        With `is_image_folder` these are the collection's own files, whose new captions need no copy in the edits.
        """
        place, record, by_image = listed.path.resolve(), self.record, defaultdict[str, list[int]](list)
        for number, entry in enumerate(listed.entries):
            if name := names.get(entry.image):
                by_image[name].append(number)
        is_ours, self.texts = self._is_from_known_drafts(listed.entries, names), {}
        is_export = (place in record.exports or place == record.folder) and not is_image_folder
        marked = {entry.file for entry in listed.entries if entry.is_marked}  # an export's blank rows have no mark
        for name, numbers in by_image.items():
            entries = [self._with_true_author(place, name, listed.entries[number], is_ours) for number in numbers]
            if any(name in known for known in (self.edits, record.drafts, record.written, record.replaced)):
                entries = self._compared(place, name, entries, is_export, any(e.file in marked for e in entries))
            for number, entry in zip(numbers, entries, strict=True):
                listed.entries[number] = entry
        if self._twice:
            advice = "so both captions are kept. Remove one on the review page"
            count, images = counted(len(self._twice), "image"), some(self._twice)
            log.warning("People gave new captions to %s in two places, %s: %s", count, advice, images)
            self._twice = []

    def keep(self) -> None:
        """Where edits cannot be saved, the same changes are found again next time. Rejections are kept even there."""
        if self._corrected > max(FEW, self._described / 2):
            return  # it is another set of captions, such as a translation, and must not take the place of the first
        record, edits = self.record, {n for n in {*self._saved, *self.edits} if self._saved.get(n) != self.edits.get(n)}
        if edits and record.is_writable:
            with record.edits.lock():
                now = record.edits.read()
                if any(now.get(name) != self._saved.get(name) for name in edits):
                    return  # another process was first
                label = f"Took {counted(len(edits), 'caption')} from {some([path.name for path in self._places])}"
                record.save_edits(label, {name: (now.get(name), self.edits.get(name)) for name in sorted(edits)})
        for (kind, place), images in self._facts.items():
            if kind == "rejected" or record.is_writable:
                record.add(kind, images, place)
        self._saved, self._facts = dict(self.edits), defaultdict(dict)

    def _is_from_known_drafts(self, entries: list[Entry], names: Mapping[str, str]) -> bool:
        """Whether a table was made from drafts on record. If not, a draft there cannot be told from a correction."""
        rows = [(e, names.get(e.image, "")) for e in entries if e.is_marked and e.author != Author.WRITTEN]
        rows = [(entry, name) for entry, name in rows if name in self.record.drafts]
        agree = sum(entry.confidence is None or bool(self._drafts_as_sure(name, entry)) for entry, name in rows)
        return bool(rows) and 2 * agree >= len(rows)

    def _with_true_author(self, place: Path, name: str, entry: Entry, is_ours: bool) -> Entry:
        if not entry.is_marked or entry.author == Author.WRITTEN:
            return entry
        if not entry.captions:  # a person has emptied the cell
            edit = self.edits.get(name)
            accepted = [edit.caption] if entry.author == Author.ACCEPTED and edit and edit.accepted else []
            for removed in accepted or self._drafts_as_sure(name, entry)[-1:] * is_ours:
                self._reject(place, name, removed, True)
            return entry
        like, written = (
            {text: self._draft_like(name, text) for text in entry.captions},
            self.record.written.get(name, ()),
        )
        if typed := [text for text, draft in like.items() if draft is None and (is_ours or text in written)]:
            return replace(entry, captions=typed, author=Author.WRITTEN)
        text, draft = next(iter(like.items()))
        if draft is None:
            self.unknown += [name] * (entry.author == Author.MODEL)
        elif one_line(draft) == one_line(text) and not (is_ours and self._held_another(name, entry, draft)):
            self._reject(place, name, draft, False)
        elif is_ours:
            self._accept(place, name, text)
            return replace(entry, author=Author.ACCEPTED)
        return entry

    def _held_another(self, name: str, entry: Entry, draft: str) -> bool:
        """Whether the row's marks are of another draft. A person who corrects a choice may well type an earlier one."""
        edit, as_sure = self.edits.get(name), self._drafts_as_sure(name, entry)
        if entry.author == Author.ACCEPTED:
            return bool(
                edit and edit.accepted and edit.caption != draft and draft not in self.record.replaced.get(name, ())
            )
        return bool(as_sure) and draft not in as_sure

    def _compared(self, place: Path, name: str, entries: list[Entry], is_export: bool, is_marked: bool) -> list[Entry]:
        """Take any change that a person has made to the image's captions here, and leave out the outdated ones."""
        record, edit = self.record, self.edits.get(name)
        written = [entry for entry in entries if entry.author == Author.WRITTEN]
        typed = [entry for entry in written if not entry.is_copy]
        texts = list(dict.fromkeys(t for e in typed for t in e.captions if has_words(t) and not is_boilerplate(t)))
        self.texts[name], before = texts, record.seen[place].get(name)
        is_emptied = any(entry.is_marked and not entry.captions for entry in written)
        may_remove = is_emptied or (is_marked and before is not None)
        if before is None and is_export:
            before = []
        elif before is None and (is_marked or (edit and record.has_sidecar(name) and any(e.file for e in typed))):
            # It is a renamed or downloaded export, so only a text that was never exported is new.
            is_changed = not _lines(record.written.get(name, ())) >= _lines(texts)
            before = record.latest.get(name, []) if is_changed or is_emptied else texts
        self._described += bool(before)
        if before is not None and _lines(texts) != _lines(before) and (texts or is_emptied):
            if edit and _lines(texts) - _lines(before) and self._is_after_the_edit(place, name, typed):
                before, may_remove = self._as_the_page_showed(name, edit, before, texts), False
            self._take(place, name, before, texts, may_remove=may_remove, is_copy=is_export or is_marked)
            self._state("seen", place, name, texts)
        edit, rejected = self.edits.get(name), record.rejected(name)
        outdated = _lines(record.replaced.get(name, ())) - _lines(edit.texts if edit else ())

        def stays(entry: Entry, text: str) -> bool:
            is_copy = before is not None or is_marked or entry.is_copy
            if entry.author == Author.MODEL or not (outdated or rejected):
                return True
            is_rejected = entry.author == Author.ACCEPTED and wording(text) in rejected
            return not (is_rejected or (is_copy and one_line(text) in outdated))

        return [replace(entry, captions=[text for text in entry.captions if stays(entry, text)]) for entry in entries]

    def _take(
        self,
        place: Path,
        name: str,
        before: Sequence[str],
        now: Sequence[str],
        may_remove: bool = False,
        is_copy: bool = False,
    ) -> None:
        """A place that held `before` now holds `now`. Make the same change to the edit, so that every file has it.

        A caption that is merely missing is removed only with `may_remove`, since some formats hold just one. If the
        place `is_copy` of the user's own files, a change to one of their captions becomes a correction of it.
        """
        edit = self.edits.get(name)
        edit = edit if edit and not edit.accepted else Edit("")
        current, earlier = {one_line(text): text for text in edit.texts}, _lines(self.record.replaced.get(name, ()))
        new = [text for text in now if one_line(text) not in _lines([*before, *current])]
        gone = [text for text in before if one_line(text) not in _lines(now)]
        swaps, corrects, added = {}, dict(edit.corrects), list[str]()
        for old, text in zip(gone, new + [""] * len(gone) * may_remove, strict=False):
            if one_line(old) in current:
                swaps[current[one_line(old)]] = text
            elif one_line(old) in earlier or (is_copy and old in corrects):  # it has been changed elsewhere too
                added += filter(None, [text])
            elif is_copy and text:
                corrects[old] = text
                self._corrected += 1
        added += new[len(gone) :] if is_copy or _lines(before) <= earlier | current.keys() else []
        if not (swaps or added or corrects != dict(edit.corrects)):
            return
        if is_twice := bool(added and current and not swaps and not current.keys() & _lines(now)):
            self._twice.append(name)
        kept = [swaps.get(text, text) for text in edit.added]
        texts = list(filter(None, [*added, *kept] if is_twice else [*kept, *added]))
        pairs = tuple((old, swaps.get(text, text)) for old, text in corrects.items())
        self._set(place, name, Edit("".join(texts[:1]), False, tuple(texts[1:]), pairs) if texts or pairs else None)

    def _as_the_page_showed(self, name: str, edit: Edit, before: list[str], now: list[str]) -> list[str]:
        """The place's texts with the edit made, so that what a person has typed there since takes the edit's place."""
        if _lines(before) <= _lines([*edit.texts, *self.record.replaced.get(name, ())]):
            return [*edit.texts, *before]
        return [text if text in now else dict(edit.corrects).get(text) or text for text in before]

    def _accept(self, place: Path, name: str, text: str) -> None:
        """A person has changed only a draft's capitals or punctuation, or has put another draft in its place."""
        edit = self.edits.get(name)
        if (not edit or edit.accepted) and text not in self.record.replaced.get(name, ()):
            self._set(place, name, Edit(text, accepted=True))

    def _is_after_the_edit(self, place: Path, name: str, entries: list[Entry]) -> bool:
        """Whether the page showed this place when it saved the edit, and the place has been written to since."""
        saved = self.record.edited_at.get((place, name))
        return saved is not None and all((place / e.file).stat().st_mtime_ns >= saved for e in entries if e.captions)

    def _set(self, place: Path, name: str, edit: Edit | None) -> None:
        if states := self.record.replacements({name: (self.edits.pop(name, None), edit)}).get(name):
            self._state("replaced", place, name, states)
        self.edits |= {name: edit} if edit else {}
        self._places[place] = None

    def _reject(self, place: Path, name: str, draft: str, is_rejected: bool) -> None:
        if ((place, draft) in self.record.rejections.get(name, ())) != is_rejected:
            self._state("rejected", place, name, {draft: is_rejected})

    def _state(self, kind: str, place: Path, name: str, value: Any) -> None:
        earlier = self._facts[kind, place].get(name)
        self._facts[kind, place][name] = earlier | value if isinstance(earlier, dict) else value
        self.record.learn(kind, {name: value}, place)

    def _draft_like(self, name: str, text: str) -> str | None:
        """The draft on record, or the accepted one, that this text is or has the wording of."""
        edit = self.edits.get(name)
        known = [draft for draft, _ in self.record.drafts.get(name, ())] + (
            [edit.caption] if edit and edit.accepted else []
        )
        exact = next((draft for draft in known if one_line(draft) == one_line(text)), None)
        return exact or next((draft for draft in known if wording(draft) == wording(text)), None)

    def _drafts_as_sure(self, name: str, entry: Entry) -> list[str]:
        """The drafts on record that have the row's confidence, with the closest last."""
        if entry.confidence is None:
            return []
        gaps = [(abs(confidence - entry.confidence), draft) for draft, confidence in self.record.drafts.get(name, ())]
        return [draft for gap, draft in sorted(gaps, key=lambda pair: -pair[0]) if gap <= ROUNDING]


def _lines(texts: Iterable[str]) -> set[str]:
    return set(map(one_line, texts))
