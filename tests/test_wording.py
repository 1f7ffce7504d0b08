"""The checks and signals that choose among a captioner's candidates, and the guided captioner's own words."""

from dataclasses import replace

import pytest
import torch
from test_graphs import ANIMALS, fit, world

import fewcap
from fewcap.captioners.base import CaptionerConfig
from fewcap.captioners.decoding import DecodingConfig, beam_search
from fewcap.captioners.guided import GuidedCaptioner
from fewcap.captioners.inputs import Inputs
from fewcap.captioners.phrasing import Phrasing
from fewcap.captioners.precedents import Precedents
from fewcap.captioners.synonyms import Synonyms
from fewcap.captioners.word_table import WordTable
from fewcap.graphs.evidence import PLACE
from fewcap.graphs.general import general_nodes
from fewcap.methods.losses import Targets, compute_terms
from fewcap.text.articles import fix_articles
from fewcap.text.flaws import count_flaws
from fewcap.text.usage import Usage
from fewcap.text.vocabulary import END, Vocabulary
from fewcap.training.evaluation import clearly_better
from fewcap.training.quality import caption_quality


@pytest.mark.parametrize(
    ("text", "flaws"),
    [
        ("a man with a", 1),
        ("a dog runs through the the grass", 1),
        ("a man in a shirt and a man in a shirt", 1),
        ("a surfer is surfing a wave", 1),
        ("a man is in a group of people are sitting", 1),
        ("two brown dog is running", 1),
        ("a group of a woman on the rocks", 1),
        ("a group of people and two sheep", 0),
        ("two of the men", 0),
        ("a black dog chases a white dog", 0),
        ("a surfer rides a wave", 0),
        ("a boy is running and a girl is jumping up", 0),
        ("two soccer players kick a ball", 0),
    ],
)
def test_flaws_are_counted(text, flaws):
    assert count_flaws(text.split()) == flaws


def test_usage_prefers_the_idiom_and_learns_the_users_own():
    pairs = [("a dog on the beach", "a dog in the beach"), ("a man in a red and white shirt", "a man in a white dog")]
    pairs += [("a girl wearing hats", "a girl wearing a street")]
    words = " ".join(text for pair in pairs for text in pair).split()
    usage = Usage.fit([], words)
    assert all(usage.misfit(good.split()) + 1 < usage.misfit(bad.split()) for good, bad in pairs)
    assert usage.misfit("a man wearing a quokka".split()) == usage.misfit("a man in a shirt feeds a dog".split()) == 0
    assert Usage.fit(["Shells in the beach."] * 50, words).misfit("a dog in the beach".split()) == 0


def lift(words, before, word):
    vocabulary = Vocabulary(words)
    (phrasing := Phrasing(len(vocabulary))).fill(words)
    return phrasing(torch.tensor([[END, *vocabulary.encode(before)[:-1]]]))[0, vocabulary.ids[word]].item()


@pytest.mark.parametrize(
    ("before", "good", "bad"),
    [
        ("a man wearing a", "hat", "street"),
        ("a man walking down the", "street", "hat"),
        ("two small", "dogs", "dog"),
        ("a group of people", "are", "wears"),
        ("a boy in a", "quokka", "is"),
        ("a dog in front", "of", "quokka"),
    ],
)
def test_phrasing_knows_what_can_follow_whatever_the_vocabulary(before, good, bad):
    words = sorted({*before.split(), good, bad})
    assert lift(words, before, good) > lift(words, before, bad) + 2
    others = ["zebra", "wombat", *(word.title() for word in reversed(words))]
    assert lift(others, before, good) == pytest.approx(lift(words, before, good), abs=1e-4)
    assert lift(words, "", good) == 0


def test_a_trained_model_holds_the_shipped_phrasing_unchanged(run):
    parts = fewcap.load(run)._parts
    (shipped := Phrasing(len(parts.writer.vocabulary))).fill(parts.writer.vocabulary.words)
    torch.testing.assert_close(parts.captioner.phrasing.state_dict(), shipped.state_dict(), atol=0, rtol=0)


def test_articles_are_fixed_only_where_spelling_settles_them():
    assert " ".join(fix_articles("a orange and an dog".split())) == "an orange and a dog"
    for word in ("umbrella", "ugly", "underwater", "urban", "upside", "unusual", "uneven"):
        assert fix_articles(["a", word]) == ["an", word]
    for word in ("unicycle", "used", "utility", "urinal", "ukulele", "unanimous", "ukrainian", "usb", "uhf", "u-turn"):
        assert fix_articles(["a", word]) == ["a", word]
    for text in ("a uniform", "an umbrella", "an hour", "a European", "a one way street", "an SUV"):
        assert fix_articles(text.split()) == text.split()


@pytest.mark.parametrize(
    "text",
    [
        "a boy in {} sand",
        "{} children in a park",
        "in front of {} buildings",
        "on {} ice with a dog",
        "{} men are here",
        "in front of {} large buildings",
        "a man in {} black and white shorts is running",
        "{} little girls in a park",
        "a boat on {} blue water",
    ],
)
def test_a_noun_that_is_not_one_thing_takes_the(text):
    for article in ("a", "an", "the"):
        assert fix_articles(text.format(article).split()) == text.format("the").split()


def test_a_right_article_is_left():
    texts = [
        "a sand castle",
        "a sports car",
        "a snow and ice wall",
        "a dog runs on a bus",
        "a series of steps",
        "a thumbs up",
        "a little snow on a hill",
        "a young boy sits on a red sports car",
        "a black and brown dog runs",
        "a blue shirt and sunglasses",
        "a white and",
    ]
    for text in [
        *texts,
        "a",
        "a canvas on a lens",
        "a Mercedes",
        "an iris in a glass",
        "a water side path",
        "a men 's room",
    ]:
        assert fix_articles(text.split()) == text.split()


def test_quality_counts_what_a_reader_would():
    captions = ["a dog on a sofa", "a dog on a sofa", "a dog beside a dog", "a cat with a"]
    references = [["two dogs on a sofa"], ["a dog on a bed"], ["a dog"], ["a cat"]]
    wanted = {"distinct": 75, "length": 4.75, "repeats": 25, "dangling": 25, "unsupported": 100 / 6}
    assert caption_quality(captions, references) == pytest.approx(wanted)


def test_a_gain_is_clear_only_beyond_its_noise():
    assert clearly_better([11, 21, 32, 41], [10, 20, 30, 40])
    assert not clearly_better([40, 0, 55, 15], [10, 20, 30, 40]) and not clearly_better([1, 2], [1, 2])


def test_precedents_are_trusted_where_like_images_share_their_captions():
    likeness = torch.block_diag(*[1 - torch.eye(3)] * 4)
    formulas = Precedents.fit(
        [[[*range(10 * kind + 2, 10 * kind + 7), 0]] for kind in range(4) for _ in range(3)], likeness
    )
    free = Precedents.fit([[[*range(10 * n + 2, 10 * n + 7), 0]] for n in range(12)], likeness)
    assert formulas.trust == pytest.approx(10) and free.trust == 0
    own, other = formulas.captions[4][0], formulas.captions[0][0]
    assert formulas.propose(likeness[3:4], 1) == [[own]]
    assert formulas.agreement([own, other], likeness[3:4])[0].tolist() == pytest.approx([100, 0])
    assert formulas.support([own, other], likeness[3:5]).tolist() == pytest.approx([1, 1 / 101])
    assert free.support([own], likeness[3:4]).tolist() == [1]


def test_an_image_like_one_example_gets_the_wording_that_its_kin_prefer():
    usual, odd = [*range(2, 14), 0], [*range(2, 13), 14, 0]
    strangers = [[[*range(20 * n, 20 * n + 9), 0]] for n in range(1, 40)]
    precedents = Precedents.fit([[odd], [usual], [usual], [usual], *strangers], torch.ones(43, 43) - torch.eye(43))
    precedents, (like_odd, like_stranger) = replace(precedents, trust=1.0), torch.eye(43)[[0, 4]].split(1)
    assert precedents.agreement([usual, odd], like_odd).argmax() == 0
    assert replace(precedents, pooled=False).agreement([usual, odd], like_odd).argmax() == 1
    alone = replace(precedents, pooled=False).agreement([strangers[0][0], usual], like_stranger)
    assert torch.equal(precedents.agreement([strangers[0][0], usual], like_stranger), alone)


def test_a_caption_that_suits_all_the_likest_examples_beats_one_examples_own():
    first, second = [*range(2, 12), 0], [*range(12, 22), 0]
    between = [*first[:5], *second[5:]]
    strangers = [[[*range(30 * n, 30 * n + 9), 0]] for n in range(1, 9)]
    precedents = replace(Precedents.fit([[first], [second], *strangers], 1 - torch.eye(10)), trust=1.0)
    like_both = torch.eye(10)[:2].sum(0, keepdim=True)
    shared = 10 * (5 / 10 + 4 / 9 + 3 / 8 + 2 / 7) / 4  # of each order's n-grams, with either example
    found = precedents.agreement([first, between], like_both)[0]
    assert found.tolist() == pytest.approx([11**0.5 - 1, shared], abs=0.01) and found.argmax() == 1
    assert replace(precedents, geometric=False).agreement([first, between], like_both).argmax() == 0


@pytest.mark.parametrize(("seen", "balance"), [(True, 4 / 44 / 0.4), (False, 5)])
def test_precedents_give_way_where_the_distance_knows_an_images_own_caption(seen, balance):
    """The judge knows each image's caption, or takes each image for the one that it is like."""
    likeness = torch.eye(40).roll(1, 1)
    precedents = Precedents.fit([[[2 + n, 0]] for n in range(40)], likeness)

    def judge(captions):
        return torch.tensor([float(c[0] != 2 + (n // 2 + (not seen)) % 40) for n, c in enumerate(captions)])

    written, spliced = precedents.balanced(likeness, judge).weights([[2, 0], [2, 3, 0]], [0, 0]).tolist()
    assert (written, spliced) == pytest.approx((balance, min(balance, 1)))
    assert precedents.balanced(likeness, lambda captions: torch.ones(len(captions))).balance == 1 / 0.4


@pytest.mark.parametrize("written_together", [False, True])
def test_two_names_of_one_thing_are_found_unless_a_person_wrote_them_together(written_together):
    _, images, captions = world(60, seed=0, animals=["dog", "puppy", "cat"])
    captions[0] = "a dog beside a puppy" if written_together else captions[0]
    matcher, vocabulary = fit(images, captions), Vocabulary.build(captions, 1, ["puppies"])
    embeddings, numbers = matcher.space.embeddings.clone(), matcher.space.numbers
    embeddings[numbers["puppy"]] = embeddings[numbers["dog"]] + 0.3 * embeddings[numbers["puppy"]]
    synonyms = Synonyms.find(replace(matcher, space=replace(matcher.space, embeddings=embeddings)), vocabulary)
    texts = ["a dog on a puppy", "puppies on a red dog", "a dog on a dog", "a cat on a puppy"]
    found = [synonyms.occur_in(vocabulary.encode(text)) for text in texts]
    assert found == [not written_together, not written_together, False, False]


def test_the_guided_captioner_says_a_word_that_no_caption_showed_it():
    _, images, captions = world(80, seed=0)
    general = general_nodes(False, ["goat", *ANIMALS])
    matcher, vocabulary = fit(images, captions, general=general), Vocabulary.build(captions, 1, ["goat"])
    table = WordTable.build(vocabulary, [[text] for text in captions], matcher, general)
    captioner = GuidedCaptioner.build(
        CaptionerConfig(width=32), PLACE + len(matcher.space.names), len(vocabulary), lambda: table
    )

    def inputs(texts):
        held = [[float(name in text.split()) for name in matcher.space.names] for text in texts]
        return Inputs.of(torch.cat([torch.zeros(len(texts), PLACE), 0.9 * torch.tensor(held) + 0.002], dim=1))

    optimizer, targets = torch.optim.Adam(captioner.parameters(), 0.005), [vocabulary.encode(t) for t in captions]
    for _ in range(60):
        optimizer.zero_grad()
        compute_terms(captioner, {"xe": Targets(inputs(captions), targets)}, 0.0)["xe"].backward()
        optimizer.step()
    found = beam_search(captioner, inputs(["red goat on road", "white cat on beach"]), DecodingConfig()).captions
    assert [vocabulary.spell(caption)[:3] for caption in found] == [["a", "red", "goat"], ["a", "white", "cat"]]
