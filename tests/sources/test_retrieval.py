"""The captions of similar images, as candidates and as a signal."""

import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import batch_like, candidates_of, quick_train

from fewcap.data.authorship.draft_files import read_drafts
from fewcap.languages.table import ENGLISH, GENERIC
from fewcap.selection.config import DecodingConfig
from fewcap.selection.reranking import Reranking
from fewcap.selection.selector import Selector
from fewcap.selection.signals.retrieval import RetrievalAgreement
from fewcap.selection.writer import Writer
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.examples import Examples
from fewcap.sources.protocol import Candidate
from fewcap.sources.retrieval import Retrieval, RetrievedCaptions
from fewcap.sources.words.aoanet import AoANet
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.vocabulary import Vocabulary


def sentence(*numbers):
    return " ".join(f"w{n}" for n in numbers)


def fit(texts, similarity):
    return Retrieval.fit(Examples([[text] for text in texts], ENGLISH), similarity)


def test_retrieval_is_trusted_where_similar_images_share_their_captions():
    similarity = torch.block_diag(*[1 - torch.eye(3)] * 4)
    texts = [sentence(*range(10 * kind, 10 * kind + 5)) for kind in range(4) for _ in range(3)]
    formulas, free = fit(texts, similarity), fit([sentence(*range(10 * n, 10 * n + 5)) for n in range(12)], similarity)
    assert formulas.trust == pytest.approx(10) and free.trust == 0
    own, other, image = texts[4], texts[0], batch_like(similarity[3:4])
    assert RetrievedCaptions(formulas).propose(image, 1) == [[Candidate(own)]]
    assert RetrievalAgreement(formulas)(image, candidates_of([own, other]))[0].tolist() == pytest.approx([-100, 0])


def test_an_example_offers_its_most_typical_caption_that_can_be_written():
    usual, near, odd = sentence(*range(9)), sentence(*range(7), 20, 21), sentence(*range(30, 39))
    groups = [[odd, near, usual], [usual], [usual], *([sentence(100 + n)] for n in range(5))]
    retrieval = Retrieval.fit(Examples(groups, ENGLISH), 1 - torch.eye(8))
    retrieval = replace(
        retrieval, examples=replace(retrieval.examples, captions=[retrieval.examples.captions[0], *groups[3:]])
    )
    image = batch_like(torch.eye(6)[:1])
    for writable, offered in ((lambda _: True, usual), (usual.__ne__, near), (lambda _: False, usual)):
        assert RetrievedCaptions(retrieval, writable).propose(image, 1) == [[Candidate(offered)]]


def test_an_image_like_one_example_gets_the_wording_that_examples_of_its_kind_prefer():
    usual, odd = sentence(*range(12)), sentence(*range(11), 12)
    strangers = [sentence(*range(20 * n, 20 * n + 9)) for n in range(1, 40)]
    retrieval = replace(fit([odd, usual, usual, usual, *strangers], 1 - torch.eye(43)), trust=1.0)
    like_odd, like_stranger = torch.eye(43)[[0, 4]].split(1)
    assert retrieval.agreement([usual, odd], retrieval.pool(like_odd)).argmax() == 0
    assert retrieval.agreement([usual, odd], like_odd).argmax() == 1
    assert torch.equal(retrieval.pool(like_stranger), like_stranger)


def test_a_caption_that_suits_all_the_nearest_examples_beats_one_examples_own():
    first, second, between = sentence(*range(10)), sentence(*range(10, 20)), sentence(*range(5), *range(15, 20))
    strangers = [sentence(*range(30 * n, 30 * n + 9)) for n in range(1, 9)]
    retrieval = replace(fit([first, second, *strangers], 1 - torch.eye(10)), trust=1.0)
    shared = 10 * (5 / 10 + 4 / 9 + 3 / 8 + 2 / 7) / 4  # of each order's n-grams, with either example
    found = retrieval.agreement([first, between], torch.eye(10)[:2].sum(0, keepdim=True))[0]
    assert found.tolist() == pytest.approx([11**0.5 - 1, shared], abs=0.01) and found.argmax() == 1


@pytest.mark.parametrize(("seen", "balance"), [(True, 4 / 44 / 0.4), (False, 5)])
def test_retrieval_gives_way_where_the_distance_knows_an_images_own_caption(seen, balance):
    """The judge knows each image's caption, or takes each image for the one that it is like."""
    similarity = torch.eye(40).roll(1, 1)
    retrieval = replace(fit([sentence(n) for n in range(40)], similarity), trust=1.0)

    def judge(texts):
        return torch.tensor([float(text != sentence((n // 2 + (not seen)) % 40)) for n, text in enumerate(texts)])

    judged = batch_like(torch.eye(40)[:1]), candidates_of([sentence(0), sentence(0, 1)])
    ratios = RetrievalAgreement(retrieval.balanced(similarity, judge))(*judged) / RetrievalAgreement(retrieval)(*judged)
    assert ratios[0].tolist() == pytest.approx([balance, min(balance, 1)])
    assert retrieval.balanced(similarity, lambda texts: torch.ones(len(texts))).balance == 1 / 0.4


@pytest.mark.parametrize(("trust", "needed"), [(0.2, False), (0.75, True)])
def test_rare_words_are_kept_where_retrieval_is_trusted(trust, needed):
    retrieval = Retrieval(Examples([["a caption"]], ENGLISH), trust)
    assert Reranking(DecodingConfig(), None, retrieval).trusts_retrieval == needed


def test_an_example_shares_its_weight_as_its_tf_idf_words_give():
    groups = [[sentence(*torch.randint(20, (6,)).tolist()) for _ in range(2)] for _ in range(12)]
    bags = [Counter(" ".join(group).split()) for group in groups]
    rarity = {word: np.log(12 / count) for word, count in Counter(word for bag in bags for word in bag).items()}
    vectors = np.array([[bag[word] * weight for word, weight in rarity.items()] for bag in bags])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    wanted = (vectors @ vectors.T) ** 4
    wanted[wanted < np.sort(wanted)[:, [-8]]] = 0
    np.testing.assert_allclose(Examples(groups, ENGLISH).sharing, wanted / wanted.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("limit", [24, 15])
def test_beams_and_retrieved_captions_that_fit_are_proposed_with_one_likelihood(limit):
    texts = [sentence(*range(20 * n, 20 * n + size)) for n, size in enumerate([16, 12, 13, 9, 5, 6])]
    vocabulary, inputs = Vocabulary.build(texts, 1), Inputs.of(torch.randn(1, 2, 4))
    network = AoANet(CaptionerConfig(width=8, heads=1, grid=1), 4, len(vocabulary)).eval()
    network.is_content[2:] = 1
    captioner = WordCaptioner(network, vocabulary, DecodingConfig(max_length=limit), GENERIC)
    captioner.inputs, images = lambda _: inputs, batch_like([[1.0] * 4 + [0] * 2])
    found = Writer(captioner, Selector({}, {}), 16, fit(texts, 1 - torch.eye(6))).gather(images)
    assert (texts[0] in found.texts) == (limit > 16)
    assert set(found.texts) > set(texts[1:4]) and max(len(text.split()) for text in found.texts) <= limit
    scored = captioner.log_probs(images, found.texts)
    means = -scored.sums() / torch.tensor(scored.lengths)
    assert found.mean_nll[0].tolist() == pytest.approx(means.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("free", "config", "kept"), [(False, {}, True), (False, {"min_word_count": 2}, False), (True, {}, False)]
)
def test_only_formulas_keep_their_rare_words_and_only_the_examples(scenes, tmp_path, free, config, kept):
    """Each caption ends in a name that no other has."""
    rows = [json.loads(line) for line in scenes.captions.read_text().splitlines()]
    draw, words = random.Random(0), "red blue old wet tall dog cat boat tree road lake bird car hill".split()
    for number, row in enumerate(rows):
        formula = f"a {words[number % 2]} boat on a {words[number % 2 + 8]} in the sun near"
        text = " ".join(draw.sample(words, 9)) if free else formula
        row["captions"] = [f"{text} pier{number}"] * bool(row["captions"])
    (tmp_path / "captions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {**config, "refit": False, "schedule": {"warm_up_passes": 1, "passes": 1}}
    quick_train(scenes.images, tmp_path / "captions.jsonl", tmp_path / "run", described=20, config=config)
    owners = {f"pier{number}": row["image"] for number, row in enumerate(rows)}
    said = owners.keys() & json.loads((tmp_path / "run/model.json").read_text())["sources"][0]["vocabulary"]["words"]
    scored = {name for part in ("held_out", "test") for name in read_drafts(tmp_path / f"run/{part}_captions.jsonl")}
    assert len(said) == 16 * kept and not any(owners[name] in scored for name in said)
