"""Formulas judged phrase by phrase, so that a caption which joins two can win."""

import math
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import batch_like, candidates_of
from torch.nn import functional as F

from fewcap.captioners.config import CaptionerConfig
from fewcap.captioners.words.aoanet import AoANet
from fewcap.captioners.words.captioner import WordCaptioner
from fewcap.captioners.words.inputs import Inputs
from fewcap.captioners.words.vocabulary import Vocabulary
from fewcap.languages.table import ENGLISH, GENERIC
from fewcap.metrics.cider import CiderD
from fewcap.selection.config import DecodingConfig
from fewcap.selection.examples import Examples
from fewcap.selection.formulas.consensus import Consensus
from fewcap.selection.formulas.retrieval import FormulaRetrieval
from fewcap.selection.formulas.splicing import splices
from fewcap.selection.retrieval import Retrieval
from fewcap.selection.selector import Selector


def random_groups(draw, most):
    return [[draw.choices(range(7), k=draw.randint(0, 14)) for _ in range(draw.randint(1, most))] for _ in range(6)]


def plain_consensus(caption, groups, shares):
    def count(words):
        return Counter(tuple(words[i : i + n]) for n in range(1, 5) for i in range(len(words) - n + 1))

    frequencies = Counter(gram for group in groups for gram in {gram for words in group for gram in count(words)})

    def unit(words):
        weights = {gram: n * math.log(len(groups) / max(1, frequencies[gram])) for gram, n in count(words).items()}
        norms = {n: math.hypot(*(w for gram, w in weights.items() if len(gram) == n)) for n in range(1, 5)}
        return Counter({gram: weight / norms[len(gram)] for gram, weight in weights.items() if weight})

    overlap = sum(
        weight / count(caption)[gram] * (shares @ np.sqrt([np.mean([unit(w)[gram] for w in g]) for g in groups])) ** 2
        for gram, weight in unit(caption).items()
    )
    fits = [np.mean([math.exp(-((len(words) - len(caption)) ** 2) / 72) for words in group]) for group in groups]
    return 2.5 * overlap * (shares @ fits)


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_overlap_with_the_squared_mean_root_of_the_examples(seed):
    draw = random.Random(seed)
    groups, captions = random_groups(draw, 3), [draw.choices(range(9), k=draw.randint(0, 20)) for _ in range(6)]
    shares = F.normalize(torch.tensor([[draw.random() ** 3 for _ in groups] for _ in range(2)]), p=1, dim=1)
    wanted = [plain_consensus(caption, groups, shares[n // 3].numpy()) for n, caption in enumerate(captions)]
    assert Consensus(groups).scores(captions, torch.arange(6) // 3, shares).tolist() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_against_one_caption_it_is_cider_for_captions_that_repeat_no_word(seed):
    draw = random.Random(seed)
    groups, captions = random_groups(draw, 1), [draw.sample(range(9), draw.randint(1, 9)) for _ in range(6)]
    found = Consensus(groups).scores(captions, torch.arange(6), torch.eye(6))
    assert found.tolist() == pytest.approx(CiderD(groups).scores(captions), abs=1e-5) and found.any()


HARBOURS = [
    "lots of boats docked in lines at the harbor and just a few places are free",
    "lots of boats docked in lines at the harbor near some sheds",
    "many white yachts lie at the harbor and the water is deep blue",
    "two ferries wait at the harbor and the water is deep blue",
]
OTHERS = ["there is a storage tank", "a storage tank is on the lawn", "green trees", "waves on sand", "an old runway"]
SPLICED = "lots of boats docked in lines at the harbor and the water is deep blue"


def retrieval_of(by_consensus, balance=5.0):
    examples, evidence = (
        Examples([[text] for text in HARBOURS + OTHERS], ENGLISH),
        SimpleNamespace(caption_similarity=True, positions=None),
    )
    return FormulaRetrieval.of(Retrieval(examples, 2.0, balance), evidence, DecodingConfig(consensus=by_consensus))


def costs(retrieval, texts, similarity):
    return retrieval(batch_like([similarity]), candidates_of(texts))[0]


@pytest.mark.parametrize("by_consensus", [True, False])
def test_the_common_start_with_the_common_end_beats_every_written_caption(by_consensus):
    best = costs(retrieval_of(by_consensus), [SPLICED, *HARBOURS], [1, 1, 1, 1, 0, 0, 0, 0, 0]).argmin()
    assert (best == 0) == by_consensus


@pytest.mark.parametrize(
    ("text", "trusted"),
    [
        ("a storage tank is on the lawn", True),
        ("two ferries wait at the harbor near some sheds", True),
        ("two ferries wait at the lawn", False),
        ("boats docked in lines at the harbor near some sheds", False),  # no caption starts so
        ("lots of boats docked in lines", False),  # or ends so
        ("there is a storage tank is on the lawn", False),  # every three words were written, but it runs on
    ],
)
def test_only_a_splice_that_reads_well_has_the_whole_balance(text, trusted):
    retrieval = retrieval_of(True)
    low, plain, high = (costs(replace(retrieval, balance=value), [text], [1] * 9) for value in (0.5, 1.0, 5.0))
    assert low > plain >= high and (plain > high) == trusted


def test_an_image_like_no_example_agrees_with_nothing():
    assert costs(retrieval_of(True), HARBOURS, [0] * 9).tolist() == [0] * 4


@pytest.mark.parametrize("seed", range(5))
def test_a_splice_has_no_three_words_in_a_row_that_neither_source_has(seed):
    def triples(text):
        padded = ("start", "start", *text.split(), "end")
        return {padded[n : n + 3] for n in range(len(padded) - 2)}

    draw = random.Random(seed)
    head, tail = (" ".join(draw.choices(["red", "Blue", "tan"], k=12)) for _ in range(2))
    found = splices(head, tail)
    assert set(found) - {head, tail} and all(triples(new) <= triples(head) | triples(tail) for new in found)


def test_a_splice_keeps_the_punctuation_of_both_in_any_script():
    assert "Boats (U.S.) at the pier, at -5 °C." in splices("Boats (U.S.) at the pier", "Nets at the pier, at -5 °C.")
    assert "桌子上有一个盒子。" in splices("桌子上有一个球。", "地上有一个盒子。")


def test_the_search_finds_each_images_best_splice_among_those_allowed():
    retrieval, images = retrieval_of(True), batch_like([[1.0] * 4 + [0] * 5, [0] * 8 + [1]])
    assert [offers[0] for offers in retrieval.propose(images, 4, lambda _: True)] == [SPLICED, OTHERS[4]]
    assert retrieval.propose(images, 4, lambda _: False)[0][0] in HARBOURS


@pytest.mark.parametrize(("by_consensus", "limit"), [(True, 24), (True, 15), (False, 24)])
def test_beams_and_retrieved_captions_that_fit_are_proposed_with_one_likelihood(by_consensus, limit):
    vocabulary, inputs = Vocabulary.build(HARBOURS + OTHERS, 1), Inputs.of(torch.randn(1, 2, 4))
    network = AoANet(CaptionerConfig(width=8, heads=1, grid=1), 4, len(vocabulary)).eval()
    network.is_content[2:] = 1
    captioner = WordCaptioner(network, vocabulary, DecodingConfig(max_length=limit), GENERIC)
    captioner.inputs, images = lambda _: inputs, batch_like([[1.0] * 4 + [0] * 5])
    found = Selector({}, {}, retrieval_of(by_consensus)).propose(captioner, images, 16)
    assert (SPLICED in found.texts) == (by_consensus and limit > len(SPLICED.split()))
    assert set(found.texts) > set(HARBOURS[1:]) and max(len(text.split()) for text in found.texts) <= limit
    scored = captioner.log_probs(images, found.texts)
    assert found.mean_nll[0].tolist() == pytest.approx(
        (-scored.sums() / torch.tensor(scored.lengths)).tolist(), abs=1e-4
    )
