"""What the undescribed images teach of which examples to retrieve for an image, where captions are formulas."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from conftest import FIXTURES
from safetensors.torch import load_file, save_file
from test_stored_formats import unpack
from torch.nn import functional as F

import fewcap
from fewcap.languages.table import ENGLISH
from fewcap.selection.examples import Examples
from fewcap.selection.formulas.regression import SimilarityRegression
from fewcap.training.state import TrainingState

WIDTH = 48


def formula(kind):
    return " ".join(["a", *(f"w{kind}{n}" for n in range(4))])


def collection(sizes, described):
    """A learner for noisy clusters, their positions and kinds, and a similarity that knows only the examples."""
    centres = torch.randn(len(sizes), WIDTH)
    known, kinds = (torch.arange(len(sizes)).repeat_interleave(torch.tensor(n)) for n in (described, sizes))
    examples, positions = (F.normalize(centres[k] + 2 * torch.randn(len(k), WIDTH), dim=1) for k in (known, kinds))
    index = Examples([[formula(kind)] for kind in known.tolist()], ENGLISH)
    weights = (positions @ examples.T + 1) @ torch.linalg.inv(examples @ examples.T + 1 + 0.3 * torch.eye(len(known)))
    return SimilarityRegression(index, examples), positions, kinds, (weights @ index.sharing).clamp_min(0), known


def chosen_kinds(similarity, known):
    return (similarity @ F.one_hot(known).float()).argmax(1)


def test_a_caption_shares_its_weight_as_its_tf_idf_words_give():
    def sentence(words, length):
        return " ".join(f"w{n}" for n in torch.randint(words, (length,)).tolist())

    groups, captions = [[sentence(20, 6), sentence(20, 6)] for _ in range(12)], [sentence(25, 7) for _ in range(30)]
    bags = [Counter(" ".join(group).split()) for group in groups]
    rarity = {word: np.log(12 / count) for word, count in Counter(word for bag in bags for word in bag).items()}

    def vector(bag):
        values = np.array([bag[token] * weight for token, weight in rarity.items()])
        return values / np.linalg.norm(values)

    wanted = (np.array([vector(Counter(c.split())) for c in captions]) @ np.array(list(map(vector, bags))).T) ** 4
    wanted[wanted < np.sort(wanted)[:, [-8]]] = 0
    found = Examples(groups, ENGLISH).sharing_of([*captions, "nothing known"])
    np.testing.assert_allclose(found[:-1], wanted / wanted.sum(1, keepdims=True), atol=1e-5)
    assert not found[-1].any()


def test_what_is_learned_is_a_ridge_regression_on_the_examples_and_the_targets():
    learner, positions, kinds, _, known = collection([20, 20, 20], [1, 2, 3])
    inputs = np.pad(np.concatenate([learner.positions, positions]), [(0, 0), (0, 1)], constant_values=1)
    same = (torch.cat([known, kinds])[:, None] == known).double().numpy()
    rows = np.concatenate([inputs, np.eye(WIDTH + 1)])
    wanted = np.linalg.lstsq(rows, np.pad(same / same.sum(1, keepdims=True), [(0, WIDTH + 1), (0, 0)]), rcond=None)[0]
    learned = learner.learn(positions, list(map(formula, kinds.tolist())))
    np.testing.assert_allclose(learned, wanted, atol=1e-4)
    assert learned.shape == learner.unlearned().shape


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "described"),
    [([100] * 5, [1, 2, 3, 4, 6]), ([300, 150, 70, 40, 20], [8, 4, 2, 1, 1]), ([200, 200], [2, 2])],
    ids=["even", "long tail", "two kinds"],
)
def test_settled_targets_teach_the_kinds_of_images_that_took_no_part(seed, sizes, described):
    torch.manual_seed(seed)
    learner, positions, kinds, similarity, known = collection([2 * size for size in sizes], described)
    settled = learner.settle(similarity[::2], positions[::2], torch.zeros_like(similarity[::2]))
    learned = learner.learn(positions[::2], list(map(formula, chosen_kinds(settled, known).tolist())))
    corrected = learner.correct(similarity[1::2], positions[1::2], learned, 0.7)
    before, after = ((chosen_kinds(weights, known) != kinds[1::2]).sum() for weights in (similarity[1::2], corrected))
    assert after < 0.9 * before


def test_balancing_draws_a_kind_toward_its_count_of_examples_plus_the_median(monkeypatch):
    learner, positions, _, similarity, _ = collection([100] * 4, [1, 5, 5, 5])
    similarity[:, 0] /= 20

    def shortfall():
        return (1 + 5) / (16 + 4 * 5) - learner.settle(similarity, positions, torch.zeros_like(similarity))[:, 0].mean()

    balanced = shortfall()
    monkeypatch.setattr("fewcap.selection.formulas.regression.BALANCING", 0)
    assert abs(balanced) < 0.8 * shortfall()


def test_the_captions_scores_decide_where_looks_do_not():
    learner, positions, kinds, similarity, known = collection([50, 50], [2, 2])
    settled = learner.settle(torch.ones_like(similarity), 0 * positions, (kinds[:, None] == known).float())
    assert torch.equal(chosen_kinds(settled, known), kinds)


def test_examples_with_one_caption_keep_their_proportion_and_none_is_raised_from_nothing():
    learner, positions, kinds, _, _ = collection([30, 30], [2, 2])
    similarity = torch.rand(60, 4) * torch.tensor([1, 1, 1, 0])
    corrected = learner.correct(similarity, positions, learner.learn(positions, list(map(formula, kinds.tolist()))), 1)
    factors = corrected[:, :3] / similarity[:, :3]
    assert torch.allclose(factors[:, 0], factors[:, 1]) and not torch.allclose(factors[:, 0], factors[:, 2])
    assert not corrected[:, 3].any()


def test_images_like_no_example_and_examples_all_alike_give_numbers():
    learner, positions, _, similarity, _ = collection([10], [3])
    settled = learner.settle(0 * similarity, positions, 0 * similarity)
    corrected = learner.correct(0 * similarity, positions, learner.learn(positions, [formula(0)] * 10), 2)
    assert torch.allclose(settled.sum(1), torch.ones(10)) and not corrected.any()


def train(out, **changes):
    settings = json.loads((FIXTURES / "released/formulas.json").read_text())
    for name, value in changes.items():
        settings[name] = settings[name] | value if isinstance(value, dict) else value
    fewcap.train("images", "captions.jsonl", out, preset="cpu", config=settings)
    return load_file(f"{out}/model.safetensors")


@pytest.mark.parametrize(
    ("changes", "learns", "settles"),
    [
        ({}, True, True),
        ({"wgm": {"settle": False}}, True, False),
        ({"decoding": {"learned_likeness": 0}}, False, True),
        ({"method": "self-training"}, False, False),
        ({"method": "self-training", "decoding": {"learned_likeness": 0.3}}, True, False),
        ({"graphs": {"parser": "basic"}}, False, False),
        ({"graphs": {"caption_match": 0}}, False, False),
    ],
)
def test_any_method_with_targets_can_learn_it_and_only_wgm_settles(tmp_path, monkeypatch, changes, learns, settles):
    unpack(tmp_path, monkeypatch)
    monkeypatch.setattr("fewcap.selection.formulas.retrieval.LEAST_TRUST", 0)
    calls, settle = [], SimilarityRegression.settle
    monkeypatch.setattr(SimilarityRegression, "settle", lambda *given: calls.append(1) or settle(*given))
    learned = train("run", refit=False, schedule={"warm_up_passes": 1, "passes": 1}, **changes).get("learned_likeness")
    assert (learned is not None and bool(learned.any()), bool(calls)) == (learns, settles)


def test_the_targets_follow_the_settled_similarity(tmp_path, monkeypatch):
    unpack(tmp_path, monkeypatch)
    monkeypatch.setattr("fewcap.selection.formulas.retrieval.LEAST_TRUST", 0)
    rounds, learn = [], SimilarityRegression.learn
    monkeypatch.setattr(SimilarityRegression, "learn", lambda *given: rounds.append(given) or learn(*given))
    monkeypatch.setattr(SimilarityRegression, "settle", lambda _, old, *__: (0 * old).index_fill(1, torch.tensor(3), 1))
    train("run", refit=False, schedule={"warm_up_passes": 1, "passes": 1}, decoding={"precedent": 100})
    learner, _, targets = rounds[0]
    assert all(target in learner.examples.captions[3] for target in targets)


def test_a_run_that_stops_after_its_last_round_keeps_what_it_learned(tmp_path, monkeypatch):
    unpack(tmp_path, monkeypatch)
    monkeypatch.setattr("fewcap.selection.formulas.retrieval.LEAST_TRUST", 0)
    changes, save = {"refit": False, "schedule": {"warm_up_passes": 1, "passes": 1}}, TrainingState.save

    def save_and_stop(state, path):
        save(state, path)
        if len(state.history) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingState, "save", save_and_stop)
        train("stopped", **changes)
    assert torch.equal(train("stopped", **changes)["learned_likeness"], train("whole", **changes)["learned_likeness"])


def test_a_saved_model_writes_by_what_it_learned_and_is_damaged_without_it(tmp_path, monkeypatch):
    images = sorted(unpack(tmp_path, monkeypatch).glob("images/*.png"))
    weights, file = (
        load_file("formulas/model.safetensors"),
        shutil.copytree("formulas", "changed") + "/model.safetensors",
    )
    learned = weights.pop("learned_likeness")
    save_file(weights | {"learned_likeness": learned.roll(1, dims=1)}, file)
    assert fewcap.load("changed").caption(images) != fewcap.load("formulas").caption(images)
    save_file(weights, file)
    with pytest.raises(fewcap.FewcapError, match="damaged"):
        fewcap.load("changed")
