import json
import shutil

import huggingface_hub
import pytest
from conftest import BACKBONE
from huggingface_hub import HfApi, constants

from fewcap import FewcapError
from fewcap.hub import find_folder, load_tokenizer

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


def test_a_cached_model_leaves_no_progress_bar(tmp_path, monkeypatch, capsys):
    def cached(name, tqdm_class, **options):
        bar = tqdm_class(total=0, disable=False)
        bar.set_description("Download complete")  # as the Hub's client does, though nothing was downloaded
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", cached)
    assert find_folder("owner/name", "backbone", ["*.json"])[0] == tmp_path
    assert capsys.readouterr().err == ""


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
