import shutil

import pytest
import torch
from conftest import BACKBONE
from hypothesis import given
from hypothesis import strategies as st
from pictures import write_pictures

import fewcap
from fewcap.vision.suggestions import cover, similarity


@given(st.integers(0, 999), st.integers(0, 4))
def test_the_picks_are_those_of_plain_greedy_search(seed, described):
    alike = torch.rand(14, 14, generator=torch.Generator().manual_seed(seed)).fill_diagonal_(1)
    free = 14 - described
    chosen = list(range(free, 14))
    for _ in range(5):
        chosen.append(max(range(free), key=lambda row: alike[[*chosen, row]].amax(0).sum()))
    assert cover(alike, free, 5) == chosen[described:]


def test_each_kind_gets_a_pick_however_rare_unless_it_is_described():
    kinds = torch.tensor([0] * 60 + [1] * 20 + [2] * 6 + [3] * 6)
    alike = similarity(torch.randn(4, 2, 64)[kinds] + 0.2 * torch.randn(len(kinds), 2, 64))
    assert sorted(kinds[cover(alike, len(kinds), 4)].tolist()) == [0, 1, 2, 3]
    assert sorted(kinds[cover(alike, len(kinds) - 1, 3)].tolist()) == [0, 1, 2]


def test_no_described_broken_copied_or_test_image_is_suggested(cli, tmp_path):
    folder = write_pictures(tmp_path / "images", "a.png", "b.png", "c.png", "d.png", "test.png")
    for name in "ab":
        shutil.copy(folder / f"{name}.png", folder / f"{name}2.png")
    (folder / "broken.png").write_text("not a picture")
    (tmp_path / "c.csv").write_text("image,caption,split\na.png,A dog.,train\ntest.png,,test\n")
    result = cli("suggest", folder, "--captions", tmp_path / "c.csv", "--count", 9, "--backbone", BACKBONE)
    assert sorted(result.out.split()) == ["b.png", "c.png", "d.png"] and "Only 3" in result.err
    with pytest.raises(fewcap.FewcapError, match="at least 1"):
        fewcap.suggest(folder, count=0)
