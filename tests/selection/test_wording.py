"""The checks and signals that choose among a captioner's candidates, and the guided captioner's own words."""

from dataclasses import replace

import pytest
import torch
from graphs.test_graphs import ANIMALS, fit, world

import fewcap
from fewcap.graphs.evidence import PLACE
from fewcap.languages.english.articles import mend_articles
from fewcap.languages.english.general import general_nodes
from fewcap.languages.english.usage import Usage
from fewcap.languages.table import ENGLISH
from fewcap.paper.methods.base import cross_entropy
from fewcap.runs.trial.quality import caption_quality
from fewcap.selection.signals.synonyms import Synonyms
from fewcap.sources.config import CaptionerConfig, SearchConfig
from fewcap.sources.words.decoding import beam_search
from fewcap.sources.words.guided_network import GuidedNetwork
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.phrasing import Phrasing
from fewcap.sources.words.treebank import TreebankVocabulary
from fewcap.sources.words.vocabulary import END, Vocabulary
from fewcap.sources.words.word_table import WordTable
from fewcap.training.evaluation import clearly_better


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
        ("a six lane highway", 0),
        ("cars on the four lane road", 0),
        ("a beige five story building", 0),
        ("a two door car", 0),
        ("the player with number five", 0),
        ("a boy sits next to her", 0),
        ("Entrance to Building A.", 0),
        ("The sky is blue. The sea is calm.", 0),
        ("the boy who is walking is tall", 0),
        ("a man in red and a man in blue", 0),
        ("a biker carries his bike", 0),
        ("red, round, shiny,", 1),
        ("Compton [i.e. Campton, Ky.", 1),
        ('A "Hulett" crane (detail)', 0),
    ],
)
def test_flaws_are_counted(text, flaws):
    assert ENGLISH.flaws(text) == flaws


def test_usage_prefers_the_idiom_and_learns_the_users_own():
    pairs = [("a dog on the beach", "a dog in the beach"), ("a man in a red and white shirt", "a man in a white dog")]
    pairs += [("a girl wearing hats", "a girl wearing a street")]
    words = " ".join(text for pair in pairs for text in pair).split()
    usage = Usage.fit([], words)
    assert all(usage.misfit(good.split()) + 1 < usage.misfit(bad.split()) for good, bad in pairs)
    assert usage.misfit("a man wearing a quokka".split()) == usage.misfit("a man in a shirt feeds a dog".split()) == 0
    assert Usage.fit(["Shells in the beach."] * 50, words).misfit("a dog in the beach".split()) == 0


def lift(words, before, word):
    vocabulary = TreebankVocabulary(words)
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
    (shipped := Phrasing(len(parts.captioners[0].captioner.vocabulary))).fill(
        parts.captioners[0].captioner.vocabulary.words
    )
    torch.testing.assert_close(
        parts.captioners[0].captioner.network.phrasing.state_dict(), shipped.state_dict(), atol=0, rtol=0
    )


def test_articles_are_fixed_only_where_spelling_settles_them():
    assert mend_articles("A orange and an dog. A owl (a elf)") == "An orange and a dog. An owl (an elf)"
    for word in ("umbrella", "ugly", "underwater", "urban", "upside", "unusual", "uneven"):
        assert mend_articles(f"a {word}") == f"an {word}"
    for word in ("unicycle", "used", "utility", "urinal", "ukulele", "unanimous", "ukrainian", "usb", "uhf", "u-turn"):
        assert mend_articles(f"a {word}") == f"a {word}"
    for text in ("a uniform", "an umbrella", "an hour", "a European", "a one way street", "an SUV"):
        assert mend_articles(text) == text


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
        assert mend_articles(text.format(article)) == text.format("the")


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
        "Vitamin A in oil",
        "Type A engine",
        "row a of the hall",
        "n/a entry",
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
        assert mend_articles(text) == text


def test_quality_counts_what_a_reader_would():
    captions = ["a dog on a sofa", "a dog on a sofa", "a dog beside a dog", "a cat with a"]
    references = [["two dogs on a sofa"], ["a dog on a bed"], ["a dog"], ["a cat"]]
    wanted = {"distinct": 75, "length": 4.75, "repeats": 25, "dangling": 25, "unsupported": 100 / 6}
    assert caption_quality(captions, references, ENGLISH) == pytest.approx(wanted)


def test_a_gain_is_clear_only_beyond_its_noise():
    assert clearly_better([11, 21, 32, 41], [10, 20, 30, 40])
    assert not clearly_better([40, 0, 55, 15], [10, 20, 30, 40]) and not clearly_better([1, 2], [1, 2])


@pytest.mark.parametrize("written_together", [False, True])
def test_two_names_of_one_thing_are_found_unless_a_person_wrote_them_together(written_together):
    _, images, captions = world(60, seed=0, animals=["dog", "puppy", "cat"])
    captions[0] = "a dog beside a puppy" if written_together else captions[0]
    matcher = fit(images, captions)
    embeddings, numbers = matcher.space.embeddings.clone(), matcher.space.numbers
    embeddings[numbers["puppy"]] = embeddings[numbers["dog"]] + 0.3 * embeddings[numbers["puppy"]]
    synonyms = Synonyms(replace(matcher, space=replace(matcher.space, embeddings=embeddings)))
    texts = ["a dog on a puppy", "puppies on a red dog", "a dog on a dog", "a cat on a puppy"]
    found = [synonyms.occur_in(text) for text in texts]
    assert found == [not written_together, not written_together, False, False]


def test_the_guided_captioner_says_a_word_that_no_caption_showed_it():
    _, images, captions = world(80, seed=0)
    general = general_nodes(False, ["goat", *ANIMALS])
    matcher, vocabulary = fit(images, captions, general=general), Vocabulary.build(captions, 1, ["goat"])
    table = WordTable.build(vocabulary, [[text] for text in captions], matcher, general)
    captioner = GuidedNetwork(
        CaptionerConfig(width=32, dropout=0.2, phrasing=0), PLACE + len(matcher.space.names), len(vocabulary)
    )
    captioner.fill(table, vocabulary.words)

    def inputs(texts):
        held = [[float(name in text.split()) for name in matcher.space.names] for text in texts]
        return Inputs.of(torch.cat([torch.zeros(len(texts), PLACE), 0.9 * torch.tensor(held) + 0.002], dim=1))

    optimizer, targets = torch.optim.Adam(captioner.parameters(), 0.005), [vocabulary.encode(t) for t in captions]
    for _ in range(60):
        optimizer.zero_grad()
        cross_entropy(captioner, inputs(captions), targets).backward()
        optimizer.step()
    found = beam_search(
        captioner,
        inputs(["red goat on road", "white cat on beach"]),
        SearchConfig(beams=3, max_length=24, repeat_cost=3),
    ).captions
    assert [vocabulary.decode(caption).split()[:3] for caption in found] == [
        ["a", "red", "goat"],
        ["a", "white", "cat"],
    ]
