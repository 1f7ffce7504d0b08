import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

import fewcap
from fewcap.metrics.cider import CiderD
from fewcap.text import ptb
from fewcap.text.vocabulary import END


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
    assert reward.score(0, [2, 3, 4, 5, END]) == pytest.approx(10)
    assert reward.score(0, [2, 3, 4, 5]) < 9


@pytest.mark.parametrize(
    ("candidates", "message"),
    [({}, "no candidates"), ({"x": "a"}, "no reference.*x"), ({1: ["a", "b"]}, "one")],
)
def test_unscorable_candidates_are_refused(candidates, message):
    with pytest.raises(fewcap.FewcapError, match=message):
        fewcap.score(candidates, {1: ["a dog"]})


TOKENS = {
    "Ready to bat., he waits.": "ready to bat. he waits",
    "A man's dog doesn't run, it walks.": "a man 's dog does n't run it walks",
    'The "big" t-shirt costs $3.50 (new)!': "the big t-shirt costs $ 3.50 -lrb- new -rrb-",
    "Dogs' bowls -- 1,000 of them... at 10:30": "dogs bowls 1,000 of them at 10:30",
    "Mr. Lee cannot see the U.S. flag; he's gonna try": "mr. lee can not see the u.s. flag he 's gon na try",
    "black & white\ncafé at 5 o'clock": "black & white café at 5 o'clock",
    "It\u2019s a \u201cblack/white\u201d cat": "it 's a black/white cat",
}


@pytest.mark.parametrize(("text", "tokens"), TOKENS.items())
def test_tokens(text, tokens):
    assert ptb.tokenize(text) == tokens.split()


def test_a_tokenised_file_is_not_tokenised_again():
    assert ptb.tokenize_all(["a dog"] * 999 + ["to bat."])[-1] == ["to", "bat."]
    assert ptb.tokenize_all(["a dog"] * 99 + ["to bat."])[-1] == ["to", "bat"]
    assert ptb.tokenize_all(["a dog"] * 999 + ["To bat."])[-1] == ["to", "bat"]


def java_tokens(texts):
    if not shutil.which("java"):
        pytest.skip("pycocoevalcap's tokeniser needs Java")
    found = PTBTokenizer().tokenize({n: [{"caption": text}] for n, text in enumerate(texts)})
    return [found[n][0] for n in range(len(texts))]


def test_those_tokens_are_javas():
    assert java_tokens(list(TOKENS)) == list(TOKENS.values())


def test_the_tokeniser_agrees_with_javas_on_flickr8k(shared):
    texts = [line.split("\t")[1] for line in (shared / "flickr8k/Flickr8k.token.txt").read_text().splitlines()]
    same = [ptb.tokenize(text) == tokens.split() for text, tokens in zip(texts, java_tokens(texts), strict=True)]
    assert sum(same) / len(same) >= 0.999
