"""Each quick way of making features must give what the plain way gives."""

import platform

import numpy as np
import pytest
import torch
from conftest import BACKBONE
from PIL import Image
from torch.nn import functional as F
from torch.testing import assert_close
from vision.test_vision import noise

from fewcap import FewcapError
from fewcap.data.images.decoding import open_image
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache, backbone_for
from fewcap.vision.int8 import Int8Linear
from fewcap.vision.pipeline import in_full_batches
from fewcap.vision.precision import PRECISIONS, choose_precision


@pytest.fixture(autouse=True)
def _any_precision(monkeypatch):
    monkeypatch.delenv("FEWCAP_PRECISION")


CPU = torch.device("cpu")
needs_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 needs x86")
EACH_PRECISION = [pytest.param(name, marks=[needs_x86] * (name == "int8")) for name in PRECISIONS]


def features(images, threads=1):
    backbone = Backbone(str(BACKBONE))
    torch.set_num_threads(threads)
    try:
        return torch.stack(list(backbone.embed_each_image(backbone.pixels, images))).float()
    finally:
        torch.set_num_threads(1)


@needs_x86
@pytest.mark.parametrize("vnni", [True, False])
def test_an_int8_layer_is_close_on_every_token_though_one_is_huge(monkeypatch, vnni):
    if not vnni:
        monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    layer, tokens = torch.nn.Linear(96, 40).requires_grad_(False), torch.randn(2, 9, 96) + 1
    tokens[0, 0] *= 1000
    tokens[1, 1] = 3
    wanted = layer(tokens)
    assert ((Int8Linear(layer.weight, layer.bias)(tokens) - wanted).norm(dim=2) / wanted.norm(dim=2)).max() < 0.02


@needs_x86
def test_the_many_zeros_of_a_sparse_token_add_no_error():
    layer, tokens = torch.nn.Linear(3072, 8).requires_grad_(False), torch.zeros(50, 3072)
    layer.weight.fill_(1)
    tokens[:, 0], tokens[:, 1] = -0.17, torch.linspace(0, 30, 50)
    torch.testing.assert_close(Int8Linear(layer.weight, layer.bias)(tokens), layer(tokens), atol=30 / 254, rtol=0)


@needs_x86
def test_a_layer_that_takes_its_activation_in_gives_pytorchs():
    layer, tokens = torch.nn.Linear(96, 300).requires_grad_(False), torch.randn(7, 96)
    tokens *= torch.logspace(-2, 3, 7)[:, None]
    wanted = F.gelu(Int8Linear(layer.weight, layer.bias)(tokens), approximate="tanh")
    torch.testing.assert_close(Int8Linear(layer.weight, layer.bias, gelu=True)(tokens), wanted, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("precision", EACH_PRECISION)
def test_features_are_near_the_exact_ones_whatever_the_batch_and_threads(monkeypatch, precision):
    images = [Image.fromarray(noise(n)) for n in range(5)]
    monkeypatch.setenv("FEWCAP_PRECISION", "float32")
    exact = features(images)
    monkeypatch.setenv("FEWCAP_PRECISION", precision)
    together = features(images)
    assert F.cosine_similarity(together, exact, dim=2).min() > 0.998
    assert torch.equal(together, exact) == (precision == "float32")
    assert torch.equal(features(images[::-1], threads=2), together.flip(0))
    assert torch.equal(features(images[2:3]), together[2:3])


def test_a_gpus_batches_are_all_of_one_size_and_keep_their_order():
    sizes = []

    def network(batch):
        sizes.append(len(batch))
        return torch.tensor(batch)

    assert [int(row) for row in in_full_batches(network, lambda n: 2 * n, range(21), 4)] == list(range(0, 42, 2))
    assert sizes == [4] * 6


def test_a_large_jpeg_is_decoded_small_and_upright_with_little_change(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise(0, 9, 12)).resize((1200, 900), 3).save(file := tmp_path / "big.jpg", exif=exif, quality=95)
    small, whole = open_image(file, 84), open_image(file)
    assert (small.size, whole.size) == ((113, 150), (900, 1200))
    assert_close(*(np.asarray(image.resize((56, 56)), float) for image in (small, whole)), atol=12, rtol=0)


def test_a_models_precision_is_kept_where_the_processor_suits_it(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    chosen = [choose_precision(name, CPU, "siglip") for name in (None, "float32", "bfloat16")]
    assert chosen == ["int8", "float32", "int8"] and choose_precision(None, CPU, "clip") == "float32"
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert choose_precision("int8", CPU, "siglip") == "float32"
    for asked, message in (("int8", "needs an x86"), ("int4", "must be one of")):
        monkeypatch.setenv("FEWCAP_PRECISION", asked)
        with pytest.raises(FewcapError, match=message):
            choose_precision(None, CPU, "siglip")


@needs_x86
def test_a_cache_of_exact_features_is_used_and_not_made_again(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path))
    paths = sorted(scenes.images.glob("*.png"))[:9]
    FeatureCache(Backbone(str(BACKBONE), precision="float32")).images(paths[:3])
    assert (usual := Backbone(str(BACKBONE)).id.precision) != "float32"
    assert [backbone_for(str(BACKBONE), paths[:n]).id.precision for n in (4, 9)] == ["float32", usual]
