"""Every way in which users call the default, with nothing cached. The alternative is the checkout in `--release`."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.calling import Call, Program
from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, duration, faster, timed
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.collection.reading import Item

SMALL, LARGE, MANY = (25, 45), (200, 600), 32
PYTHON = """
import json, sys, time
started = time.perf_counter()
import fewcap
model = fewcap.load(sys.argv[1], warm_up=True)
loaded = time.perf_counter()
captions = model.caption(sys.argv[2:])
print(json.dumps([loaded - started, time.perf_counter() - loaded, captions]))
"""


def commands(materials: Materials) -> Iterator[Row]:
    programs, many = _programs(materials), materials.count(MANY)
    yield from _training(materials, programs, *SMALL)
    new = (Item(item.name) for item in materials.items("test", 2 * many + 4))

    def images(count: int) -> Path:
        """Some that no cache holds."""
        items = [next(new) for _ in range(count)]
        return materials.write_folder(f"from-{items[0].name}", items)

    for count in 1, many:
        folder = images(count)
        calls = [one.fewcap("caption", one.folder / "run", folder) for one in programs]
        lines = [len(call.output.splitlines()) for call in calls]
        yield _row(f"`caption` of {count}", [call.seconds for call in calls], _counted(lines, count))

    [image] = images(1).iterdir()
    found = [json.loads(one.python("-c", PYTHON, one.folder / "run", image).output) for one in programs]
    check = _counted([len(captions) for *_, captions in found], 1)
    yield _row("`fewcap.load` with `warm_up`", [one[0] for one in found], check)
    yield _row("Then `Model.caption` of 1", [one[1] for one in found], check)

    [image] = images(1).iterdir()
    answers = [_served(one, image) for one in programs]
    yield _row("A request to `serve`", [one[0] for one in answers], _counted([bool(one[1]) for one in answers], 1))

    ours = programs[0]
    for count in 1, many:  # the release has no `update`
        before = len(read_drafts(ours.folder / "run" / CAPTIONS))
        shutil.copytree(images(count), ours.folder / "images", dirs_exist_ok=True)
        seconds = ours.fewcap("update", ours.folder / "run").seconds
        added = len(read_drafts(ours.folder / "run" / CAPTIONS)) - before
        yield _row(f"`update` with {count} new", [seconds], _counted([added], count))


def large_run(materials: Materials) -> Iterator[Row]:
    yield from _training(materials, _programs(materials), *LARGE)


def demo(materials: Materials) -> Iterator[Row]:
    programs = _programs(materials)
    calls = [one.fewcap("demo", "--out", one.folder / "demo", *one.options) for one in programs]
    reports = [any((one.folder / "demo").rglob("report.html")) for one in programs]
    yield _row("`demo`", [call.seconds for call in calls], Check("each wrote a report", all(reports)))


def _training(materials: Materials, programs: list[Program], described: int, others: int) -> Iterator[Row]:
    """Each described image has one caption, as in a catalogue. Every program gets `images` and `run` in its folder."""
    described, others = (max(materials.count(size), 6) for size in (described, others))
    items, calls = materials.items("train", described + others), list[Call]()
    shown = [replace(item, captions=item.captions[: n < described]) for n, item in enumerate(items)]
    for one in programs:
        images = materials.write_folder(f"{one.folder.name}/images", shown)
        calls.append(one.train(images, one.folder / "run"))
    check = _counted([len(read_drafts(one.folder / "run" / CAPTIONS)) for one in programs], others)
    memory = check._replace(finding=" and ".join(f"{call.memory / 1e9:.1f} GB" for call in calls))
    yield _row(f"First drafts, for {described} described and {others} others", [c.until_written for c in calls], check)
    yield _row("That whole run", [call.seconds for call in calls], memory)
    calls = [one.fewcap("export", one.folder / "run", "--out", one.folder / "all.jsonl") for one in programs]
    lines = [len((one.folder / "all.jsonl").read_bytes().splitlines()) for one in programs]
    yield _row("Its `export`", [call.seconds for call in calls], _counted(lines, len(items)))


def _served(program: Program, image: Path) -> tuple[float, str]:
    """The seconds that a warm server takes, and its caption."""
    command = [sys.executable, "-m", "fewcap", "serve", str(program.folder / "run"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=program.environment) as server:
        try:
            address, direct = server.stdout.readline().strip(), build_opener(ProxyHandler({}))
            seconds, answer = timed(lambda: json.load(direct.open(f"{address}/caption", image.read_bytes())))
        finally:
            server.terminate()
    return seconds, answer["caption"]


def _programs(materials: Materials) -> list[Program]:
    return [Program.new(materials), *([Program.new(materials, materials.release)] if materials.release else [])]


def _counted(counts: list[int], wanted: int) -> Check:
    return Check(f"captions: {' and '.join(str(int(count)) for count in counts)}", set(counts) == {wanted})


def _row(stage: str, seconds: list[float], check: Check) -> Row:
    return faster(stage, *seconds, check) if len(seconds) > 1 else Row(stage, duration(seconds[0]), "", "", check)
