"""Each term, with no caption loss beside it, must move a captioner the right way."""

import copy
import random
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from test_graphs import embed, fit, world

from fewcap.captioners.aoanet import AoANet
from fewcap.captioners.base import CaptionerConfig
from fewcap.captioners.decoding import DecodingConfig, beam_search, sample
from fewcap.captioners.images import Images
from fewcap.captioners.inputs import Inputs
from fewcap.captioners.pairs import Pairs
from fewcap.captioners.word_table import WordTable
from fewcap.captioners.writer import Writer
from fewcap.graphs.distance import FARTHEST, wasserstein
from fewcap.graphs.matcher import GraphMatcher
from fewcap.methods.base import Context, WgmConfig
from fewcap.methods.losses import Targets, compute_terms, cross_entropy, self_critical
from fewcap.methods.nearest import Nearest
from fewcap.methods.rough_distance import RoughDistance
from fewcap.methods.schedule import Schedule
from fewcap.methods.self_training import SelfTraining
from fewcap.methods.wgm import Wgm
from fewcap.methods.wgm_plus import WgmPlus, distance_among_views
from fewcap.metrics.cider import CiderD
from fewcap.text.vocabulary import Vocabulary
from fewcap.vision.cache import Features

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
        described=Pairs(Images(features, None), [], vocabulary, 9),
        corpus=[],
        model=CaptionerConfig(),
        schedule=Schedule(),
        undescribed=Images(features, matcher.image_parser),
        writer=Writer(vocabulary, matcher, DecodingConfig(max_length=9)),
        examples=[[vocabulary.encode(text)] for text in captions],
        words=lambda: WordTable.blank(len(vocabulary), 1),
        embed_texts=lambda texts: torch.stack([embed(text.split()).sum(0) for text in texts]),
        wgm=WgmConfig(inter=1, intra=1),
        seed=0,
    )
    captioner = AoANet(CaptionerConfig(width=32, heads=2, grid=1, dropout=0.0), 48, len(vocabulary))
    regions = Inputs.of(described)
    captioner.calibrate(regions, vocabulary.is_content)
    targets, draw = [vocabulary.encode(text) for text in captions], random.Random(0)
    descend(captioner, 60, 0.01, lambda: cross_entropy(captioner, regions, draw.sample(targets, 60)))
    return SimpleNamespace(captioner=captioner, context=context, hidden=hidden, described=described)


def descend(captioner, steps, rate, loss):
    optimizer = torch.optim.Adam(captioner.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


def train_on_terms(start, **settings):
    captioner = copy.deepcopy(start.captioner)
    method = Wgm(
        replace(start.context, wgm=WgmConfig(likelihood=0.0, guidance=0.0, top_k=0, temperature=1.0, **settings))
    )
    steps = iter(range(40))

    def loss():
        if next(steps) % 10 == 0:
            method.begin_round(captioner, IMAGES)
        return sum(compute_terms(captioner, method.losses(captioner, IMAGES), 0.0).values())

    descend(captioner, 40, 0.004, loss)
    return captioner


def sampled_distances(method, captioner, propose):
    _, decoded = method._sample(captioner, IMAGES, propose)
    return method._measure(IMAGES, decoded.captions)


def distance(start, captioner, term):
    return sampled_distances(Wgm(start.context), captioner, propose=False)[term].mean().item()


@pytest.mark.parametrize("estimator", ["best-of-n", "reinforce"])
@pytest.mark.parametrize(("term", "other"), [("inter", "intra"), ("intra", "inter")])
def test_each_term_alone_changes_the_captioner_and_lowers_its_own_distance(start, estimator, term, other):
    trained = train_on_terms(start, estimator=estimator, **{term: 1.0, other: 0.0})
    assert not torch.equal(trained.output.weight, start.captioner.output.weight)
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
    method = Wgm(replace(start.context, wgm=WgmConfig(inter=0.0, intra=1.0, likelihood=0.0, top_k=0)))
    torch.manual_seed(1)
    method.begin_round(start.captioner, [0])
    torch.manual_seed(1)
    _, (captions, _) = method._sample(start.captioner, [0], propose=True)
    clouds = start.context.writer.matcher.sentences([start.context.writer.vocabulary.decode(c) for c in captions])
    epsilon = start.context.writer.matcher.config.epsilon
    alone = [[wasserstein(clouds.select([i]), clouds.select([j]), epsilon) for j in range(12)] for i in range(12)]
    disagreement = [fmean(alone[i][j].values.item() for j in range(12) if j // 4 != i // 4) for i in range(12)]
    assert method.targets[0] == captions[np.argmin(disagreement)]


def targets_of(start, **settings):
    method = Wgm(replace(start.context, wgm=WgmConfig(guidance=0.0, top_k=0, samples=24, **settings)))
    torch.manual_seed(1)
    method.begin_round(start.captioner, IMAGES)
    return [method.targets[image] for image in IMAGES]


@pytest.mark.parametrize("control", [{}, {"shuffle_graphs": True}])
def test_a_shortlist_nearly_always_holds_the_best_of_all_and_alone_is_parsed(start, control, monkeypatch):
    judged, judge = [], GraphMatcher.judge
    wanted = targets_of(start, intra=0.0, **control)
    monkeypatch.setattr(GraphMatcher, "judge", lambda *call: judged.extend(call[2]) or judge(*call))
    found = targets_of(start, intra=0.0, shortlist=3, **control)
    assert len(judged) == 3 * len(IMAGES)
    assert fmean(a == b for a, b in zip(found, wanted, strict=True)) > 0.8  # chance gives an eighth


@pytest.mark.parametrize("settings", [{"shortlist": 99}, {"inter": 0.0}, {"inter_by": "backbone"}])
def test_a_shortlist_changes_nothing_if_it_holds_all_or_the_images_graph_is_not_the_judge(start, settings):
    assert targets_of(start, **{"shortlist": 3, **settings}) == targets_of(start, **{**settings, "shortlist": 0})


def test_the_rough_distance_is_relaxed_transport_between_the_nodes_alone(start):
    writer, reading = start.context.writer, start.context.undescribed.reading(IMAGES[:4])
    bare = replace(writer.matcher, config=replace(writer.matcher.config, neighbours=0.0))
    texts = [*start.hidden[:9], f"{start.hidden[0]} on {start.hidden[0]}", "a", ""]
    rough = RoughDistance(bare, writer.vocabulary)(reading, list(map(writer.vocabulary.encode, texts))).flatten()
    images, sentences = bare.images(reading), bare.sentences(texts)
    for n in range(10):
        real = sentences.mass[n] > 0
        cost = torch.cdist(images.points[n // 3], sentences.points[n, real]) ** 2
        wanted = (images.mass[n // 3] @ cost.amin(1) + sentences.mass[n, real] @ cost.amin(0)) / 2
        assert rough[n].item() == pytest.approx(wanted.item(), abs=1e-4)
    assert rough[10:].tolist() == [FARTHEST, FARTHEST]


def test_guidance_makes_samples_name_what_the_image_holds(start):
    methods = (Wgm(replace(start.context, wgm=WgmConfig(guidance=strength))) for strength in (0, 1))
    plain, guided = (sampled_distances(m, start.captioner, propose=True)["inter"].mean() for m in methods)
    assert guided < 0.5 * plain


def test_targets_that_share_a_pass_get_the_losses_that_they_get_alone(start):
    regions, captions = Inputs.of(torch.randn(5, 2, 48)), [[2, 0], [3, 4, 5, 0], [6, 0], [2, 3, 4, 5, 6, 0], [7]]
    terms = {"first": Targets(regions[:2], captions[:2]), "second": Targets(regions[2:], captions[2:])}
    for name, value in compute_terms(start.captioner, terms, 0.0).items():
        torch.testing.assert_close(value, cross_entropy(start.captioner, *terms[name]))


def test_self_training_targets_its_own_beams(start):
    method = SelfTraining(start.context)
    method.begin_round(start.captioner, IMAGES)
    regions = start.context.undescribed.inputs(start.captioner, IMAGES)
    assert (
        list(method.targets.values()) == beam_search(start.captioner, regions, start.context.writer.decoding).captions
    )


def test_nearest_captions_are_those_of_like_images(start):
    targets = Nearest(start.context).losses(start.captioner, IMAGES)["nearest captions"]
    texts = [start.context.writer.vocabulary.decode(caption) for caption in targets.captions]
    shared = [len(set(a.split()) & set(b.split()) - {"a", "on"}) for a, b in zip(texts, start.hidden, strict=True)]
    assert fmean(shared) > 2.5  # of three words; chance gives one


@pytest.mark.parametrize("judge", ["graphs", "backbone"])
def test_either_judge_picks_captions_that_name_what_the_image_holds(start, judge):
    def right_words(**settings):
        config = WgmConfig(intra=0.0, likelihood=0.0, guidance=0.0, top_k=0, samples=30, **settings)
        method = Wgm(replace(start.context, wgm=config))
        method.begin_round(start.captioner, IMAGES)
        texts = [start.context.writer.vocabulary.decode(method.targets[image]) for image in IMAGES]
        return fmean(len(set(a.split()) & set(b.split())) for a, b in zip(texts, start.hidden, strict=True))

    assert right_words(inter_by=judge) > right_words(inter=0.0) + 0.6


def test_wgm_plus_trains_the_image_parser_to_agree_across_views(start):
    before, features = start.context.writer.matcher, start.context.undescribed.features
    noisy = Features(features.array + np.random.default_rng(0).normal(0, 1.5, features.array.shape), features.rows)
    after = WgmPlus.refine(before, start.described, noisy)
    views = [noisy.summaries(IMAGES, view) for view in range(3)]
    first, second = (distance_among_views(m, m.image_parser, views) for m in (before, after))
    assert second < 0.97 * first
    summaries = features.summaries(IMAGES)
    own, others = (fmean(after.distances(summaries, texts, embed)) for texts in (start.hidden, start.hidden[::-1]))
    assert own < others / 2


def test_self_critical_training_raises_the_reward(start):
    captioner, regions = copy.deepcopy(start.captioner), start.context.undescribed.inputs(start.captioner, IMAGES)
    reward = CiderD([[start.context.writer.vocabulary.encode(text)] for text in start.hidden])

    def mean_reward():
        return reward.scores(sample(captioner, regions, 8, 9).captions, np.repeat(IMAGES, 8)).mean()

    before = mean_reward()
    descend(captioner, 40, 0.004, lambda: self_critical(captioner, regions, IMAGES, reward, 5, 9))
    assert mean_reward() > 1.5 * before


def test_samples_equal_to_the_greedy_caption_give_no_gradient(start):
    captioner, regions = copy.deepcopy(start.captioner), start.context.undescribed.inputs(start.captioner, [0, 1])
    targets = [start.context.writer.vocabulary.encode(text) for text in start.hidden[:2]]
    descend(captioner, 80, 0.02, lambda: cross_entropy(captioner, regions, targets))
    captioner.zero_grad()
    self_critical(captioner, regions, [0, 1], CiderD([[t] for t in targets]), 2, 9).backward()
    assert not any(parameter.grad.any() for parameter in captioner.parameters())
