"""The review page on a large collection: the real command, in headless Chromium."""

import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, duration, timed
from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import NAME, read_edits
from fewcap.data.collection.source import Source
from fewcap.data.formats.columns import USUAL
from fewcap.demo.scenes import draw_scene
from fewcap.runs.draft_store import write_for_review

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
# The quickest of three saves, after accepting all the drafts if that is asked for.
SAVE = """async (acceptAll) => {
    const { ask } = await import(new URL("page/api.js", location));
    if (acceptAll) await ask("POST", "accept", { stamps: await ask("POST", "stamps", {}) });
    const times = [];
    for (const { id, stamp } of (await ask("POST", "list", { query: {}, limit: 3 })).cards) {
        const start = performance.now();
        await ask("PUT", `cards/${id}`, { texts: [`Written at ${start}.`], stamp });
        times.push((performance.now() - start) / 1000);
    }
    return Math.min(...times);
}"""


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
                start, address = timed(server.stdout.readline)
                opening = max(timed(partial(_open, tab, address.strip(), screen)).seconds for screen in (False, True))
                listed = tab.inner_text("#found")
                filtering = max(min(_filter(tab, change) for _ in range(LAPS)) for change in FILTERS)
                tab.goto(address.strip() + "#train")
                saves = [tab.evaluate(SAVE, accept_all) for accept_all in (False, True)]
            finally:
                server.kill()
    check, started = (
        Check(f"it lists {listed}", listed == f"{count:,} images"),
        f"the command starts in {duration(start)}",
    )
    yield Row(f"{stage}: opening the page", duration(opening), "", started, check)
    yield Row(f"{stage}: the slowest filter", duration(filtering), "", "", check)
    saved, crowded = len(read_edits(materials.work / "review/images" / NAME)), f"{duration(saves[1])} with all saved"
    yield Row(f"{stage}: a save", duration(saves[0]), "", crowded, Check(f"{saved:,} edits", saved == count))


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
    write_for_review(run, Source.of(folder, None, USUAL, None), drafts)
    write_drafts(run / "captions.jsonl", drafts)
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
