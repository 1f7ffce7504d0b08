from types import SimpleNamespace

import torch

from fewcap.languages.table import ENGLISH
from fewcap.selection.candidates import Candidates
from fewcap.selection.confidence import confidence_of_best
from fewcap.sources.examples import Examples
from fewcap.sources.protocol import Candidate

TEXT = "A dog runs on the grass"


def confidence(text=TEXT, other=TEXT, mean_nll=1.0, image=0):
    """The backbone finds every text to be of the first of eight images."""
    vectors, examples = torch.eye(8), Examples([[TEXT], ["A cat sits"]], ENGLISH)
    parts = {"familiarity": SimpleNamespace(members=vectors), "reranking": SimpleNamespace(examples=examples)}
    images = SimpleNamespace(summaries=lambda: vectors[None, [image]])
    ranked = Candidates.of([[Candidate(text, mean_nll), Candidate(other)]])
    [found] = confidence_of_best(
        images, ranked, SimpleNamespace(language=ENGLISH, **parts), lambda *_, keep: vectors[:1]
    )
    return found


def test_each_sign_of_a_bad_draft_lowers_the_confidence():
    jumbled = "A grass on runs the dog"
    worse = [
        confidence(mean_nll=2.0),
        confidence(jumbled, jumbled),
        confidence(other="A cat sits"),
        confidence(image=1),
    ]
    assert all(0 < value < confidence() < 1 for value in worse)


def test_long_unlikely_captions_are_still_told_apart_at_three_decimals():
    assert (
        round(confidence(TEXT * 8, mean_nll=2.0, image=1), 3)
        > round(confidence(TEXT * 8, mean_nll=2.5, image=1), 3)
        > 0
    )
