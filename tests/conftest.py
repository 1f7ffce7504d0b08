import os
import random
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

import fewcap
from fewcap.cli.main import main
from fewcap.data.collection.source import Source
from fewcap.demo.scenes import draw_scene, write_scenes
from fewcap.runs.stored.draft_store import read_for_review, write_for_review
from fewcap.runtime.progress import log
from fewcap.selection.candidates import Candidates
from fewcap.settings.request import Request
from fewcap.sources.protocol import Candidate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# int8 weights have 8 bits with VNNI and 7 without, so int8 features differ between processors.
os.environ["FEWCAP_PRECISION"] = "float32"

FIXTURES = Path(__file__).parent / "fixtures"
BACKBONE = FIXTURES / "backbone"
SHARED = Path(__file__).parents[2] / "shared" / "data"
LONGEST = ["test_processes", "test_training", "test_nothing_lost", "test_study", "test_systems"]


def pytest_collection_modifyitems(items):
    """The longest files go first, so that neither core is left to finish one alone."""
    items.sort(key=lambda item: LONGEST.index(item.path.stem) if item.path.stem in LONGEST else len(LONGEST))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the outside data sets in ../shared/data")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWCAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """30 described, 30 undescribed and 10 test scenes."""
    folder = tmp_path_factory.mktemp("scenes")
    truth = write_scenes(folder / "images", folder / "captions.jsonl", 30, 30, 10)
    return SimpleNamespace(images=folder / "images", captions=folder / "captions.jsonl", truth=truth)


def resolve(preset, config, flags):
    return Request.of(config, preset=preset, **flags).settings()


def batch_like(similarity):
    """Stands for some images, with this similarity to each example."""

    class Batch(list):
        reading = SimpleNamespace(similarity=torch.as_tensor(similarity, dtype=torch.float))

    return Batch(range(len(similarity)))


def candidates_of(*groups):
    return Candidates.of([[Candidate(text, 0.0, True) for text in group] for group in groups])


def quick_train(images, captions, out, **options):
    return fewcap.train(images, captions, out, preset="debug", backbone=BACKBONE, **options)


@pytest.fixture(scope="session")
def run(scenes, tmp_path_factory):
    """A finished run on `scenes`."""
    out = tmp_path_factory.mktemp("run")
    quick_train(scenes.images, scenes.captions, out)
    return out


@pytest.fixture
def own_run(run, scenes, tmp_path):
    """A copy of `run` on a copy of its images, in `tmp_path / "images"`, for a test that changes either."""
    source, drafts = read_for_review(copy := shutil.copytree(run, tmp_path / "run"))
    images = shutil.copytree(scenes.images, tmp_path / "images", ignore=shutil.ignore_patterns(".*"))
    write_for_review(copy, Source.of(images, source.captions, source.columns, None), drafts)
    return copy


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """The folder of a random model of the usual base's family."""
    import tiny_pretrained

    return tiny_pretrained.write(tmp_path_factory.mktemp("pretrained"), "idefics3")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["fewcap", *map(str, arguments)])
        monkeypatch.setattr(log, "handlers", [])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=printed.out, err=printed.err)

    return call


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Captions of other scenes, a sentence on each line."""
    draw, file = random.Random(99), tmp_path_factory.mktemp("corpus") / "corpus.txt"
    file.write_text("".join(f"{text}\n" for _ in range(40) for text in draw_scene(draw).captions))
    return file
