"""What changes where captions are formulas: which examples are retrieved, and which caption each offers."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import batch_like, quick_train
from scipy.linalg import sqrtm
from test_graphs import fit, word_vector, world
from torch.nn import functional as F

from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.table import ENGLISH
from fewcap.selection.config import DecodingConfig
from fewcap.selection.examples import Examples
from fewcap.selection.formulas.retrieval import FormulaRetrieval
from fewcap.selection.retrieval import Retrieval
from fewcap.training.captions import read_drafts
from fewcap.vision.cache import FeatureCache


def embed_sentences(texts):
    return torch.stack([sum(map(word_vector, text.split()[1:])) for text in texts])


def for_formulas(matcher, captions, collection, sharing=None):
    sharing = torch.eye(len(captions)) if sharing is None else sharing
    return matcher.with_caption_similarity(sharing, [[text] for text in captions], collection, embed_sentences)


@pytest.mark.parametrize("parser", ["basic", "smooth"])
def test_captions_part_two_kinds_whose_examples_look_alike(parser):
    """The described images show nothing of their animal. Only their captions tell it."""
    captions, animals = ["a cat", "a horse"] * 10, torch.stack([word_vector("cat"), word_vector("horse")])
    described = (word_vector("road") + 0.3 * torch.randn(20, 48))[:, None].repeat(1, 2, 1)
    new = (word_vector("road") + 0.3 * animals.repeat(100, 1) + 0.3 * torch.randn(200, 48))[:, None].repeat(1, 2, 1)
    plain = fit(described, captions, parser=parser, caption_match=0.7)

    def share_right(matcher):
        similarity = matcher.image_parser.read(new).similarity.view(200, 10, 2).sum(1)
        return (similarity.argmax(1) == torch.arange(200) % 2).float().mean()

    assert share_right(for_formulas(plain, captions, new)) > 0.9 > 0.75 > share_right(plain)


def test_the_similarity_is_a_ridge_regression_shared_among_examples_and_tilted_by_the_captions():
    _, images, captions = world(30, seed=0)
    _, new, _ = world(8, seed=1)
    sharing = F.normalize(torch.rand(30, 30) ** 8, p=1, dim=1)
    matcher = for_formulas(fit(images, captions, parser="basic", caption_match=0.5), captions, images, sharing)

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    known, asked, texts = (unit(x.double().numpy()) for x in (images[:, 0], new[:, 0], embed_sentences(captions)))
    known, asked = known - known.mean(0), asked - known.mean(0)
    covariance = known.T @ known
    texts = texts @ np.linalg.inv(sqrtm(covariance + 10 * covariance.diagonal().mean() * np.eye(48)))
    weights = np.linalg.solve(unit(known) @ unit(known).T + 1 + 0.3 * np.eye(30), unit(known) @ unit(asked).T + 1).T
    wanted = (weights @ sharing.numpy()).clip(0) * np.exp(0.5 * (asked @ texts.T) / (known @ texts.T).std(0))
    np.testing.assert_allclose(matcher.image_parser.read(new).similarity, wanted, atol=1e-3)


def test_the_nodes_stay_no_example_speaks_for_itself_and_a_saved_parser_reads_alike():
    _, images, captions = world(30, seed=0)
    plain = fit(images, captions, parser="smooth", caption_match=0.7)
    matcher = for_formulas(plain, captions, images, torch.full((30, 30), 1 / 30))
    restored = GraphMatcher.restore(matcher.space.names, matcher.tensors(), matcher.config, ENGLISH)
    before, after, again = (m.image_parser.read(images, torch.arange(30)) for m in (plain, matcher, restored))
    assert torch.equal(before.probabilities, after.probabilities) and torch.equal(before.place, after.place)
    assert not after.similarity.diag().any() and after.similarity.sum(1).all()
    assert torch.equal(after.similarity, again.similarity)


def test_an_example_offers_the_caption_that_suits_the_image_and_can_be_said():
    pool, road, unsayable = "a blue pool by a lawn", "two roads cross near some trees", "an odd word"
    groups = [[pool, road, unsayable], [pool], [road], [unsayable], *([f"thing{n}"] for n in range(6))]
    evidence = SimpleNamespace(caption_similarity=True, positions=None)
    retrieval = FormulaRetrieval.of(
        Retrieval(Examples(groups, ENGLISH), 1.0), evidence, DecodingConfig(consensus=False)
    )
    images = batch_like(torch.eye(10)[0] + 0.9 * torch.eye(10)[1:4])
    first, second, third = retrieval.propose(images, 2, lambda text: text != unsayable)
    assert (first, second) == ([pool, pool], [road, road]) and third[0] in (pool, road)


def train_on(scenes, folder, free, config):
    """Each caption ends in a name that no other has. Gives the described images' names, by those endings."""
    rows = [json.loads(line) for line in scenes.captions.read_text().splitlines()]
    draw, words = random.Random(0), "red blue old wet tall dog cat boat tree road lake bird car hill".split()
    for number, row in enumerate(rows):
        formula = f"a {words[number % 2]} boat on a {words[number % 2 + 8]} in the sun near"
        text = " ".join(draw.sample(words, 9)) if free else formula
        row["captions"] = [f"{text} pier{number}"] * bool(row["captions"])
    (folder / "captions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {**config, "refit": False, "schedule": {"warm_up_passes": 1, "passes": 1}}
    quick_train(scenes.images, folder / "captions.jsonl", folder / "run", described=20, config=config)
    return {f"pier{number}": row["image"] for number, row in enumerate(rows)}


@pytest.mark.parametrize(
    ("free", "config", "embedded", "kept"),
    [
        (False, {}, True, True),
        (False, {"graphs": {"caption_match": 0}}, False, True),
        (False, {"min_word_count": 2}, True, False),
        (False, {"decoding": {"consensus": False}}, True, True),
        (True, {}, False, False),
    ],
)
def test_only_formulas_are_embedded_and_keep_their_rare_words_and_only_the_examples(
    scenes, tmp_path, monkeypatch, free, config, embedded, kept
):
    asked, embed = [], FeatureCache.texts
    monkeypatch.setattr(FeatureCache, "texts", lambda cache, texts: asked.extend(texts) or embed(cache, texts))
    owners = train_on(scenes, tmp_path, free, config)
    seen = {text.split()[-1] for text in asked if not text.startswith("a photo of")}
    saved = json.loads((tmp_path / "run/model.json").read_text())
    said = owners.keys() & saved["vocabulary"]["words"]
    assert saved["retrieval"].get("formulas", False) != free
    assert (len(seen), len(said)) == (16 * embedded, 16 * kept)
    scored = {name for part in ("held_out", "test") for name in read_drafts(tmp_path / f"run/{part}_captions.jsonl")}
    assert not any(owners[name] in scored for name in seen | said)
