"""The captions of similar images, as candidates and as a signal."""

from dataclasses import replace

import pytest
import torch
from conftest import batch_like, candidates_of

from fewcap.languages.table import ENGLISH
from fewcap.selection.config import DecodingConfig
from fewcap.selection.examples import Examples
from fewcap.selection.reranking import Reranking
from fewcap.selection.retrieval import Retrieval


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
    assert formulas.propose(image, 1, lambda _: True) == [[own]]
    assert formulas(image, candidates_of([own, other]))[0].tolist() == pytest.approx([-100, 0])
    assert formulas.support(batch_like(similarity[3:5]), [own, other]).tolist() == pytest.approx([1, 1 / 101])
    assert free.support(image, [own]).tolist() == [1]


def test_an_example_offers_its_most_typical_caption_that_can_be_written():
    usual, near, odd = sentence(*range(9)), sentence(*range(7), 20, 21), sentence(*range(30, 39))
    groups = [[odd, near, usual], [usual], [usual], *([sentence(100 + n)] for n in range(5))]
    retrieval = Retrieval.fit(Examples(groups, ENGLISH), 1 - torch.eye(8))
    assert retrieval.offers(0, lambda _: True)[0] == usual and retrieval.offers(0, usual.__ne__)[0] == near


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
    ratios = retrieval.balanced(similarity, judge)(*judged) / retrieval(*judged)
    assert ratios[0].tolist() == pytest.approx([balance, min(balance, 1)])
    assert retrieval.balanced(similarity, lambda texts: torch.ones(len(texts))).balance == 1 / 0.4


@pytest.mark.parametrize(("trust", "needed"), [(0.2, False), (0.75, True)])
def test_rare_words_are_kept_where_retrieval_is_trusted(trust, needed):
    retrieval = Retrieval(Examples([["a caption"]], ENGLISH), trust)
    assert Reranking(DecodingConfig(), None, retrieval).trusts_retrieval == needed
