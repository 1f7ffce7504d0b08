import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from scipy import stats

import fewcap
from fewcap.metrics.cider import CiderD
from fewcap.metrics.resampling import compare, intervals
from fewcap.metrics.scores import measure
from fewcap.sources.words.vocabulary import END


def coco_scores(candidates, references):
    listed = {key: [text] for key, text in candidates.items()}
    values = [*Bleu().compute_score(references, listed, verbose=0)[0]]
    values += [scorer.compute_score(references, listed)[0] for scorer in (Rouge(), Cider())]
    return [100 * value for value in values]


def sentences(least):
    return st.lists(st.sampled_from(["dog", "cat", "runs", "red", "on"]), min_size=least, max_size=12).map(" ".join)


@given(st.lists(st.tuples(sentences(0), st.lists(sentences(1), min_size=1, max_size=4)), min_size=2, max_size=6))
def test_scores_equal_pycocoevalcaps_on_random_captions(images):
    candidates, references = (dict(enumerate(column)) for column in zip(*images, strict=True))
    ours = list(fewcap.score(candidates, references).values())
    assert ours == pytest.approx(coco_scores(candidates, references), abs=1e-6)


def test_scores_equal_pycocoevalcaps_on_coco(shared, cli):
    result = cli("score", shared / "coco_scores/candidates.json", shared / "coco_scores/references.json", "--json")
    wanted = {"BLEU-1": 57.940, "BLEU-2": 40.439, "BLEU-3": 27.854, "BLEU-4": 19.083, "ROUGE-L": 39.625}
    assert json.loads(result.out) == pytest.approx({**wanted, "CIDEr-D": 59.979}, abs=0.001)


def test_case_and_punctuation_do_not_count():
    references = {1: ["a dog 's red ball"], 2: ["two cats sleep here"]}
    scores = fewcap.score({1: "A dog's red ball.", 2: 'Two cats, "sleep" here!'}, references)
    assert scores["CIDEr-D"] == pytest.approx(1000) and scores["BLEU-4"] == pytest.approx(100)


def test_the_reward_counts_the_end_as_a_word():
    reward = CiderD([[[2, 3, 4, 5, END]], [[6, 7, 8, END]]])
    assert reward.scores([[2, 3, 4, 5, END]]) == pytest.approx([10])
    assert reward.scores([[2, 3, 4, 5]])[0] < 9


def test_a_caption_scores_against_a_row_of_images_as_against_each_alone():
    draw = np.random.default_rng(0)
    captions = [draw.integers(6, size=draw.integers(9)).tolist() for _ in range(60)]
    reward, candidates = CiderD([captions[n : n + 3] for n in range(0, 45, 3)]), [[9, 9, 1, 9, 9], *captions[45:]]
    table = draw.integers(15, size=(len(candidates), 4))
    alone = [
        [reward.scores([caption], [image])[0] for image in row] for caption, row in zip(candidates, table, strict=True)
    ]
    assert reward.scores(candidates, table) == pytest.approx(np.array(alone)) and np.count_nonzero(alone) > 30


@pytest.mark.parametrize(
    ("candidates", "message"),
    [({}, "no candidates"), ({"x": "a"}, "no reference.*x"), ({1: ["a", "b"]}, "one"), ({1: None}, "not text")],
)
def test_unscorable_candidates_are_refused(candidates, message):
    with pytest.raises(fewcap.FewcapError, match=message):
        fewcap.score(candidates, {1: ["a dog"]})


def test_missing_ids_and_few_images_get_warnings(caplog):
    references = {n: [f"dog {n}"] for n in range(60)}
    fewcap.score(dict.fromkeys(references, "a dog"), references)
    assert not caplog.text
    fewcap.score(dict.fromkeys(range(1, 10), "a dog"), references)
    assert "51 images have references but no candidate, and are left out: 0, 10" in caplog.text
    assert "9 images are too few for CIDEr-D" in caplog.text


def random_captions(seed, count):
    draw = np.random.default_rng(seed)
    return {n: " ".join(draw.choice(list("abcdefg"), draw.integers(4, 10))) for n in range(count)}


def test_intervals_are_scipys():
    candidates, references = random_captions(0, 40), {n: [text] for n, text in random_captions(1, 40).items()}
    ours = intervals(measure(candidates, references))
    listed = {key: [text] for key, text in candidates.items()}
    each = 100 * Cider().compute_score(references, listed)[1]
    theirs = stats.bootstrap([each], np.mean, method="percentile", random_state=0).confidence_interval
    assert ours["CIDEr-D"] == pytest.approx(theirs, abs=0.03 * (theirs.high - theirs.low))

    def bleu_1(drawn):
        parts = ({n: captions[key] for n, key in enumerate(drawn)} for captions in (references, listed))
        return 100 * Bleu(1).compute_score(*parts, verbose=0)[0][0]

    theirs = stats.bootstrap([np.arange(40)], bleu_1, method="percentile", n_resamples=500, random_state=0)
    assert ours["BLEU-1"] == pytest.approx(theirs.confidence_interval, abs=1)


def test_the_paired_test_is_scipys_exact_one():
    references = {n: [text] for n, text in random_captions(1, 10).items()}
    sets = [random_captions(2, 10) | {n: references[n][0] for n in range(3)}, random_captions(3, 10)]
    first, second = (measure(candidates, references) for candidates in sets)
    each = [100 * Rouge().compute_score(references, {n: [c[n]] for n in c})[1] for c in sets]
    exact = stats.permutation_test(each, lambda x, y, axis: (x - y).mean(axis), permutation_type="samples")
    span = stats.bootstrap([each[0] - each[1]], np.mean, method="percentile", random_state=0).confidence_interval
    found = compare(first, second)["ROUGE-L"]
    assert found.difference == pytest.approx(exact.statistic) and found.p == pytest.approx(exact.pvalue, abs=0.015)
    assert found.interval == pytest.approx(span, abs=1.5)
    assert {(same.p, same.interval) for same in compare(first, first).values()} == {(1, (0, 0))}


def test_graph_f_counts_tuples_against_all_the_references():
    references = {1: ["A brown dog.", "Dogs on a sofa."], 2: ["A cat."]}
    scores = fewcap.score({1: "a black dog on a sofa", 2: ""}, references, parser=fewcap.parse)
    assert scores["Graph-F"] == pytest.approx((75 + 0) / 2)  # dog, sofa and "on" agree; the colour does not


def test_graph_f_agrees_with_flickr8ks_experts(shared):
    lines = (shared / "flickr8k/Flickr8k.token.txt").read_text().splitlines()
    captions = dict(line.split("\t") for line in lines)
    rows = [line.split() for line in (shared / "flickr8k/ExpertAnnotations.txt").read_text().splitlines()]
    rows = [row for row in rows if row[1].partition("#")[0] != row[0]]
    references = {n: [captions[f"{row[0]}#{k}"] for k in range(5)] for n, row in enumerate(rows)}
    tallies = measure({n: captions[row[1]] for n, row in enumerate(rows)}, references, parser=fewcap.parse)
    ratings = [int(rating) for row in rows for rating in row[2:]]
    tau = {
        name: 100 * stats.kendalltau(tallies[name].points(tallies[name].counts).repeat(3), ratings, variant="c")[0]
        for name in ("ROUGE-L", "CIDEr-D", "Graph-F")
    }
    print(f"Kendall's tau-c on {len(ratings)} ratings:", {name: f"{value:.1f}" for name, value in tau.items()})
    assert tau["Graph-F"] > tau["ROUGE-L"] > 30
