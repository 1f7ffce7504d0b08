import json
import shutil
from hashlib import sha256
from threading import Thread
from types import SimpleNamespace

import pytest
from conftest import BACKBONE
from flask import Flask, request
from huggingface_hub import HfApi, constants
from werkzeug.serving import make_server

from fewcap import FewcapError
from fewcap.runtime.hub import find_folder, load_tokenizer
from fewcap.vision.backbone import DEFAULT_BACKBONE, Backbone

COMMIT = "a" * 40


@pytest.fixture
def erring_hub(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("404 Client Error")

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(HfApi, "repo_info", refuse)
    monkeypatch.setattr(HfApi, "list_repo_tree", refuse)
    return tmp_path


def test_a_cached_model_is_used_when_the_hub_answers_with_an_error(erring_hub):
    snapshot = erring_hub / "models--owner--name" / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text("{}")
    assert find_folder("owner/name", "backbone", ["*.json"], COMMIT) == (snapshot, COMMIT)


def test_without_a_cached_copy_the_hubs_error_is_given(erring_hub):
    with pytest.raises(FewcapError, match=r"owner/name: .*404 Client Error"):
        find_folder("owner/name", "backbone", ["*.json"], COMMIT)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves a model's description and its files to the Hub's own client, but no listing of its tree."""
    state = SimpleNamespace(files={"config.json": b"{}", "a.bin": b"0", "model.safetensors": b"1"})
    state.broken, state.gated, state.sent, app = None, False, [], Flask(__name__)

    @app.get("/api/models/<owner>/<model>")
    @app.get("/api/models/<owner>/<model>/revision/<revision>")
    def describe(owner, model, revision=None):
        return {"id": f"{owner}/{model}", "sha": COMMIT, "siblings": [{"rfilename": name} for name in state.files]}

    @app.get("/<owner>/<model>/resolve/<revision>/<name>")
    def send(owner, model, revision, name):
        headers = {"ETag": sha256(state.files[name]).hexdigest(), "X-Repo-Commit": COMMIT}
        if state.gated:
            return "", 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access to it is restricted."}
        state.sent.append(request.headers.get("Authorization"))
        return ("", 403) if name == state.broken else (state.files[name], headers)

    server = make_server("127.0.0.1", 0, app, threaded=True)
    Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.port}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    yield state
    server.shutdown()


def fetch(**options):
    folder, commit = find_folder("owner/name", "backbone", ["*.json", "*.safetensors"], **options)
    return commit, {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_mirror_gives_the_wanted_files_which_then_need_no_network(mirror, monkeypatch, capsys):
    wanted = COMMIT, {"config.json": b"{}", "model.safetensors": b"1"}
    assert fetch() == wanted
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch() == fetch(revision=COMMIT) == wanted
    assert "%|" not in capsys.readouterr().err  # no progress bar in a pipe


def test_a_forced_download_replaces_a_damaged_copy(mirror):
    (find_folder("owner/name", "backbone", ["*.json"])[0] / "config.json").write_text("damaged")
    assert fetch(force_download=True)[1]["config.json"] == b"{}"


def test_a_gated_models_error_gives_its_cause(mirror):
    mirror.gated = True
    with pytest.raises(FewcapError, match="Access to it is restricted"):
        fetch()


def test_the_hubs_options_reach_a_backbone(mirror, tmp_path):
    mirror.files, hub = {path.name: path.read_bytes() for path in BACKBONE.iterdir()}, {"cache_dir": tmp_path / "own"}
    with pytest.raises(FewcapError, match="cannot be downloaded"):
        Backbone("owner/name", hub=hub | {"local_files_only": True})
    assert not mirror.sent
    wanted = Backbone("owner/name", hub=hub | {"token": "mine"}).id
    assert set(mirror.sent) == {"Bearer mine"} and list(tmp_path.glob("own/models--owner--name"))
    assert Backbone.from_id(wanted, "cpu", hub=hub | {"local_files_only": True}).id == wanted


def test_a_folder_with_its_publishers_name_does_not_hide_the_default_backbone(mirror, tmp_path, monkeypatch):
    mirror.files = {path.name: path.read_bytes() for path in BACKBONE.iterdir()}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "google").mkdir()
    found = Backbone(DEFAULT_BACKBONE).id
    assert (found.name, found.revision) == (DEFAULT_BACKBONE, COMMIT)


def test_a_failed_download_is_an_error_and_is_finished_later(mirror):
    mirror.broken = "model.safetensors"
    with pytest.raises(FewcapError, match="cannot be downloaded from the Hub"):
        fetch()
    mirror.broken = None
    assert fetch() == (COMMIT, {"config.json": b"{}", "model.safetensors": b"1"})


@pytest.mark.parametrize("family", ["siglip", "clip", "owlvit"])
@pytest.mark.parametrize("files", [{}, {"tokenizer.json": "{"}, {"tokenizer.json": "{}"}, {"spiece.model": "cut off"}])
def test_a_missing_or_damaged_tokeniser_is_named(tmp_path, family, files):
    for name, text in {"config.json": json.dumps({"model_type": family}), **files}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(FewcapError, match="mine: the backbone's tokeniser is missing or damaged"):
        load_tokenizer(tmp_path, "mine", "backbone")


def test_training_on_a_backbone_saved_without_its_tokeniser_gives_an_error(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path / "cache"))
    backbone = shutil.copytree(BACKBONE, tmp_path / "backbone", ignore=shutil.ignore_patterns("tokenizer*"))
    options = ["--captions", scenes.captions, "--out", tmp_path / "run", "--preset", "debug", "--backbone", backbone]
    result = cli("train", scenes.images, *options)
    assert result.code == 2 and "tokeniser is missing" in result.err


def test_a_cached_model_that_is_up_to_date_is_not_asked_for_again(mirror):
    first = fetch()
    mirror.sent.clear()
    assert fetch() == first and not mirror.sent
    (find_folder("owner/name", "backbone", ["*.json"])[0] / "config.json").unlink()
    assert fetch() == first


def test_a_model_has_one_fingerprint_in_the_hubs_cache_and_in_a_folder(mirror):
    mirror.files = {path.name: path.read_bytes() for path in BACKBONE.iterdir()}
    assert Backbone("owner/name").id.fingerprint == Backbone(str(BACKBONE)).id.fingerprint
