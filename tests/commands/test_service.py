"""A model in a program or behind `fewcap serve`."""

import io
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
import torch
from PIL import Image

import fewcap
from fewcap import BadImage, Draft, FewcapError
from fewcap.service import app as routes
from fewcap.service.batcher import Batcher
from fewcap.vision.backbone import Backbone


@pytest.fixture(scope="module")
def model(run):
    return fewcap.load(run)


@pytest.fixture(scope="module")
def paths(scenes):
    return sorted(scenes.images.glob("*.png"))[30:42]


def test_bytes_and_open_files_give_what_their_path_gives(model, paths, tmp_path):
    Image.open(paths[0]).resize((900, 900)).save(jpeg := tmp_path / "large.jpg")
    Image.open(paths[1]).save(tiff := tmp_path / "scan.tif")
    for path in (paths[2], jpeg, tiff):
        data = path.read_bytes()
        with path.open("rb") as file:
            drafts = model.draft([data, bytearray(data), io.BytesIO(data), file, file])
        assert drafts == model.draft([path] * 5)
        assert model.match([data], ["A red star."]) == model.match([path], ["A red star."])
    assert model.explain(data).caption == drafts[0].caption


def test_a_bad_image_is_named_and_need_not_fail_its_batch(model, paths, tmp_path):
    cut = paths[0].read_bytes()[:-200]
    bad = [b"words", b"", cut, tmp_path / "absent.png", Image.open(io.BytesIO(cut)), Image.new("RGB", (0, 4))]
    first, *faults, last = model.caption([paths[0], *bad, paths[1]], errors="return")
    assert [first, last] == model.caption(paths[:2]) and all(isinstance(fault, BadImage) for fault in faults)
    assert str(pickle.loads(pickle.dumps(faults[0]))) == "images[1]: cannot read this image (unknown format)"
    assert isinstance(model.draft([b"words"], errors="return")[0], BadImage)
    for one in bad:
        with pytest.raises(BadImage):
            model.caption([paths[0], one])


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (b"data", {}, "a list of images"),
        (io.BytesIO(b"a\nb"), {}, "a list of images"),
        ([io.StringIO("text")], {}, "binary mode"),
        ([7], {}, "not int"),
        ([], {"errors": "ignore"}, "raise, return"),
    ],
)
def test_a_programs_mistake_is_named(model, images, options, cause):
    with pytest.raises(FewcapError, match=cause):
        model.caption(images, **options)


def test_a_caption_depends_neither_on_its_batch_nor_on_other_threads(run, model, paths):
    images, fresh, threads = [path.read_bytes() for path in paths], fewcap.load(run), torch.get_num_threads()
    with ThreadPoolExecutor(6) as pool:
        alone = list(pool.map(lambda image: fresh.caption([image])[0], images))
    assert alone == model.caption(images) == model.caption(images[::-1])[::-1] and len(set(alone)) > 1
    assert torch.get_num_threads() == threads


def test_a_warm_model_loads_nothing_more(run, paths, monkeypatch):
    warm, cold = fewcap.load(run, warm_up=True), fewcap.load(run)
    monkeypatch.setattr(Backbone, "_load", lambda *_: 1 / 0)
    assert warm.judge([paths[0].read_bytes()], ["An unheard-of quagga."]) and warm.caption([paths[1].read_bytes()])
    with pytest.raises(ZeroDivisionError):
        cold.caption([paths[1].read_bytes()])


class Held:
    """Stands for a model, and answers its first batch only when it is let go."""

    def __init__(self):
        self.batches, self.began, self.go = [], threading.Event(), threading.Event()

    def draft(self, images, context, errors):
        self.batches.append(len(images))
        self.began.set()
        self.go.wait()
        if b"fatal" in images:
            raise RuntimeError("out of memory")
        return [Draft(f"{image.decode()} {known}", 0.5) for image, known in zip(images, context, strict=True)]


def test_requests_that_wait_share_a_batch_and_not_a_failure(monkeypatch):
    monkeypatch.setattr(routes, "MOST_REQUESTS", 4)
    with closing(batcher := Batcher(held := Held())), ThreadPoolExecutor(4) as pool:
        app = routes.make_app(batcher, ("place",), 1000, None)

        def post(body):
            return app.test_client().post(f"/caption?place={body}", data=body)

        try:
            sent = [pool.submit(post, "a")]
            held.began.wait()
            sent += [pool.submit(post, body) for body in ("b", "fatal", "c")]
            while app.test_client().get("/health").json["waiting"] < 3:
                pass
            assert post("d").status_code == 503
        finally:
            held.go.set()
        a, b, fatal, c = (future.result() for future in sent)
    assert held.batches[:2] == [1, 3] and (fatal.status_code, "out of memory" in fatal.json["error"]) == (500, True)
    assert [one.json["caption"] for one in (a, b, c)] == [f"{x} {{'place': '{x}'}}" for x in "abc"]


@pytest.fixture(scope="module")
def served(run):
    command = [sys.executable, "-m", "fewcap", "serve", run, "--port", "0", "--max-megabytes", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield SimpleNamespace(client=client, address=address)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def test_the_server_captions_a_body_or_a_form_as_the_model_does(served, model, paths):
    assert served.address.startswith("http://127.0.0.1:") and served.client.get("/health").json()["status"] == "ok"
    first, second = model.draft(paths[:2])
    found = served.client.post("/caption", content=paths[0].read_bytes()).json()
    assert Draft.restore(found).caption == first.caption and found["flags"] == first.flags
    form = [("image", (name, data)) for name, data in (("a.txt", b"words"), ("b.png", paths[1].read_bytes()))]
    bad, good = served.client.post("/caption", files=form).json()
    assert bad == {"image": "a.txt", "error": "cannot read this image (unknown format)"}
    assert (good["image"], good["caption"]) == ("b.png", second.caption)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({}, 400, "send an image"),
        ({"content": b"words"}, 422, "unknown format"),
        ({"content": bytes(1_000_001)}, 413, "1,000,000 bytes"),
        ({"content": b"x", "params": {"place": "Ohio"}}, 400, "reads no context"),
        ({"files": {"note": (None, "no file")}}, 400, "this has 0"),
        ({"content": b"x", "headers": {"Origin": "http://localhost:1"}}, 403, "web pages"),
        ({"content": b"x", "headers": {"Host": "other.invalid"}}, 400, "not trusted"),
    ],
)
def test_the_server_says_why_it_refuses(served, options, code, cause):
    answer = served.client.post("/caption", **options)
    assert answer.status_code == code and cause in answer.json()["error"]


def test_a_port_in_use_is_named(served, run, cli):
    result = cli("serve", run, "--port", served.address.rpartition(":")[2])
    assert result.code == 2 and "cannot listen" in result.err
