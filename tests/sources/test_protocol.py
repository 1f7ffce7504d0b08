"""A captioner with no words and no tokens of ours trains under each core method, by text alone."""

import json

import pytest
import torch
from conftest import quick_train
from torch import nn

import fewcap
from fewcap.settings import registry
from fewcap.sources.protocol import Candidate, Captioner, TokenValues


class Chooser(Captioner):
    """A classifier over the described captions, each of which is one token."""

    def __init__(self, texts, width):
        self.texts, self.network = texts, nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(texts)))

    @classmethod
    def defaults(cls):
        return {"refit": False, "graphs": {"general_words": False, "fit_steps": 40}, "schedule": {"rate": 0.05}}

    @classmethod
    def build(cls, recipe, materials):
        return cls(sorted(set(materials.texts)), materials.cache.width)

    def export(self):
        return {"texts": self.texts, "width": self.network[1].in_features}, self.network.state_dict()

    @classmethod
    def restore(cls, saved, tensors, search, language):
        (captioner := cls(saved["texts"], saved["width"])).network.load_state_dict(tensors)
        return captioner

    def can_write(self, text):
        return text in self.texts

    def propose(self, images, count):
        values, numbers = (part.tolist() for part in self.scores(images).topk(count))
        return [
            [Candidate(self.texts[n], -v, True) for v, n in zip(*row, strict=True)]
            for row in zip(values, numbers, strict=True)
        ]

    def log_probs(self, images, texts):
        numbers = torch.tensor([self.texts.index(text) for text in texts]).view(len(images), -1)
        return TokenValues(self.scores(images).gather(1, numbers).flatten(), torch.arange(len(texts)), [1] * len(texts))

    def scores(self, images):
        return self.network(images.summaries()[:, 0]).log_softmax(1)


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    fewcap.register_captioner("chooser", Chooser)


@pytest.mark.parametrize(
    ("method", "term"), [("supervised", "caption"), ("self-training", "own captions"), ("wgm", "best of n")]
)
def test_it_trains_is_saved_and_drafts(scenes, tmp_path, method, term):
    model = quick_train(scenes.images, scenes.captions, tmp_path, captioner="chooser", method=method)
    curve = json.loads((tmp_path / "metrics.json").read_text())["history"][-1]["curve"]
    assert curve[-1][term] < curve[0][term]
    written = [json.loads(line) for line in (tmp_path / "captions.jsonl").read_text().splitlines()]
    drafts = model.draft([scenes.images / line["image"] for line in written])
    assert [draft.caption for draft in drafts] == [line["caption"] for line in written]
    assert all(draft.caption in scenes.captions.read_text() and draft.alternatives for draft in drafts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "per-pre"}, "needs a word-level captioner"),
        ({"config": {"schedule": {"rl_rounds": 1}}}, "rl_rounds"),
    ],
)
def test_what_it_cannot_do_is_named(scenes, tmp_path, options, message):
    with pytest.raises(fewcap.FewcapError, match=message):
        quick_train(scenes.images, scenes.captions, tmp_path, captioner="chooser", **options)
