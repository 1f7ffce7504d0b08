"""Each flow of the review page, in headless Chromium."""

import csv
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from conftest import BACKBONE, quick_train
from pictures import picture, write_pictures
from playwright.sync_api import expect, sync_playwright
from reviewing import open_bench, save_edit, write_run
from werkzeug.serving import make_server

import fewcap
from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import NAME, Edit, read_edits
from fewcap.data.collection.reading import load_collection
from fewcap.data.formats.tables.columns import Columns
from fewcap.review.app import make_app
from fewcap.review.replacing import Replacement
from fewcap.review.rows import id_of
from fewcap.review.runs import Runs
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.stored.draft_store import hand_out

HOSTILE = '</textarea><img src=x onerror="window.ran=1"><script>window.ran=1</script> {{ 7 * 7 }} & dog'
ODD_NAME = "<img src=x onerror=ran=1> #é%.jpg"
LONG = "A caption that someone typed with care, and that is long enough to wrap over several lines of its field. " * 2
DRAFTS = {
    "a.jpg": Draft("A dog running in snow.", 0.1, ("A pup.",), unsure_words=("run",)),
    ODD_NAME: Draft(HOSTILE, 0.2),
    "c.jpg": Draft("Snow on a cow.", 0.3, copied_from="mine.jpg"),
}
TABLE = "image,caption,place\nmine.jpg,A barn in snow.,Elm\na.jpg,,Oslo\n"


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the path")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=program).new_context()
        context.set_default_timeout(120_000)
        yield context


@pytest.fixture
def tab(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.unroute_all(behavior="ignoreErrors")
    assert page.evaluate("window.ran") is None and not errors
    for opened in browser.pages:
        opened.close()


@pytest.fixture
def serve():
    """In this process, which has its imports done."""
    started = []

    def start(folder, **flags):
        bench = open_bench(folder, backbone=str(BACKBONE), **flags)
        server = make_server("127.0.0.1", 0, make_app(bench, "secret"), threaded=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        started.append((server, bench))
        return SimpleNamespace(address=f"http://127.0.0.1:{server.port}/secret/{bench.path}", bench=bench)

    yield start
    for server, bench in started:
        server.shutdown()
        bench.close()


@pytest.fixture
def command():
    started = []

    def start(folder, port=0):
        words = [sys.executable, "-m", "fewcap", "review", folder, "--port", str(port)]
        started.append(process := subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        return process, process.stdout.readline().strip()

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def job(tmp_path):
    images = write_pictures(tmp_path / "images", "mine.jpg")
    (table := tmp_path / "table.csv").write_text(TABLE)
    run = write_run(tmp_path / "run", images, DRAFTS, table, Columns(context=("place",)))
    return SimpleNamespace(run=run, images=images, table=table, edits=lambda: read_edits(images / NAME))


def at(tab, name, ready=False):
    """With `ready`, until an untouched draft can be accepted."""
    expect(tab.locator("#name")).to_have_text(name)
    expect(tab.locator("#caption-screen")).to_have_attribute("aria-busy", "false")
    if ready:
        expect(tab.locator("#save")).to_be_enabled()


def listed(tab, *names):
    expect(tab.locator("#grid .name")).to_have_text(list(names))
    expect(tab.locator("#grid")).to_have_attribute("aria-busy", "false")


def go(tab, screen):
    tab.get_by_role("navigation").get_by_role("link", name=screen).click()
    expect(tab.get_by_role("region", name=screen)).to_be_visible()


def says(tab, text, where="#status"):
    expect(tab.locator(where)).to_contain_text(text)


def poll(tab):
    """Ask for the state now, as the page does every two seconds."""
    tab.evaluate("import(new URL('page/state.js', location)).then((state) => state.refresh())")


def amend(tab, path):
    """Give a dictionary whose entries are laid over the server's answers at this path."""
    changes = {}
    tab.route(f"**/{path}", lambda route: route.fulfill(json=route.fetch().json() | changes))
    return changes


def test_drafts_are_accepted_and_edited_from_the_keyboard_and_hostile_text_stays_text(tab, serve, job):
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    assert tab.inner_text("#fields mark") == "running" and tab.inner_text("#context").split() == ["place", "Oslo"]
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("Enter")
    at(tab, ODD_NAME)
    assert tab.input_value("#caption") == HOSTILE
    tab.keyboard.press("Shift+Enter")
    tab.keyboard.type("runs")
    tab.keyboard.press("PageDown")
    at(tab, "c.jpg")
    says(tab, "is kept, but not saved")
    tab.keyboard.press("PageUp")
    at(tab, ODD_NAME, ready=True)
    tab.keyboard.press("Enter")
    at(tab, "c.jpg")
    assert job.edits() == {"a.jpg": Edit("A pup.", True), ODD_NAME: Edit(f"{HOSTILE}\nruns")}
    tab.keyboard.press("PageDown")
    says(tab, "1 caption written, 1 accepted and 1 image skipped", "#end")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(tab.locator("#card")).to_be_visible()
    at(tab, "c.jpg")
    tab.keyboard.press("Control+a")
    tab.keyboard.type("Snow on a cow.\n")
    says(tab, "2 captions written, 1 accepted and 0 images skipped", "#end")
    assert job.edits()["c.jpg"] == Edit("Snow on a cow.")
    tab.keyboard.press("Control+z")
    says(tab, "Undid: Wrote c.jpg")
    assert "c.jpg" not in job.edits()


def test_arrows_a_reload_and_an_input_method_lose_no_typed_text(tab, serve, job):
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    height = tab.locator("#caption").bounding_box()["height"]
    tab.fill("#caption", LONG)
    assert tab.locator("#caption").bounding_box()["height"] > height
    assert tab.evaluate("caption.scrollHeight <= caption.offsetHeight")
    for key in ("ArrowDown", "ArrowUp", "ArrowUp", "ArrowDown"):
        tab.keyboard.press(key)
        assert tab.input_value("#caption") == LONG
    tab.fill("#caption", "Short.")
    tab.keyboard.press("ArrowDown")
    tab.keyboard.type(" More.")
    tab.dispatch_event("#caption", "keydown", {"key": "Enter", "keyCode": 229})
    at(tab, "a.jpg")
    tab.reload()
    expect(tab.locator("#caption")).to_have_value("A dog running in snow. More.")
    at(tab, "a.jpg")
    tab.get_by_role("button", name="Short.").click()
    assert not job.edits()
    tab.keyboard.press("Enter")
    at(tab, ODD_NAME)
    assert job.edits() == {"a.jpg": Edit("Short.")}


def test_text_that_was_taken_back_does_not_return(tab, serve, job):
    def type_and_delete():
        tab.keyboard.type("x")
        tab.keyboard.press("Backspace")

    def cancel_a_composition():
        browser = tab.context.new_cdp_session(tab)
        for text in ("に", ""):
            browser.send("Input.imeSetComposition", {"text": text, "selectionStart": 0, "selectionEnd": 0})

    def delete_after_a_reload():
        tab.keyboard.type("x")
        tab.reload()
        at(tab, "a.jpg")
        tab.keyboard.press("Backspace")

    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    for take_back in (type_and_delete, cancel_a_composition, delete_after_a_reload):
        take_back()
        for key, name in (("PageDown", ODD_NAME), ("PageUp", "a.jpg")):
            tab.keyboard.press(key)
            at(tab, name)
        assert tab.input_value("#caption") == "A dog running in snow."


def test_typing_goes_on_at_the_caret_after_a_dialog_or_a_click(tab, serve, job):
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    tab.fill("#caption", "A.")
    tab.keyboard.press("ArrowLeft")
    for place in ("#image", "#open-zoom", "#open-explain", "#count"):
        tab.click(place)
        tab.keyboard.press("Escape")
        assert tab.evaluate("document.activeElement.id") == "caption"
        tab.keyboard.type(" b")
    tab.dblclick("#name")
    tab.keyboard.type("c\n")
    at(tab, ODD_NAME)
    assert job.edits() == {"a.jpg": Edit("A b b b bc.")}


def test_undo_takes_back_only_what_was_meant_and_says_what_it_did(tab, serve, job):
    tab.goto(f"{serve(job.run).address}#caption/{id_of('c.jpg')}")
    at(tab, "c.jpg")
    tab.keyboard.type(" Moo.\n")
    at(tab, "a.jpg")
    tab.keyboard.press("ArrowDown")
    for _ in range(2):
        tab.keyboard.press("Control+z")
        assert tab.input_value("#caption") == "A dog running in snow."
    tab.fill("#caption", "Mine.")
    for replace in (tab.locator("#discard"), tab.get_by_role("button", name="A pup.")):
        replace.click()
        tab.keyboard.press("Control+z")
        assert tab.input_value("#caption") == "Mine."
    tab.keyboard.press("Enter")
    at(tab, ODD_NAME)
    assert set(job.edits()) == {"a.jpg", "c.jpg"}

    tab.locator("#undo").hover()
    for count in (1, 2):  # a double click, with time between for the first to take effect
        tab.mouse.down(click_count=count)
        tab.mouse.up(click_count=count)
        at(tab, "a.jpg")
    poll(tab)
    assert set(job.edits()) == {"c.jpg"}
    save_edit(job.images / NAME, "c.jpg", Edit("Changed elsewhere."))
    go(tab, "History")
    tab.get_by_role("button", name="Undo: Wrote c.jpg").click()
    says(tab, "Nothing was undone. Left 1 image")
    expect(tab.locator("#changes").get_by_text("Undone", exact=True)).to_have_count(1)


def test_replace_deletes_only_on_request_keeps_unticked_rows_and_takes_enter(tab, serve, job):
    tab.goto(serve(job.run).address + "#images?search=snow")
    listed(tab, "a.jpg", "c.jpg", "mine.jpg")
    tab.click("#open-replace")
    tab.locator("#preview input").first.uncheck()
    expect(tab.locator("#replace-now")).to_be_disabled()
    tab.get_by_label("Replace with").press("Enter")
    tab.get_by_label("Delete the matches").check()
    expect(tab.locator("#replace-now")).to_have_text("Delete in 2")
    tab.get_by_label("Delete the matches").uncheck()
    tab.get_by_label("Replace with").fill("snow")
    says(tab, "0 of 3 listed images", "#replace-summary")
    tab.keyboard.type("drifts\n")
    says(tab, "Changed 2 captions")
    assert set(job.edits()) == {"c.jpg", "mine.jpg"} and job.edits()["c.jpg"].caption == "Snowdrifts on a cow."


@pytest.mark.parametrize(
    ("find", "text", "found"),
    [
        ("Masse", "Maße, MASSE", ["MASSE"]),
        ("maße", "Masse, MAẞE", ["MAẞE"]),
        ("cafe", "cafe\u0301, café, Cafe", ["Cafe"]),
        ("café", "cafe\u0301, Café, cafe", ["cafe\u0301", "Café"]),
    ],
)
@pytest.mark.parametrize("whole_words", [True, False])
def test_replace_ignores_case_but_tells_letters_apart(find, text, found, whole_words):
    assert Replacement(find, "x", whole_words=whole_words).pieces(text)[1::2] == found


def test_a_reload_keeps_the_search_and_its_list_and_the_caption_tab_goes_on_from_an_end(tab, serve, job):
    tab.goto(serve(job.run).address + "#images")
    tab.fill("[name=search]", "on a cow")
    tab.get_by_label("Source").select_option("draft")
    tab.reload()
    listed(tab, "c.jpg")
    tab.click("#grid a")
    at(tab, "c.jpg")
    tab.reload()
    for names in (["c.jpg"], ["a.jpg", ODD_NAME, "c.jpg"]):
        for name in names:
            at(tab, name)
            tab.keyboard.press("PageDown")
        says(tab, "the last of these" if len(names) == 1 else "the last image", "#end")
        go(tab, "Caption")
        at(tab, "a.jpg")
    go(tab, "Images")
    listed(tab, "c.jpg")
    assert tab.input_value("[name=source]") == "draft"


def test_notices_are_shown_until_dismissed_and_a_short_window_leaves_room_for_the_photo(tab, serve, job):
    state = amend(tab, "state")
    state["notices"] = ["Captioning 12 new images"]
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    for width, least in {375: 110, 667: 190, 1280: 190}.items():
        tab.set_viewport_size({"width": width, "height": 330})
        assert tab.locator("#image").bounding_box()["height"] > least
        for part in ("#caption", "#save", "#notices"):
            expect(tab.locator(part)).to_be_in_viewport(ratio=0.99)
    tab.get_by_role("button", name="Dismiss: Captioning").click()
    state["notices"].append(HOSTILE)
    poll(tab)
    expect(tab.locator("#notices span")).to_have_text([HOSTILE])
    assert tab.evaluate("document.activeElement.id") == "caption"


def test_a_rejected_draft_leaves_the_field_and_a_new_one_joins_the_choices(tab, serve, job):
    state, card = amend(tab, "state"), amend(tab, f"cards/{id_of('a.jpg')}")
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    tab.fill("#caption", "Mine.")
    tab.keyboard.press("ArrowDown")
    card |= {"source": "none", "texts": [], "flags": ["wrong"], "drafts": ["A pup."]}
    card["rejected"], state["version"] = "A dog running in snow.", 100
    for arrive in (lambda: poll(tab), tab.reload):
        arrive()
        says(tab, "Rejected: A dog running in snow.", "#doubts")
        at(tab, "a.jpg", ready=True)
        assert tab.input_value("#caption") == ""
        tab.keyboard.press("Enter")
        says(tab, "Write a caption")
    card |= {"source": "draft", "texts": ["A wolf."], "flags": [], "drafts": ["A wolf."], "rejected": None}
    state["version"] = 101
    poll(tab)
    expect(tab.locator("#drafts button")).to_have_text(["Mine.You typed", "A wolf."])
    assert tab.input_value("#caption") == "" and not job.edits()


def test_a_second_enter_or_click_does_not_accept_the_next_draft(tab, serve, job):
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg", ready=True)
    tab.evaluate("""() => {
        const screen = document.getElementById("caption-screen");
        const watcher = new MutationObserver(() => {
            if (screen.ariaBusy === "true") return;
            watcher.disconnect();
            caption.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        });
        watcher.observe(screen, { attributeFilter: ["aria-busy"] });
    }""")
    tab.keyboard.press("Enter")
    at(tab, ODD_NAME, ready=True)
    tab.dispatch_event("#save", "click", {"detail": 2})
    at(tab, ODD_NAME)
    assert list(job.edits()) == ["a.jpg"]


def test_a_second_tab_shows_the_conflict_and_keeps_both(tab, browser, serve, job):
    tab.goto(serve(job.run).address)
    (other := browser.new_page()).goto(serve(job.run).address)
    for page in (tab, other):
        at(page, "a.jpg", ready=True)
    other.fill("#caption", "Written with care.")
    other.click("#save")
    at(other, ODD_NAME)
    tab.click("#save")
    says(tab, "Written with care.", "#conflict")
    expect(tab.locator("#both")).to_be_hidden()
    tab.keyboard.press("Escape")
    at(tab, "a.jpg")
    assert job.edits() == {"a.jpg": Edit("Written with care.")}
    tab.fill("#caption", "Mine too.")
    tab.click("#save")
    tab.click("#both")
    at(tab, ODD_NAME)
    items = open_bench(job.run).source.read().items
    assert {item.name: item.captions for item in items}["a.jpg"] == ["Written with care.", "Mine too."]


def test_errors_name_their_cause_and_clear_and_a_killed_server_loses_nothing(tab, command, job, cli):
    process, address = command(job.run)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\w{32}/", address)
    (job.images / "a.jpg").write_text("No picture.")
    tab.goto(address)
    at(tab, "a.jpg")
    says(tab, "unknown format", "#broken")
    tab.fill("#caption", "...")
    tab.keyboard.press("Enter")
    says(tab, "Not saved: a caption needs at least one word", "#error")
    tab.fill("#caption", "A fox.")
    tab.keyboard.press("Enter")
    at(tab, ODD_NAME)
    expect(tab.locator("#error")).to_be_hidden()

    process.kill()
    process.wait()
    tab.fill("#caption", "Typed with care.")
    tab.keyboard.press("Enter")
    says(tab, "Not saved: fewcap review has stopped", "#error")
    says(tab, f"only if the address still begins with http://{urlsplit(address).netloc}/", "#error")
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.get_by_role("button", name="Copy unsaved text").click()
    says(tab, "Copied")
    assert tab.evaluate("navigator.clipboard.readText()").splitlines() == [ODD_NAME, "Typed with care."]
    _, again = command(job.run, urlsplit(address).port)
    says(tab, "Open the new address", "#error")
    tab.goto(again)
    at(tab, ODD_NAME, ready=True)
    assert again != address and tab.input_value("#caption") == "Typed with care."
    tab.click("#undo")
    at(tab, "a.jpg")
    assert not job.edits()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("review", job.run, "--port", taken.getsockname()[1])
    assert result.code == 2 and "give --port" in result.err


def test_the_grid_is_searched_filtered_and_sorted_and_opens_any_image(tab, serve, job):
    picture(1, (2000, 1500)).save(job.images / "mine.jpg")
    tab.goto(serve(job.run).address + "#images")
    listed(tab, ODD_NAME, "a.jpg", "c.jpg", "mine.jpg")
    says(tab, "Draft Confidence 0.30 Copied", "#grid li:nth-child(3)")
    for field, value, names in [
        ("Order", "confident", ["c.jpg", ODD_NAME, "a.jpg", "mine.jpg"]),
        ("Search captions and names", "SNOW", ["c.jpg", "a.jpg", "mine.jpg"]),
        ("Flag", "any", ["c.jpg", "a.jpg"]),
        ("Highest confidence", "0.2", ["a.jpg"]),
    ]:
        control = tab.get_by_label(field, exact=True)
        (control.select_option if field in ("Order", "Flag") else control.fill)(value)
        listed(tab, *names)
    tab.click("#clear-filters")
    tab.get_by_label("Source").select_option("own")
    listed(tab, "mine.jpg")
    tab.click("#grid a")
    at(tab, "mine.jpg")
    tab.click("#open-zoom")
    says(tab, "1500 at 100%", "#zoom")
    assert tab.locator("#whole").bounding_box()["width"] == 2000
    tab.keyboard.press("Escape")
    tab.fill("#caption", "A shed.")
    tab.click("#save")
    says(tab, "the last of these", "#end")
    go(tab, "Images")
    says(tab, "A shed.Corrected", "#grid")
    assert job.edits() == {"mine.jpg": Edit("", corrects=(("A barn in snow.", "A shed."),))}


def test_many_are_replaced_and_accepted_at_once_and_undone_after_a_restart(tab, serve, job):
    tab.goto(serve(job.run).address + "#images")
    tab.fill("[name=search]", "snow")
    listed(tab, "a.jpg", "c.jpg", "mine.jpg")
    tab.click("#open-replace")
    tab.get_by_label("Replace with").fill("sand")
    says(tab, "Sand on a cow.", "#preview")
    tab.locator("#preview input").first.uncheck()
    assert not job.edits()
    tab.click("#replace-now")
    listed(tab, "a.jpg")
    corrected = Edit("", corrects=(("A barn in snow.", "A barn in sand."),))
    assert job.edits() == {"c.jpg": Edit("Sand on a cow.", True), "mine.jpg": corrected}
    tab.click("#clear-filters")
    listed(tab, ODD_NAME, "a.jpg", "c.jpg", "mine.jpg")
    tab.locator("#grid a").first.focus()
    for key in ("Space", "ArrowRight", "ArrowRight", "Shift+Space"):
        tab.keyboard.press(key)
    tab.get_by_role("button", name="Accept 3").click()
    says(tab, "Accepted 2 drafts. Left 1 image")

    tab.goto(serve(job.run).address + "#history")
    tab.get_by_role("button", name="Undo: In 2 captions").click()
    expect(tab.get_by_role("button", name="Redo")).to_be_visible()
    assert job.edits() == {ODD_NAME: Edit(HOSTILE, True), "a.jpg": Edit("A dog running in snow.", True)}
    assert job.table.read_text() == TABLE


def test_the_reports_button_starts_the_check_and_the_chosen_rate_outlasts_a_reload(tab, serve, job):
    (job.run / "report.html").write_text("<h2>Captions</h2>")
    tab.goto((address := serve(job.run).address) + "report")
    tab.get_by_role("link", name="Check 3 random drafts").click()
    says(tab, "1 of 3", "#audit-place")
    tab.click("#audit-result")
    tab.select_option("#max-error", "0.2")
    tab.goto(address + "#export")
    tab.reload()
    says(tab, "20%", "#export-rate")


def test_the_audit_is_marked_and_each_format_is_exported(tab, serve, job, tmp_path):
    def export(label):
        tab.get_by_role("radio", name=re.compile(f"^{label}")).check()
        with tab.expect_download() as download:
            tab.click("#export-now")
        download.value.save_as(file := tmp_path / download.value.suggested_filename)
        return file

    tab.goto(serve(job.run).address + "#audit")
    says(tab, "no sample", "#finding")
    tab.click("#draw")
    for number in (1, 2, 3):
        says(tab, f"{number} of 3", "#audit-place")
        tab.click("#wrong" if tab.inner_text("#audit-name") == "c.jpg" else "#right")
    says(tab, "3 marks", "#finding")
    assert Audit(job.run).marks() == {"a.jpg": True, ODD_NAME: True, "c.jpg": False}
    name = tab.text_content("#audit-name")
    tab.click("#undo")
    says(tab, "2 of 3 drafts marked")
    expect(tab.locator("#right")).to_be_enabled()
    tab.keyboard.press("w" if name == "c.jpg" else "r")
    says(tab, "3 of 3 drafts marked")

    go(tab, "Export")
    tab.get_by_role("radio", name="Audited").check()
    wanted = {"mine.jpg": ["A barn in snow."], "a.jpg": [], "c.jpg": [], ODD_NAME: []}
    for label in ("Excel", "TSV", "JSON Lines", "COCO", "CSV"):
        file = export(label)
        assert {item.name: item.captions for item in load_collection(job.images, file)} == wanted
    rows = {row["image"]: row["caption"] for row in csv.DictReader(file.read_text("utf-8-sig").splitlines())}
    assert (rows["a.jpg"], rows["c.jpg"]) == ("A dog running in snow.", "")
    for label, name in {"Text files One": "a.txt", "XMP files For": "a.xmp"}.items():
        with zipfile.ZipFile(export(label)) as archive:
            assert b"A dog running" in archive.read(name)
    for label, name in {"Text files beside": "a.txt", "XMP files beside": "a.xmp", "Inside": "a.jpg"}.items():
        tab.get_by_role("radio", name=label).check()
        with tab.expect_response("**/export"):
            tab.click("#export-now")
        says(tab, "Written into the image folder", "#exported")
        assert b"A dog running" in (job.images / name).read_bytes()


def test_on_a_phone_buttons_stay_put_and_in_view_and_all_have_names(tab, serve, job):
    tab.set_viewport_size({"width": 375, "height": 600})
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    places = [button.bounding_box() for button in tab.locator("#caption-screen .actions button").all()]
    tab.fill("#caption", "كلب يركض في الثلج. " * 30)
    assert tab.evaluate("caption.matches(':dir(rtl)')")
    assert [button.bounding_box() for button in tab.locator("#caption-screen .actions button").all()] == places
    tab.click("#save")
    at(tab, ODD_NAME)
    assert [button.bounding_box() for button in tab.locator("#caption-screen .actions button").all()] == places
    for screen in ("Images", "Caption", "Train", "Audit", "Export", "History"):
        go(tab, screen)
        for control in tab.locator("nav a, #undo, .actions button:visible, #batch button:visible").all():
            box = control.bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= 375.5 and box["y"] + box["height"] <= 600.5
        assert tab.evaluate(
            "[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)"
        )
        nameless = r"- (button|textbox|searchbox|combobox|spinbutton|checkbox|radio|link|img)(:| \[|$)"
        assert not re.search(nameless, tab.locator("body").aria_snapshot(), re.MULTILINE)


@pytest.mark.parametrize("first_by", ["library", pytest.param("page", marks=pytest.mark.slow)])
def test_a_bare_folder_becomes_a_catalogue_through_a_real_retraining(
    tab, serve, scenes, tmp_path, monkeypatch, first_by
):
    images = tmp_path / "photos"
    shutil.copytree(scenes.images, images, ignore=shutil.ignore_patterns("0[2-9]*"))
    (server := serve(images)).bench.suggest()
    [first] = fewcap.suggest(images, count=1, backbone=BACKBONE)
    tab.goto(server.address)
    at(tab, first)
    says(tab, "Suggested images first", "#note")
    tab.keyboard.type("A shape.\n")
    says(tab, "Saved: A shape.")
    go(tab, "Train")
    expect(tab.locator("#start")).to_be_disabled()
    for name in [name for name in scenes.truth if name != first][:7]:
        save_edit(images / NAME, name, Edit(scenes.truth[name]))
    # The page has no choice of preset, so the first run gets one here, and the second must take it from the first.
    with monkeypatch.context() as patch:
        patch.setattr(Runs, "asked", lambda *_: {"preset": "debug"})
        tab.click("#start")
        tab.click("#cancel")
        says(tab, "cancelled", "#stopped")
        if first_by == "page":
            tab.click("#start")
            says(tab, "Training has begun again")
        else:  # which saves a second process its imports
            quick_train(images, None, tmp_path / "photos-run-1")
            tab.goto((server := serve(images)).address + "#train")
    says(tab, "It learned from 8 images, and wrote 12 drafts", "#result")

    tab.get_by_role("link", name="Check the drafts").click()
    says(tab, "Confidence", "#facts")
    at(tab, name := tab.inner_text("#name"))
    tab.fill("#caption", "A violet blob.")
    tab.click("#open-explain")
    expect(tab.locator("#drawing")).to_have_attribute("src", re.compile("blob"))
    tab.locator("#drawing").evaluate("image => image.decode()")
    tab.keyboard.press("Escape")
    tab.click("#save")
    expect(tab.locator("#name")).not_to_have_text(name)
    shutil.copy(images / name, images / first)
    tab.goto(f"{server.address}#caption/{id_of(name)}")
    at(tab, name)
    tab.click("#like")
    expect(tab.locator("#grid .name").nth(1)).to_have_text(first)

    picture(5, (224, 224)).save(images / first)
    old = Audit(tmp_path / "photos-run-1").drafts
    old[min(old.keys() - {name})] = Draft("One that is sure to change.", 0.5)
    write_drafts(tmp_path / "photos-run-1/captions.jsonl", old)
    go(tab, "Train")
    tab.click("#start")
    says(tab, "It has run for", "#time-left")
    says(tab, "It learned from 9 images, and wrote 11 drafts", "#result")
    new = Audit(tmp_path / "photos-run-2").drafts
    assert json.loads((tmp_path / "photos-run-2/run.json").read_text())["settings"]["preset"] == "debug"

    tab.goto(serve(images).address + "#train")
    tab.click("#see-changed")
    listed(tab, *(changed := [name for name in new if new[name].caption != old[name].caption]))
    says(tab, f"Was: {old[changed[0]].caption}", "#grid")
    go(tab, "Export")
    with tab.expect_download() as download:
        tab.click("#export-now")
    sources = [row["source"] for row in csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())]
    assert sorted(sources) == ["model"] * 11 + ["written"] * 9


def test_a_choice_is_a_list_and_tags_complete(tab, serve, tmp_path):
    images = write_pictures(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    (table := tmp_path / "t.csv").write_text("image,colour,tags\na.jpg,Red,wool; winter\nb.jpg,<b>Blue,white; wool\n")
    tab.goto(serve(images, captions=table, kinds={"colour": None, "tags": None}).address)
    at(tab, "c.jpg")
    expect(tab.locator("#values button")).to_have_text(["<b>Blue", "Red"])
    tab.get_by_role("button", name="Red").click()
    tab.keyboard.press("Enter")
    expect(tab.locator("#end")).to_be_visible()
    tab.get_by_role("link", name="tags").click()
    expect(tab.locator("#context dd")).to_have_text(["Red"])
    at(tab, "c.jpg")
    tab.keyboard.type("wo")
    tab.keyboard.press("Tab")
    tab.keyboard.type(";w")
    expect(tab.locator("#values button")).to_have_text(["white Tab", "winter"])
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(tab.locator("#end")).to_be_visible()
    saved = [read_edits(images / f"{field}.{NAME}") for field in ("colour", "tags")]
    assert saved == [{"c.jpg": Edit("Red")}, {"c.jpg": Edit("wool; white")}]


def test_the_length_is_counted_and_first_drafts_are_called_provisional(tab, serve, job):
    (job.run / "run.json").write_text(json.dumps({"settings": {"max_characters": 24, "max_words": 7}}))
    hand_out(job.run, None, DRAFTS, is_first=True)
    tab.goto(serve(job.run).address)
    at(tab, "a.jpg")
    expect(tab.locator("#notices")).to_contain_text("provisional")
    expect(tab.locator("#facts")).to_contain_text("Provisional")
    tab.keyboard.type(" T-shirt 🐕")
    expect(tab.locator("#length")).to_have_text("32 of 24 characters, 8 too many. 6 of 7 words.")
    hand_out(job.run, None, DRAFTS)
    expect(tab.locator("#notices li")).to_have_count(0)
