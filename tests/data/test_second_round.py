"""Any sequence of edit, audit, train, export, edit the export and reopen keeps three rules.

1. A person's latest words are never lost or replaced.
2. A rejected draft is in no later output.
3. Every count that fewcap shows matches the files.

All is the real code but the model, which is a table of drafts.
"""

import csv
import io
import json
import os
import re
import shutil
import zlib
from collections import Counter
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from unittest.mock import patch

import openpyxl
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pictures import picture
from PIL import Image
from reviewing import Client

from fewcap.cli.main import app
from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import USUAL
from fewcap.review.rows import id_of
from fewcap.runs.stored.draft_store import hand_out, source_of

PICKS = st.integers(0, 11)
TABLES = ".csv", ".xlsx"


def draft_of(path, model):
    """Each model has two drafts for a picture, so a rejected one would come back after training."""
    code = zlib.crc32(Image.open(path).tobytes())
    first, second = (f"Draft {code:x} number {(model + n) % 2}." for n in range(2))
    return Draft(first, round(0.1 + 0.1 * (model % 8) + code % 50 / 1000, 3), (second,))


def read_rows(path):
    if path.suffix == ".xlsx":
        return [["" if cell is None else cell for cell in row] for row in openpyxl.load_workbook(path).active.values]
    return list(csv.reader(io.StringIO(path.read_text("utf-8-sig"), newline="")))


def write_rows(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        csv.writer(text := io.StringIO()).writerows(rows)
        path.write_text(text.getvalue(), "utf-8")


class SecondRound(RuleBasedStateMachine):
    @initialize(in_sidecars=st.booleans())
    def begin(self, in_sidecars):
        self.home, self.numbers, self.models = Path(mkdtemp()), count(), count()
        self.images, self.runs, self.page, self.tables = self.home / "photos", [], None, []
        self.images.mkdir()
        for _ in range(4):
            self.add_image()
        # What a user would expect: each image's latest words, and the drafts that were rejected or accepted.
        self.words, self.rejected, self.accepted = {self.names[0]: "My own words."}, set(), {}
        self.captions = None if in_sidecars else self.home / "captions.csv"
        if in_sidecars:
            (self.images / self.names[0]).with_suffix(".txt").write_text("My own words.\n")
        else:
            write_rows(self.captions, [["image", "caption"], *self.words.items()])
        self.model = patch("fewcap.load", lambda run, **_: self.load(run))
        self.model.start()
        self.train(None)

    def teardown(self):
        if hasattr(self, "model"):
            self.close_page()
            self.model.stop()
            shutil.rmtree(self.home)

    @property
    def names(self):
        return sorted(path.name for path in self.images.glob("*.png"))

    def load(self, run):
        model = int(run.name.removeprefix("run"))
        return SimpleNamespace(_asker=None, draft=lambda paths, context: [draft_of(path, model) for path in paths])

    def cli(self, *arguments):
        with redirect_stdout(printed := io.StringIO()):
            app(list(map(str, arguments)), standalone_mode=False)
        return printed.getvalue()

    def new_words(self, name):
        self.words[name] = text = f"Words {next(self.numbers)} of a person."
        self.accepted.pop(name, None)
        return text

    def table_flag(self, pick):
        """The run's own captions, or any earlier export, however old."""
        return ["--captions", self.tables[pick % len(self.tables)]] if self.tables and pick is not None else []

    def open_page(self):
        if not self.page:
            self.page = Client(self.runs[-1])
            self.page.bench.update()
        return self.page

    def shown(self):
        return self.open_page().cards()

    @rule()
    def close_page(self):
        if self.page:
            self.page.bench.close()
        self.page = None

    @precondition(lambda self: len(self.names) < 7)
    @rule()
    def add_image(self):
        picture(number := next(self.numbers), (16, 16)).save(self.images / f"{number:03}.png")
        self.close_page()

    @rule(pick=PICKS)
    def replace_image(self, pick):
        if waiting := [name for name in self.names if name not in self.words and name not in self.accepted]:
            picture(next(self.numbers), (16, 16)).save(self.images / waiting[pick % len(waiting)])
            self.close_page()

    @rule(table=st.none() | PICKS, delete_earlier=st.booleans())
    def train(self, table, delete_earlier=False):
        self.close_page()
        source = Source.of(self.images, (self.table_flag(table) or [self.captions])[-1], USUAL, None)
        items = source.read(keep=True).items
        assert {item.name: item.captions for item in items if item.captions} == {
            name: [text] for name, text in (self.accepted | self.words).items()
        }
        if delete_earlier:
            for run in self.runs:
                shutil.rmtree(run, ignore_errors=True)
        (run := self.home / f"run{(model := next(self.models))}").mkdir()
        (run / "run.json").write_text("{}")
        hand_out(
            run, source, {item.name: draft_of(self.images / item.name, model) for item in items if not item.captions}
        )
        self.runs.append(run)

    @rule(pick=PICKS)
    def type_on_the_page(self, pick):
        name = self.names[pick % len(self.names)]
        assert self.open_page().save(name, self.new_words(name)).status_code == 200

    @rule(pick=PICKS)
    def accept_on_the_page(self, pick):
        if drafts := [card for card in self.shown().values() if card["source"] == "draft"]:
            card = drafts[pick % len(drafts)]
            assert self.page.post("accept", json={"stamps": {id_of(card["name"]): card["stamp"]}}).json["changed"] == 1
            self.accepted[card["name"]] = card["texts"][0]

    @rule(pick=PICKS, correct=st.booleans())
    def audit(self, pick, correct):
        self.cli("update", self.runs[-1])
        self.cli("audit", self.runs[-1], "--count", 50)
        if not (file := self.runs[-1] / "audit.csv").exists():
            return
        header, *rows = read_rows(file)
        drafts = {row["image"]: row["caption"] for row in map(json.loads, (self.runs[-1] / "captions.jsonl").open())}
        if open_rows := [row for row in rows if not row[2] and row[1] == drafts.get(row[0])]:
            row = open_rows[pick % len(open_rows)]
            self.rejected.add((row[0], row[1]))
            if self.accepted.get(row[0]) == row[1]:
                del self.accepted[row[0]]
            row[1:3] = (self.new_words(row[0]), "right") if correct and row[0] not in self.words else (row[1], "wrong")
            write_rows(file, [header, *rows])

    @rule(table=st.none() | PICKS, suffix=st.sampled_from(TABLES))
    def export_table(self, table, suffix):
        out = self.home / f"export{next(self.numbers)}{suffix}"
        said = self.cli("export", self.runs[-1], "--out", out, *self.table_flag(table))
        header, *rows = read_rows(out)
        rows = [dict(zip(header, row, strict=True)) for row in rows]
        self.check(said, [(row["image"], row["caption"], row["source"]) for row in rows])
        self.tables.append(out)

    @precondition(lambda self: self.tables)
    @rule(pick=PICKS, sort=st.booleans(), rename=st.booleans())
    def retype_in_the_export(self, pick, sort, rename):
        header, *rows = read_rows(self.tables[-1])
        row = rows[pick % len(rows)]
        if self.words.get(row[0], row[1]) != row[1]:
            return  # changed in two places, which keeps both and has a test of its own
        row[1] = self.new_words(row[0])
        if rename:
            self.tables.append(self.tables[-1].with_stem(f"renamed{next(self.numbers)}"))
        write_rows(self.tables[-1], [header, *(sorted(rows, key=lambda row: row[1]) if sort else rows)])
        self.cli("update", self.runs[-1], "--captions", self.tables[-1])

    @rule(beside=st.booleans())
    def export_sidecars(self, beside):
        folder = self.images if beside else self.home / "sidecars"
        said = self.cli("export", self.runs[-1], "--out", folder)
        files = {name: (folder / name).with_suffix(".txt") for name in self.names}
        texts = {name: file.read_text().strip() if file.exists() else "" for name, file in files.items()}
        # A sidecar that a person typed is never written over, even after they have changed it on the page.
        theirs = {name for name, text in texts.items() if text in self.typed_in_sidecars}
        sources = {
            name: "written" if name in self.words else "accepted" if name in self.accepted else "model"
            for name in texts
        }
        self.check(said, [(n, self.words[n] if n in theirs else t, t and sources[n]) for n, t in texts.items()])

    typed_in_sidecars = frozenset({"My own words."})

    @rule(pick=PICKS)
    def retype_in_a_sidecar(self, pick):
        file = (self.images / (name := self.names[pick % len(self.names)])).with_suffix(".txt")
        if name == self.names[0] and source_of(self.runs[-1]).captions:
            return  # fewcap did not write this one, so a command that is given a table does not read it
        if file.exists() and self.words.get(name) in (None, file.read_text().strip()):
            file.write_text(f"{self.new_words(name)}\n")
            self.typed_in_sidecars |= {self.words[name]}
            if name == self.names[0]:
                self.tables = []
            self.close_page()

    def check(self, said, rows):
        assert sorted(name for name, _, _ in rows) == self.names
        for name, text, source in rows:
            assert (name, text) not in self.rejected
            if name in self.words or name in self.accepted:
                assert (text, source) == (
                    (self.words[name], "written") if name in self.words else (self.accepted[name], "accepted")
                )
            else:
                options = draft_of(self.images / name, 0)
                drafts = {options.caption, *options.alternatives}
                assert (text in drafts and source == "model") or (
                    not text and any((name, d) in self.rejected for d in drafts)
                )
        sources = Counter(source for _, text, source in rows if text)
        numbers = [len(rows), sources["written"], sources["accepted"], sources["model"], len(rows) - sources.total()]
        assert list(map(int, re.findall(r"\d+", said))) == numbers[: 4 + bool(numbers[4])]

    @invariant()
    def an_open_page_agrees(self):
        if self.page:
            cards, counts = self.shown(), Counter(self.page.get("state").json["counts"])
            assert +counts == Counter(card["source"] for card in cards.values())
            for name, card in cards.items():
                assert not {(name, text) for text in [*card["texts"], *card["drafts"]]} & self.rejected
                if name in self.words or name in self.accepted:
                    assert card["texts"] == [(self.accepted | self.words)[name]]
                else:
                    assert card["source"] in ("draft", "none")


TestSecondRound = SecondRound.TestCase
TestSecondRound.settings = settings(
    max_examples=int(os.environ.get("FEWCAP_TEST_SEQUENCES", 25)), stateful_step_count=20, phases=[Phase.generate]
)
