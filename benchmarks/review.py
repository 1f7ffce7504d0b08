"""The review page on a large collection: the real command, in headless Chromium."""

import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, duration, timed
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import NAME, read_edits
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import USUAL
from fewcap.demo.scenes import draw_scene
from fewcap.review.rows import id_of
from fewcap.runs.stored.draft_store import hand_out

IMAGES, SCENES, LAPS = 100_000, 100, 3
FILTERS = [
    *(("search", text) for text in ("red", "red star", '"on a black"')),
    ("source", "draft"),
    ("flag", "unsure"),
    ("most", "0.5"),
    *(("sort", order) for order in ("doubtful", "source", "flags", "caption", "recent")),
]
# From the change of one control to the frame that shows its result.
FILTER = """async ([name, value]) => {
    const [form, grid] = ["filters", "grid"].map((id) => document.getElementById(id));
    const shown = new Promise((done) => new MutationObserver(done).observe(grid, { childList: true }));
    const start = performance.now();
    form.reset();
    form.elements[name].value = value;
    form.elements[name].dispatchEvent(new Event("input", { bubbles: true }));
    await shown;
    await new Promise(requestAnimationFrame);
    return (performance.now() - start) / 1000;
}"""
ACCEPT_ALL = """async () => {
    const { ask } = await import(new URL("page/api.js", location));
    await ask("POST", "accept", { stamps: await ask("POST", "stamps", {}) });
}"""
SAVE = """async (image) => {
    const { ask } = await import(new URL("page/api.js", location));
    const { id, stamp } = await ask("GET", `cards/${image}`);
    const start = performance.now();
    await ask("PUT", `cards/${id}`, { texts: [`Written at ${start}.`], stamp });
    return (performance.now() - start) / 1000;
}"""
FIRST = id_of("000000.jpg")


def review(materials: Materials) -> Iterator[Row]:
    count = materials.count(IMAGES)
    stage = f"Review, {count:,} images"
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        for part in ("opening the page", "the slowest filter", "a save"):
            yield Row(f"{stage}: {part}", "", "", "", Check("not measured: Chromium is not installed", True))
        return
    command = [sys.executable, "-m", "fewcap", "review", _write_run(materials.work / "review", count), "--port", "0"]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program).new_page()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                address, start = server.stdout.readline(), _processor_time(server.pid)
                opening = max(timed(partial(_open, tab, address.strip(), screen)).seconds for screen in (False, True))
                listed = tab.inner_text("#found")
                filtering = max(min(_filter(tab, change) for _ in range(LAPS)) for change in FILTERS)
                tab.goto(address.strip() + "#train")
                save = min(tab.evaluate(SAVE, FIRST) for _ in range(LAPS))
                tab.evaluate(ACCEPT_ALL)
                last_save = min(_save(tab, server.pid) for _ in range(LAPS))
            finally:
                server.kill()
    check, started = (
        Check(f"it lists {listed}", listed == f"{count:,} images"),
        f"the command starts in {duration(start)} of processor time",
    )
    yield Row(f"{stage}: opening the page", duration(opening), "", started, check)
    yield Row(f"{stage}: the slowest filter", duration(filtering), "", "", check)
    saved = len(read_edits(materials.work / "review/images" / NAME))
    crowded = f"{duration(last_save)} of processor time with all saved"
    yield Row(f"{stage}: a save", duration(save), "", crowded, Check(f"{saved:,} edits", saved == count))


def _processor_time(process: int) -> float:
    return sum(psutil.Process(process).cpu_times()[:2])


def _save(tab: Page, server: int) -> float:
    """The server's processor time."""
    before = _processor_time(server)
    tab.evaluate(SAVE, FIRST)
    return _processor_time(server) - before


def _write_run(run: Path, count: int) -> Path:
    """The images are links to a few scenes, since the server opens one only to show it."""
    (folder := run / "images").mkdir(parents=True)
    draw, drafts = random.Random(0), {}
    scenes = [draw_scene(draw) for _ in range(min(SCENES, count))]
    for number in range(count):
        scene, name = scenes[number % SCENES], f"{number:06}.jpg"
        if number < SCENES:
            scene.image.save(folder / name)
        else:
            os.link(folder / f"{number % SCENES:06}.jpg", folder / name)
        unsure = ("background",) * (draw.random() < 0.2)
        drafts[name] = Draft(scene.captions[0], round(draw.random(), 3), tuple(scene.captions[1:]), unsure_words=unsure)
    (run / "run.json").touch()
    hand_out(run, Source.of(folder, None, USUAL, None), drafts)
    return run


def _open(tab: Page, address: str, on_grid: bool) -> None:
    """Until a picture is on the screen."""
    tab.goto("about:blank")
    tab.goto(address + "#images" * on_grid)
    tab.wait_for_function("() => document.querySelector('#grid img, #image')?.naturalWidth")


def _filter(tab: Page, change: tuple[str, str]) -> float:
    seconds = tab.evaluate(FILTER, change)
    tab.wait_for_function("() => [...document.querySelectorAll('#grid img')].slice(0, 3).every((i) => i.complete)")
    return seconds
