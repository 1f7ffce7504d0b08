"""Text to tokens and back."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fewcap.languages import pieces
from fewcap.sources.words.captioner import length_limit
from fewcap.sources.words.treebank import TreebankVocabulary
from fewcap.sources.words.vocabulary import END, UNKNOWN, Vocabulary

BITS = (
    """a A dog Dog DOG iPhone St. U.S. 's n't - -5 °C $ 19.99 f/2.8 ( ) " , . . ! 。 狗 球 ボー मेज़ है । สุนัข
    Straße ǆ İ ß ❤️ 👩‍🚀 e\u0301 \u200d \u0600 _ &""".split()
    + [" "] * 12
    + ["  ", "\n", "\xa0"]
)
TEXTS = (st.text() | st.lists(st.sampled_from(BITS), max_size=12).map("".join)).map(str.strip)
HABITS = st.sampled_from([[], ["A dog runs."] * 9, ["A dog runs ."] * 9, ["一只狗。"] * 9, ["Puma Black Shoes"] * 9])


@settings(max_examples=400)
@given(st.lists(TEXTS, min_size=1, max_size=6), HABITS, st.integers(1, 3))
@example(
    ["St. Mary's Church, 1923. Seen at -5 °C.", "zxqToy_v2, red box, close-up", "a ice", "Ky..", "."], ["A dog."] * 9, 2
)
def test_any_described_caption_comes_back_exactly(texts, usual, min_count):
    built = Vocabulary.build(texts + usual, min_count, ["dog", "straße"])
    stored = Vocabulary(**json.loads(json.dumps({name: vars(built)[name] for name in built.__dataclass_fields__})))
    assert [stored.decode(built.encode(text)) for text in texts + usual] == texts + usual


@given(st.text() | TEXTS)
def test_pieces_join_up_to_any_text(text):
    assert pieces.join(pieces.split(text)) == text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("St. Mary's Church, f/2.8", ["St", ". ", "Mary", "'s", "Church", ", ", "f/2.8"]),
        ("मेज़ पर गेंद है।", ["मेज़", "पर", "गेंद", "है", "।"]),
        ("有3个GoPro。", ["有", "3", "个", "GoPro", "。"]),
    ],
)
def test_a_piece_is_a_word_a_character_or_a_mark(text, wanted):
    assert pieces.split(text) == wanted


def test_the_usual_capital_and_ending_cost_no_token():
    vocabulary = Vocabulary.build(["Dogs run .", "Two dogs run .", "Paris at night .", "dogs run"], 1)
    assert vocabulary.words == ["", "at", "dogs", "night", "Paris", "run", "Two"]
    assert vocabulary.decode(vocabulary.encode("Two dogs run .")[1:]) == "Dogs run ."


@pytest.mark.parametrize(
    ("captions", "spelt"),
    [
        (["A goat in Texas.", "The goat eats grass."], {"boot", "Texas", "McCoy"}),
        (["Puma Black Shoes", "Nike Texas Shirt"], {"Boot", "Texas", "McCoy"}),
        (["MAP OF TEXAS", "OLD HARBOUR"], {"BOOT", "TEXAS", "McCoy"}),
    ],
)
def test_an_extra_word_is_spelt_as_the_user_would(captions, spelt):
    words = Vocabulary.build(captions, 1, ["boot", "texas", "mccoy"], "McCoy").words
    assert {word for word in words if word.lower() in ("boot", "texas", "mccoy")} == spelt


def test_a_captioner_learns_rare_words_as_unknown_unless_they_are_much_of_the_text():
    assert Vocabulary.build(["a dog"] * 5 + ["a cat"], min_count=2).target("cat") == [UNKNOWN, END]
    assert UNKNOWN not in Vocabulary.build(["a dog", "a cat"], min_count=2).target("a cat")


def test_a_cut_caption_has_no_end():
    assert END not in Vocabulary.build(["a big dog"], 1).target("a big dog", max_length=3)


def test_the_length_limit_follows_the_captions_but_not_an_outlier():
    assert [length_limit(lengths) for lengths in ([5, 9], [60] * 3, [20] * 30 + [55, 900])] == [24, 60, 55]


def test_treebank_tokens_keep_only_the_words_and_their_usual_case():
    written = ["A dog's ball in Paris.", "A café in Paris.", "The NASA café."]
    vocabulary = TreebankVocabulary.build(written, min_count=1)
    assert [vocabulary.decode(vocabulary.encode(text.lower().replace(" in", ", in"))) for text in written] == written


def test_punctuation_does_not_make_rare_words_look_fewer():
    titles = ["farm, barn, field, road, mill"] * 3 + ["Questa, Taos, Penasco, Chamisal"]
    assert not Vocabulary.build(titles, min_count=2).rare
