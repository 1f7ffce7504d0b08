import pytest

from fewcap.languages.english.inflection import singular, third_person, verb_base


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
