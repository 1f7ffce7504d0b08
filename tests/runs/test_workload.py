import logging
import shutil
from types import SimpleNamespace

import pytest
import tiny_backbone
from conftest import BACKBONE, quick_train

from fewcap.runs.messages.workload import Workload
from fewcap.settings.registry import open_regions
from fewcap.vision.cache import FeatureCache, backbone_for


@pytest.mark.parametrize("captioner", ["guided", pytest.param("aoanet", marks=pytest.mark.slow)])
def test_the_workload_comes_first_and_counts_what_the_run_then_stores(scenes, tmp_path, monkeypatch, captioner):
    monkeypatch.setenv("FEWCAP_CACHE", str(cache := tmp_path / "cache"))
    told = []

    def stored():
        return sum(file.stat().st_size for file in cache.rglob("images/rows.bin"))

    monkeypatch.setattr(Workload, "announce", lambda self: told.append((self, stored())))
    for out in ("first", "second"):
        quick_train(scenes.images, scenes.captions, tmp_path / out, captioner=captioner)
    (first, before), (second, _) = told
    assert before == 0 and first.disk_bytes == stored()
    assert (second.views, second.disk_bytes) == (0, 0)


def test_a_detectors_work_is_counted_when_the_backbones_is_cached(scenes, run, tmp_path, monkeypatch, caplog):
    class Told(Exception):
        pass

    def stop(workload):
        raise Told(workload)

    def told():
        with pytest.raises(Told) as stopped:
            quick_train(scenes.images, scenes.captions, tmp_path / "run", **options)
        return stopped.value.args[0]

    tiny_backbone.write(detector := tmp_path / "detector", "owlvit")
    options = {"captioner": "ort", "regions": detector, "config": {"views": 0, "model": {"regions": 5}}}
    announce, paths = Workload.announce, sorted(scenes.images.glob("*.png"))
    monkeypatch.setattr(Workload, "announce", stop)
    first = told()
    cache = FeatureCache(backbone_for(str(BACKBONE), paths), source=open_regions(str(detector), 5))
    stored = cache.images(paths).detections.array.nbytes
    assert (first.views, first.regions, first.disk_bytes) == (0, len(paths), stored)
    second = told()
    assert (second.regions, second.disk_bytes) == (0, 0)
    with caplog.at_level(logging.INFO, "fewcap"):
        announce(first)
    assert "70 images' regions" in caplog.text and "cached" not in caplog.text


def test_it_is_told_in_plain_units_with_a_warning_if_the_disk_is_too_small(monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e9))
    with caplog.at_level(logging.INFO, "fewcap"):
        Workload(120_000, 0, 600, 9_200_000_000).announce()
    for part in ("120,000 new images", "600 images for the pretrained", "grow by 9.2 GB", "only 2.0 GB free"):
        assert part in caplog.text


def test_a_run_numbers_its_parts(scenes, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "fewcap"):
        quick_train(scenes.images, scenes.captions, tmp_path, config={"refit": False})
    assert [line[:11] for line in caplog.messages if line.startswith("Part")] == [f"Part {n} of 3" for n in (1, 2, 3)]
