"""Whole runs that ask a large model: a stand-in endpoint, or a file of answers."""

import json
import shutil
import time
import zlib
from types import SimpleNamespace

import pytest
from conftest import BACKBONE, quick_train
from reviewing import Client
from stand_in_endpoint import Reply, images_of, stand_in, text_of

import fewcap
import fewcap.runs.run
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.review.training import LargeModelOffer

QUICK = ["--preset", "debug", "--backbone", BACKBONE]
LARGE = "large model"


def answer(body):
    """A caption that depends on the image alone."""
    code = zlib.crc32(images_of(body)[-1].tobytes())
    return f"A {['tall', 'wide', 'round'][code % 3]} lighthouse on a {['cliff', 'beach'][code // 3 % 2]}."


@pytest.fixture
def job(scenes, tmp_path, monkeypatch):
    """Fourteen described scenes and ten others, with no answer cached."""
    (images := tmp_path / "images").mkdir()
    names = list(scenes.truth)[:24]
    for name in names:
        shutil.copy(scenes.images / name, images)
    rows = [json.dumps({"image": name, "caption": scenes.truth[name]}) + "\n" for name in names[:14]]
    (captions := tmp_path / "captions.jsonl").write_text("".join(rows))
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FEWCAP_API_KEY", "the-secret-key")
    return SimpleNamespace(images=images, captions=captions, out=tmp_path / "run", others=names[14:])


def test_a_run_asks_once_keeps_no_address_and_asks_again_where_it_failed(job, cli, monkeypatch):
    def decide(body):
        return Reply("I'm sorry, I can't help with that.") if len(server.requests) == 1 and refuses else answer(body)

    def drafts_before_training(run):
        early.update(read_drafts(job.out / "captions.jsonl"))
        assert not fewcap.update(job.out).new
        return validate(run)

    early, validate, refuses = {}, fewcap.runs.run.validate, True
    monkeypatch.setattr("fewcap.runs.run.validate", drafts_before_training)
    with stand_in(decide) as server:
        asking = ["--endpoint", server.url, "--endpoint-model", "big"]
        command = ["train", job.images, "--captions", job.captions, "--out", job.out, *QUICK, *asking]
        shown = cli(*command, "--instruction", "Be brief.", "--show-request")
        assert "Be brief." in shown.out and not server.requests and not job.out.exists()
        result = cli(*command)
        assert result.code == 0 and "Sending up to 10 requests to 127.0.0.1" in result.err and "tokens" in result.err
        drafts = read_drafts(job.out / "captions.jsonl")
        [failed] = [name for name, draft in drafts.items() if "unanswered" in draft.flags]
        assert (
            early.keys()
            == {name for name, draft in drafts.items() if draft.written_by == LARGE}
            == {*job.others} - {failed}
        )
        assert all("provisional" in draft.flags for draft in early.values())
        assert not any(draft.provisional for draft in drafts.values())
        assert "sorry" not in drafts[failed].caption and len(server.requests) == 10

        refuses = False
        assert cli(*command).code == 0 and len(server.requests) == 11
        assert read_drafts(job.out / "captions.jsonl")[failed].written_by == LARGE
        stored = b"".join(path.read_bytes() for path in job.out.iterdir() if path.is_file())
        assert b"the-secret-key" not in stored and server.url.encode() not in stored
        model = fewcap.load(job.out)
        assert "lighthouse" in model._parts.captioners[0].captioner.vocabulary.words
        assert model.draft([job.images / failed])[0].written_by != LARGE and len(server.requests) == 11

        lines = cli("caption", job.out, job.images, *asking, "--requests", 3).out.splitlines()
        assert sum(json.loads(line)["written_by"] == LARGE for line in lines) == 4 and len(server.requests) == 14
    assert "large_model" in cli("train", job.images, "--captions", job.captions, "--out", job.out, *QUICK).err


def test_a_limit_on_requests_goes_to_the_least_sure_images(job, tmp_path):
    rows = [
        {"image": name, "caption": text} for name in job.others for text in ("A lighthouse near Dover.", "A tower.")
    ]
    (file := tmp_path / "answers.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = {"config": {"refit": False}, "forbid": ["tower"]}
    alone = quick_train(job.images, job.captions, tmp_path / "alone", **options)
    quick_train(job.images, job.captions, job.out, drafts=file, requests=4, **options)
    images = alone._parts.images(alone._cache.images([job.images / name for name in job.others]))
    sure, drafts = (
        dict(zip(job.others, alone._parts.quick_confidence(images), strict=True)),
        read_drafts(job.out / "captions.jsonl"),
    )
    asked = {name: draft.caption for name, draft in drafts.items() if draft.written_by == LARGE}
    assert asked.keys() == set(sorted(sure, key=sure.get)[:4])
    assert set(asked.values()) == {"A lighthouse."} and not any(draft.unanswered for draft in drafts.values())


def test_a_wrong_key_stops_the_run_before_any_training(job, cli):
    with stand_in(lambda body: Reply("Incorrect API key", 401)) as server:
        asking = ["--endpoint", server.url, "--endpoint-model", "big"]
        result = cli("train", job.images, "--captions", job.captions, "--out", job.out, *QUICK, *asking)
    assert result.code == 2 and "FEWCAP_API_KEY" in result.err and len(server.requests) == 1
    assert not (job.out / "run.json").exists()


def test_a_folder_with_no_captions_gets_drafts_and_a_model(job):
    with stand_in(answer) as server:
        model = quick_train(
            job.images, None, job.out, endpoint=server.url, endpoint_model="big", instruction="Be brief."
        )
    drafts = read_drafts(job.out / "captions.jsonl")
    assert len(server.requests) == len(drafts) == 24 and not any(draft.copied_from for draft in drafts.values())
    assert "lighthouse" in model.caption([job.images / job.others[0]])[0] and model._parts.language.name == "english"


def test_the_page_shows_drafts_as_they_arrive_with_its_corrections_as_examples(job):
    with stand_in(answer) as server:
        page = Client(job.images, backbone=str(BACKBONE), large=LargeModelOffer.of(server.url, "big", 100, "Be brief."))
        page.bench.runs.asked = lambda run: {"preset": "debug"}
        page.save(job.others[0], "My own words.")
        assert not server.requests and page.post("train", json={"kind": "large"}).status_code == 200
        while (state := page.get("state").json)["large"]["requests"] != 77 or state["counts"].get("draft") != 23:
            assert state["training"]["status"] == "running", state["training"]["lines"]
            time.sleep(0.1)
        page.delete("train")
    assert all("My own words." in text_of(body) and "Be brief." in text_of(body) for body in server.requests)
    assert page.cards()[job.others[1]]["written_by"] == LARGE


def test_a_file_of_answers_for_other_images_is_refused(job, tmp_path):
    (file := tmp_path / "answers.csv").write_text("image,caption\nother.png,A tower.\n")
    with pytest.raises(fewcap.FewcapError, match="names none of these images"):
        quick_train(job.images, job.captions, job.out, drafts=file)


def test_the_service_sends_each_upload_until_its_requests_are_spent(run, scenes, cli, monkeypatch, tmp_path):
    def serve(app, **_):
        for path in sorted(scenes.images.glob("*.png"))[30:32]:
            replies.append(app.test_client().post("/caption", data=path.read_bytes()).json)
        return SimpleNamespace(run=lambda: None)

    replies = []
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path))
    monkeypatch.setattr("fewcap.service.server.create_server", serve)
    with stand_in(answer) as server:
        result = cli("serve", run, "--port", 0, "--endpoint", server.url, "--endpoint-model", "big", "--requests", 1)
    assert result.code == 0 and "is sent to 127.0.0.1" in result.err and len(server.requests) == 1
    assert [(one["written_by"] == LARGE, "lighthouse" in one["caption"]) for one in replies] == [
        (True, True),
        (False, False),
    ]
    assert len(images_of(server.requests[0])) == 13
