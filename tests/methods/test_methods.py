"""Each term, with no caption loss beside it, must move a captioner the right way."""

import random
from dataclasses import replace
from itertools import compress
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import candidates_of
from graphs.test_graphs import embed, fit, world

from fewcap.graphs.distance import FARTHEST, wasserstein
from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.table import ENGLISH
from fewcap.methods.base import Context
from fewcap.methods.losses import CiderReward, compute_terms
from fewcap.methods.schedule import Schedule
from fewcap.methods.self_training import SelfTraining
from fewcap.methods.wgm_config import WgmConfig
from fewcap.paper.methods.base import cross_entropy
from fewcap.paper.methods.nearest import Nearest
from fewcap.paper.methods.wgm_plus import WgmPlus, distance_among_views
from fewcap.selection.config import DecodingConfig
from fewcap.selection.reranking import Reranking
from fewcap.selection.signals.rough_graph import RoughDistance
from fewcap.selection.writer import Writer
from fewcap.settings.registry import find_method
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.images import Images
from fewcap.sources.pairs import Pairs
from fewcap.sources.protocol import Targets
from fewcap.sources.words import presets
from fewcap.sources.words.aoanet import AoANet, AoANetCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.vocabulary import Vocabulary
from fewcap.vision.cache import Features

DECODING = DecodingConfig(**presets.DEFAULTS["decoding"], max_length=9)
IMAGES = list(range(32))


@pytest.fixture(scope="module")
def start():
    """A captioner that knows the form of a caption, but learned it from captions of the wrong images."""
    torch.manual_seed(0)
    _, described, captions = world(60, seed=0)
    _, undescribed, hidden = world(len(IMAGES), seed=1)
    views = undescribed[:, None] + 0.3 * torch.randn(len(IMAGES), 3, 2, 48)
    vocabulary, matcher = Vocabulary.build(captions, 1), fit(described, captions, undescribed)
    features = Features(views.flatten(0, 1).numpy(), np.arange(3 * len(IMAGES)).reshape(-1, 3))
    context = Context(
        described=Pairs(Images(features, None), []),
        undescribed=Images(features, matcher.image_parser),
        corpus=[],
        matcher=matcher,
        general={},
        collection=described,
        sample=None,
        cache=SimpleNamespace(texts=lambda texts: torch.stack([embed(text.split()).sum(0) for text in texts])),
        examples=[[text] for text in captions],
        language=ENGLISH,
        schedule=Schedule(),
        wgm=WgmConfig(),
        seed=0,
    )
    network = AoANet(CaptionerConfig(width=32, heads=2, grid=1, dropout=0.0), 48, len(vocabulary))
    regions, captioner = Inputs.of(described), AoANetCaptioner(network, vocabulary, DECODING, ENGLISH)
    network.calibrate(regions, list(map(ENGLISH.is_content, vocabulary.forms)))
    targets, draw = [vocabulary.encode(text) for text in captions], random.Random(0)
    descend(captioner, 60, 0.01, lambda: cross_entropy(network, regions, draw.sample(targets, 60)))
    batch = context.undescribed.batch(IMAGES)
    return SimpleNamespace(captioner=captioner, context=context, hidden=hidden, described=described, batch=batch)


def descend(captioner, steps, rate, loss):
    optimizer = torch.optim.Adam(captioner.trainable().values(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


def wgm(start, **settings):
    config = WgmConfig(**{**presets.DEFAULTS["wgm"], "shortlist": 0, **settings})
    return find_method("wgm", config.is_control)(replace(start.context, wgm=config), start.captioner)


def begin_round(method, captioner, images=IMAGES):
    """Gives the pseudo-labels, if there are any."""
    writer = Writer(captioner, Reranking(DECODING, method.context.matcher).selector(), 1)
    method.begin_round(writer, writer, images)
    return list(getattr(method, "pseudo_labels", {}).values())


def train_on_terms(start, **settings):
    captioner, steps = start.captioner.copy(), iter(range(40))
    method = wgm(start, likelihood=0.0, guidance=0.0, top_k=0, temperature=1.0, **settings)

    def loss():
        if next(steps) % 10 == 0:
            begin_round(method, captioner)
        return sum(compute_terms(captioner, method.losses(captioner, IMAGES), 0.0).values())

    descend(captioner, 40, 0.004, loss)
    return captioner


def distance(start, captioner, term):
    method = wgm(start, estimator="reinforce")
    method.losses(captioner, IMAGES)
    return method.diagnostics()[f"W {term}"]


def shared_words(texts, start):
    return fmean(len(set(a.split()) & set(b.split()) - {"a", "on"}) for a, b in zip(texts, start.hidden, strict=True))


@pytest.mark.parametrize("estimator", ["best-of-n", "reinforce"])
@pytest.mark.parametrize(("term", "other"), [("inter", "intra"), ("intra", "inter")])
def test_each_term_alone_changes_the_captioner_and_lowers_its_own_distance(start, estimator, term, other):
    trained = train_on_terms(start, estimator=estimator, **{term: 1.0, other: 0.0})
    assert not torch.equal(trained.network.output.weight, start.captioner.network.output.weight)
    assert distance(start, trained, term) < 0.7 * distance(start, start.captioner, term)


def test_with_shuffled_graphs_inter_teaches_nothing_about_the_images(start):
    before = distance(start, start.captioner, "inter")
    true, shuffled = (
        before - distance(start, train_on_terms(start, intra=0.0, shuffle_graphs=shuffle), "inter")
        for shuffle in (False, True)
    )
    assert shuffled < true / 3  # it still learns which nodes are common


def test_best_of_n_picks_captions_that_agree_with_the_other_views(start):
    """Imitating any one sample would lower L_intra in the end, so check the choice itself."""
    method, matcher = wgm(start, inter=0.0, intra=1.0, likelihood=0.0, top_k=0), start.context.matcher
    torch.manual_seed(1)
    [chosen] = begin_round(method, start.captioner, [0])
    torch.manual_seed(1)
    found = method.propose(Writer(start.captioner, None, 1), start.context.undescribed.batch([0]))
    texts, finished = found.texts, found.finished[0].tolist()
    clouds, epsilon = matcher.sentences(texts), matcher.config.epsilon
    alone = [[wasserstein(clouds.select([i]), clouds.select([j]), epsilon) for j in range(12)] for i in range(12)]
    disagreement = [fmean(alone[i][j].values.item() for j in range(12) if j // 4 != i // 4) for i in range(12)]
    assert chosen == texts[min(compress(range(12), finished), key=disagreement.__getitem__)]


def test_by_mean_word_vectors_the_odd_caption_out_disagrees_most(start):
    signal, _ = wgm(start, intra_by="sentences").terms["intra"]
    texts = ["a red dog on a road"] * 5 + ["a white bird on a beach"]
    assert signal(start.context.undescribed.batch([0]), candidates_of(texts)).argmax() == 5


def labels_of(start, **settings):
    torch.manual_seed(1)
    return begin_round(wgm(start, **{"guidance": 0.0, "top_k": 0, "samples": 24, **settings}), start.captioner)


@pytest.mark.parametrize("control", [{}, {"shuffle_graphs": True}])
def test_a_shortlist_nearly_always_holds_the_best_of_all_and_alone_is_parsed(start, control, monkeypatch):
    judged, judge = [], GraphMatcher.judge
    wanted = labels_of(start, intra=0.0, **control)
    monkeypatch.setattr(GraphMatcher, "judge", lambda *call: judged.extend(call[2]) or judge(*call))
    found = labels_of(start, intra=0.0, shortlist=3, **control)
    assert len(judged) == 3 * len(IMAGES)
    assert fmean(a == b for a, b in zip(found, wanted, strict=True)) > 0.8  # chance gives an eighth


@pytest.mark.parametrize("settings", [{"shortlist": 99}, {"inter": 0.0}, {"inter_by": "backbone"}])
def test_a_shortlist_changes_nothing_if_it_holds_all_or_the_images_graph_is_not_the_judge(start, settings):
    assert labels_of(start, **{"shortlist": 3, **settings}) == labels_of(start, **{**settings, "shortlist": 0})


def test_the_rough_distance_is_relaxed_transport_between_the_nodes_alone(start):
    matcher, batch = start.context.matcher, start.context.undescribed.batch(IMAGES[:4])
    bare = replace(matcher, config=replace(matcher.config, neighbours=0.0))
    texts = [*start.hidden[:9], f"{start.hidden[0]} on {start.hidden[0]}", "a", ""]
    rough = RoughDistance(bare)(batch, candidates_of(texts)).flatten()
    images, sentences = bare.images(batch.reading), bare.sentences(texts)
    for n in range(10):
        real = sentences.mass[n] > 0
        cost = torch.cdist(images.points[n // 3], sentences.points[n, real]) ** 2
        wanted = (images.mass[n // 3] @ cost.amin(1) + sentences.mass[n, real] @ cost.amin(0)) / 2
        assert rough[n].item() == pytest.approx(wanted.item(), abs=1e-4)
    assert rough[10:].tolist() == [FARTHEST, FARTHEST]


def test_guidance_makes_samples_name_what_the_image_holds(start):
    methods = [wgm(start, guidance=strength) for strength in (0, 1)]
    for method in methods:
        begin_round(method, start.captioner)
    plain, guided = (method.diagnostics()["W inter"] for method in methods)
    assert guided < 0.5 * plain


def test_targets_that_share_a_pass_get_the_losses_that_they_get_alone(start):
    images, texts = start.context.undescribed, ["a dog", "a red cat on", "bird", start.hidden[0], "a zebra"]
    terms = {
        "first": Targets(images.batch([0, 1]), texts[:2]),
        "second": Targets(images.batch([2, 3, 4], 1), texts[2:]),
    }
    for name, value in compute_terms(start.captioner, terms, 0.0).items():
        torch.testing.assert_close(value, compute_terms(start.captioner, {name: terms[name]}, 0.0)[name])


def test_self_training_learns_its_own_beams(start):
    wanted = [best.text for best, _ in start.captioner.propose(start.batch, 2)]
    assert begin_round(SelfTraining(start.context, start.captioner), start.captioner) == wanted


def test_nearest_captions_are_those_of_similar_images(start):
    targets = Nearest(start.context, start.captioner).losses(start.captioner, IMAGES)["nearest captions"]
    assert shared_words(targets.texts, start) > 2.5  # of three words; chance gives one


@pytest.mark.parametrize("judge", ["graphs", "backbone"])
def test_either_judge_picks_captions_that_name_what_the_image_holds(start, judge):
    judged, blind = (
        labels_of(start, intra=0.0, likelihood=0.0, samples=30, **s) for s in ({"inter_by": judge}, {"inter": 0.0})
    )
    assert shared_words(judged, start) > shared_words(blind, start) + 0.6


def test_wgm_plus_trains_the_image_parser_to_agree_across_views(start):
    before, features = start.context.matcher, start.context.undescribed.features
    noisy = Features(features.array + np.random.default_rng(0).normal(0, 1.5, features.array.shape), features.rows)
    after = WgmPlus.refine(before, start.described, noisy)
    views = [noisy.summaries(IMAGES, view) for view in range(3)]
    first, second = (distance_among_views(m, m.image_parser, views) for m in (before, after))
    assert second < 0.97 * first
    summaries = features.summaries(IMAGES)
    own, others = (fmean(after.distances(summaries, texts, embed)) for texts in (start.hidden, start.hidden[::-1]))
    assert own < others / 2


def test_self_critical_training_raises_the_reward(start):
    captioner, reward = (
        start.captioner.copy(),
        CiderReward([[text] for text in start.hidden], ENGLISH).of_images(IMAGES),
    )

    def mean_reward():
        texts, _ = captioner.explore(start.batch, 8)
        return reward(texts, [True] * len(texts), np.repeat(IMAGES, 8)).mean()

    before = mean_reward()
    descend(captioner, 40, 0.004, lambda: captioner.self_critical(start.batch, reward, 5).mean())
    assert mean_reward() > 1.5 * before


def test_samples_equal_to_the_greedy_caption_give_no_gradient(start):
    captioner, targets = start.captioner.copy(), Targets(start.context.undescribed.batch([0, 1]), start.hidden[:2])
    descend(captioner, 80, 0.02, lambda: compute_terms(captioner, {"": targets}, 0.0)[""])
    captioner.network.zero_grad()
    reward = CiderReward([[text] for text in targets.texts], ENGLISH).of_images([0, 1])
    captioner.self_critical(targets.images, reward, 2).mean().backward()
    assert not any(parameter.grad.any() for parameter in captioner.trainable().values())
