import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
import tiny_backbone
import torch
import transformers
from conftest import BACKBONE
from PIL import Image
from safetensors import safe_open
from torch.testing import assert_close

from fewcap import FewcapError
from fewcap.data.images.decoding import content_digest, open_image
from fewcap.graphs.nodes import prompts
from fewcap.languages.english.general import general_nodes
from fewcap.vision import shipped_texts
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache, Features, image_keys
from fewcap.vision.store import ArrayStore
from fewcap.vision.views import weak_view


def noise(seed, height=70, width=90):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize(("family", "processor"), [("siglip", "SiglipImageProcessor"), ("clip", "CLIPImageProcessor")])
def test_embeddings_equal_those_of_transformers_own_pipeline(tmp_path, family, processor):
    tiny_backbone.write(tmp_path, family)
    image, texts = Image.fromarray(noise(0)), ["a dog", "a photo of a cat"]
    processor = getattr(transformers, f"{processor}Pil").from_pretrained(tmp_path)
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(texts, padding="max_length", max_length=32)
    with torch.no_grad():
        wanted = transformers.AutoModel.from_pretrained(tmp_path)(
            input_ids=torch.tensor(ids["input_ids"]), **processor(image, return_tensors="pt")
        )
    backbone = Backbone(str(tmp_path), precision="float32")
    features = backbone.embed_pixels([backbone.pixels(image)]).float()
    assert features.shape == (1, 50, backbone.width)
    for ours, theirs in (
        (features[:, 0], wanted.image_embeds),
        (torch.stack(list(backbone.embed_each_text(texts))), wanted.text_embeds),
    ):
        assert_close(torch.nn.functional.normalize(ours.float()), theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("view", [1, 2, 3])
def test_a_view_is_the_image_shifted_and_odd_ones_are_mirrored(view):
    pixels = noise(1, 64, 64)
    seen = weak_view(pixels, view)
    assert np.array_equal(seen, weak_view(pixels.copy(), view)) and seen.shape == pixels.shape
    middle = (seen[:, ::-1] if view % 2 else seen)[8:56, 8:56]
    shifts = [(y, x) for y in range(17) for x in range(17) if np.array_equal(middle, pixels[y : y + 48, x : x + 48])]
    assert len(shifts) == 1 and shifts != [(8, 8)]


@pytest.fixture
def counted(tmp_path, monkeypatch):
    """Ten image files, an empty cache, and a list of how many views each call sends to a backbone."""
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path / "cache"))
    paths = [tmp_path / f"{n}.png" for n in range(10)]
    for n, path in enumerate(paths):
        Image.fromarray(noise(n)).save(path)
    calls, embed = [], Backbone.embed_each_image

    def counting(self, pixels, images):
        calls.extend([len(images)] * bool(images))
        return embed(self, pixels, images)

    monkeypatch.setattr(Backbone, "embed_each_image", counting)
    return paths, calls


def cache(folder=BACKBONE):
    return FeatureCache(Backbone(str(folder)))


def test_the_cache_is_keyed_by_content_view_backbone_and_precision(counted, tmp_path, monkeypatch):
    paths, calls = counted
    first = cache().images(paths[:2])
    again = cache().images([shutil.copy(paths[1], tmp_path / "renamed.png"), paths[0]], extra_views=2)
    assert calls == [2, 4]
    assert torch.equal(again.regions([1, 0], 3), first.regions([0, 1], 3))
    assert not torch.equal(again.regions([0], 3, 1), again.regions([0], 3, 2))

    Image.fromarray(noise(99)).save(paths[0])
    moved = shutil.copytree(BACKBONE, tmp_path / "moved")
    cache(moved).images(paths[:2])
    assert calls[2:] == [1]
    tiny_backbone.write(tmp_path / "other", "clip")
    cache(tmp_path / "other").images(paths[:2])
    monkeypatch.setenv("FEWCAP_PRECISION", "bfloat16")
    cache().images(paths[:2])
    assert calls[3:] == [2, 2]


def test_strong_views_are_repeatable_and_kept_apart_from_weak_ones(counted, tmp_path, monkeypatch):
    paths, calls = counted
    weak, strong = (cache().images(paths[:1], 2, strong=kind).regions([0] * 3, 3, [0, 1, 2]) for kind in (False, True))
    assert calls == [3, 2] and [torch.equal(a, b) for a, b in zip(weak, strong, strict=True)] == [True, False, False]
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path / "empty"))
    assert torch.equal(cache().images(paths[:1], 2, strong=True).regions([0] * 3, 3, [0, 1, 2]), strong)


def test_extraction_resumes_after_a_failure(counted, monkeypatch):
    monkeypatch.setattr("fewcap.vision.cache.CPU_BATCH", 8)
    paths, calls = counted
    whole = paths[9].read_bytes()
    paths[9].write_bytes(whole[:200])
    with pytest.raises(FewcapError, match=r"9\.png"):
        cache().images(paths)
    paths[9].write_bytes(whole)
    features = cache().images(paths)
    assert calls == [10, 2] and isinstance(features.array, np.memmap)


def test_a_torn_or_damaged_store_loses_only_the_rows_hit(tmp_path):
    store, arrays = ArrayStore(tmp_path, (4,)), np.arange(16).reshape(4, 4)
    store.append(list("abcd"), arrays)
    (tmp_path / "index.bin").write_bytes((tmp_path / "index.bin").read_bytes()[:-3])
    (tmp_path / "rows.bin").write_bytes(b"\xff" + (tmp_path / "rows.bin").read_bytes()[1:])
    assert store.find(list("abcd")).tolist() == [-1, 1, 2, -1]
    store.append(list("ad"), arrays[[0, 3]])
    assert np.array_equal(store.array()[store.find(list("abcd"))], arrays)


def test_two_writers_share_a_store(tmp_path):
    def write(start):
        store = ArrayStore(tmp_path, (2,))
        for n in range(start, 60, 2):
            store.append([str(n)], np.full((1, 2), n))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, (0, 1)))
    store = ArrayStore(tmp_path, (2,))
    assert store.array()[store.find([str(n) for n in range(60)]), 0].tolist() == list(range(60))


def test_images_open_upright_and_in_rgb(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (4, 2), 100).save(tmp_path / "turned.jpg", exif=exif)
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    turned, deep, clear = (open_image(tmp_path / name) for name in ("turned.jpg", "deep.png", "clear.png"))
    assert turned.size == (2, 4)
    assert [image.getpixel((0, 0)) for image in (turned, deep, clear)] == [(100,) * 3, (128,) * 3, (255,) * 3]


def test_captioning_reads_what_the_cache_holds_and_adds_nothing(counted):
    paths, calls = counted
    cache().images(paths[1:3])
    streamed = torch.stack(list(cache().stream([*paths[:4], Image.open(paths[1])])))
    assert calls == [2, 3] and cache().missing(paths[:4]) == 2
    assert torch.equal(streamed.float(), cache().images(paths).regions([0, 1, 2, 3, 1], 7))


@pytest.mark.parametrize("grid", range(1, 8))
def test_regions_are_the_stored_cells_averaged_to_the_grid(grid):
    stored = np.random.default_rng(grid).normal(size=(12, 50, 3)).astype("f2")
    images, views = [5, 0, 3, 3, 1, 2], [0, 1, 1, 0, 1, 0]
    found = Features(stored, np.arange(12).reshape(6, 2)).regions(images, grid, views)
    chosen = stored[2 * np.array(images) + views].astype("f4")
    spans = [slice(7 * n // grid, -(-7 * (n + 1) // grid)) for n in range(grid)]
    cells = [chosen[:, 1:].reshape(6, 7, 7, 3)[:, rows, columns].mean((1, 2)) for rows in spans for columns in spans]
    assert np.allclose(found, np.stack([chosen[:, 0], *cells], axis=1), atol=1e-6)


@pytest.mark.parametrize(
    "sizes",
    [
        {"size": {"shortest_edge": 64}, "crop_size": {"height": 56, "width": 56}},
        {"size": 64, "crop_size": 56},
        {"size": {"height": 60, "width": 70}, "crop_size": 56},
    ],
)
def test_a_clip_model_saved_by_a_processor_gets_the_pixels_that_it_would_give(tmp_path, sizes):
    tiny_backbone.write(tmp_path, "clip")
    (tmp_path / "preprocessor_config.json").unlink()
    processor, image = transformers.CLIPImageProcessorPil(**sizes), Image.fromarray(noise(0))
    transformers.CLIPProcessor(processor, transformers.AutoTokenizer.from_pretrained(tmp_path)).save_pretrained(
        tmp_path
    )
    assert not (tmp_path / "preprocessor_config.json").exists()
    wanted = processor(image, do_normalize=False, do_rescale=False, return_tensors="np")["pixel_values"][0]
    assert np.array_equal(Backbone(str(tmp_path)).pixels(image), wanted.transpose(1, 2, 0))


def test_an_image_that_is_replaced_while_it_is_read_does_not_poison_the_cache(counted, monkeypatch):
    [path, other, *_], _ = counted
    first, pixels = path.read_bytes(), Backbone.pixels
    with monkeypatch.context() as patch:
        patch.setattr(Backbone, "pixels", lambda self, source: pixels(self, shutil.copy(other, source)))
        cache().images([path])
    path.write_bytes(first)
    assert cache().missing([path]) == 1


def test_only_files_that_were_decoded_wrongly_or_have_bands_get_new_keys(tmp_path):
    for name in ("a.jpg", "a.png", "a.tif"):
        Image.fromarray(noise(0)).save(tmp_path / name)
    Image.fromarray(noise(0)[..., 0].astype(np.uint16)).save(tmp_path / "b.png")
    paths = sorted(tmp_path.iterdir())
    released, keys, banded = [f"{content_digest(p)}:0" for p in paths], image_keys(paths), image_keys(paths, bands="1")
    assert [a == b for a, b in zip(released, keys, strict=True)] == [True, True, False, False]
    assert [a == b for a, b in zip(banded, keys, strict=True)] == [True, True, False, True]


def test_the_backbone_sees_the_bands_that_it_was_given(counted, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.dstack([noise(1), noise(0)]), planarconfig="contig")
    for bands, twin in (("", 1), ("4,5,6", 0)):
        found = FeatureCache(Backbone(str(BACKBONE), bands=bands)).images([path, counted[0][twin]])
        assert torch.equal(*found.regions([0, 1], 7))


@pytest.mark.parametrize("released", [False, True])
def test_word_vectors_are_kept_by_tokeniser(counted, tmp_path, released):
    folder = shutil.copytree(BACKBONE, tmp_path / "backbone")
    first, trained = cache(folder).texts(["a dog"]), Backbone(str(folder)).id
    if released:
        [store] = tmp_path.glob("cache/*/*/texts-*")
        os.utime(store.rename(store.with_name("texts")) / "index.bin")
        assert cache(folder).missing_texts(["a dog"]) == 0
    saved = json.loads((folder / "tokenizer.json").read_text())
    letters = saved["model"]["vocab"]
    letters["a"], letters["b"] = letters["b"], letters["a"]
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    assert torch.equal(cache(folder).texts(["a dog"]), cache().texts(["b dog"]))
    assert torch.equal(cache().texts(["a dog"]), first)
    with pytest.raises(FewcapError, match="not the backbone"):
        Backbone.from_id(trained, "cpu")


def test_the_general_words_vectors_are_shipped_for_the_default_backbone_alone(tmp_path, monkeypatch):
    with safe_open(shipped_texts.FILE, "np") as file:
        shipped = shipped_texts.shipped_vectors(*json.loads(file.metadata()["fewcap"])["backbone"])
    assert list(shipped) == prompts(list(general_nodes(True)))
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path))
    cache, texts = FeatureCache(Backbone(str(BACKBONE))), ["a quagga", "a photo of dog", "a zebra"]
    assert cache.missing_texts(texts) == 3
    own = cache.texts(texts, keep=False)
    monkeypatch.setattr("fewcap.vision.cache.shipped_for", lambda _: {texts[1]: np.ones(cache.width, np.float16)})
    assert cache.missing_texts(texts) == 2
    assert torch.equal(cache.texts(texts), torch.stack([own[0], torch.ones(cache.width), own[2]]))
