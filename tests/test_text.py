import pytest

from fewcap.text.inflection import singular, third_person, verb_base
from fewcap.text.vocabulary import END, UNKNOWN, Vocabulary


def pairs(text):
    return [pair.split(">") for pair in text.split()]


@pytest.mark.parametrize(
    ("word", "base"), pairs("dogs>dog women>woman benches>bench puppies>puppy grass>grass bus>bus shoes>shoe")
)
def test_singular(word, base):
    assert singular(word) == base


@pytest.mark.parametrize(
    ("word", "base"),
    pairs("running>run rides>ride riding>ride jumping>jump chasing>chase carried>carry sing>sing pulling>pull"),
)
def test_verb_base(word, base):
    assert verb_base(word) == base
    assert verb_base(third_person(base)) == base


def test_captions_come_back_as_the_user_writes_them():
    written = ["A dog's ball in Paris.", "A café in Paris.", "The NASA café."]
    vocabulary = Vocabulary.build(written, min_count=1)
    assert [vocabulary.decode(vocabulary.encode(text.lower())) for text in written] == written
    plain = Vocabulary.build(["a dog", "a cat"], min_count=1)
    assert plain.decode(plain.encode("A cat.")) == "a cat"


def test_rare_words_are_unknown_unless_they_are_much_of_the_text():
    assert Vocabulary.build(["a dog"] * 5 + ["a cat"], min_count=2).encode("cat") == [UNKNOWN, END]
    assert UNKNOWN not in Vocabulary.build(["a dog", "a cat"], min_count=2).encode("a cat")


def test_a_cut_caption_has_no_end():
    assert END not in Vocabulary.build(["a big dog"], 1).encode("a big dog", max_length=3)
