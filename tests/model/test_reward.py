"""The graph distance as a reward in someone's own loop."""

import re
from pathlib import Path

import pytest
import torch

import fewcap


@pytest.fixture(scope="module")
def paths(scenes):
    return sorted(scenes.images.glob("*.png"))[30:36]


def test_a_reward_is_minus_each_captions_own_distance_and_reads_no_image_again(run, paths, monkeypatch):
    model, rows = fewcap.load(run), [4, 0, 0, 2, 4]
    texts = ["A red star.", "a zeppelin over a black background", "", "A blue heart on white.", "A red star."]
    wanted = [-model.explain(paths[row], text).distance for row, text in zip(rows, texts, strict=True)]
    reward = model.reward(paths)
    monkeypatch.delattr("fewcap.vision.cache.FeatureCache.stream")
    assert reward(texts, torch.tensor(rows)).tolist() == pytest.approx(wanted, abs=2e-3) and wanted[2] == -4
    assert torch.equal(reward(["a star"] * 6), reward(["a star"] * 6, range(6))) and reward([], []).shape == (0,)


@pytest.mark.parametrize(
    ("captions", "rows", "message"),
    [
        ("a star", None, "flat list"),
        ([["a star"]], [0], "flat list"),
        (["a"], None, "flat list"),
        (["a"], [6], "no image 6"),
    ],
)
def test_a_mistake_is_named(run, paths, captions, rows, message):
    with pytest.raises(fewcap.FewcapError, match=message):
        fewcap.load(run).reward(paths)(captions, rows)


def test_the_docs_loop_teaches_a_policy_to_say_what_each_image_shows(run, paths, scenes, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/reward.md").read_text("utf-8")
    [code] = re.findall(r"```python\n(.+?)```", page, re.DOTALL)
    texts, logits = [scenes.truth[path.name] for path in paths], torch.zeros(6, 6, requires_grad=True)

    def sample(rows):
        drawn = (policy := torch.distributions.Categorical(logits=logits[rows])).sample()
        return [texts[n] for n in drawn], policy.log_prob(drawn)

    given = {
        "paths": paths,
        "batches": [torch.arange(6)] * 40,
        "sample": sample,
        "optimizer": torch.optim.Adam([logits], 0.3),
    }
    exec(code.replace('"run/"', repr(str(run))), given)
    table = given["reward"](texts * 6, torch.arange(36) // 6).view(6, 6)
    assert (table * logits.softmax(1)).sum(1).mean() > (table.mean() + table.amax(1).mean()) / 2
