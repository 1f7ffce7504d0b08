"""A known field's value goes where the described captions put such values."""

import pytest

from fewcap.selection.checks.slots import Slot, fit_slots, swapped


@pytest.mark.parametrize(
    ("form", "text", "wanted"),
    [
        ("{} Men Blue Shirt", "Women Red Top", "New Vale Women Red Top"),
        ("A mill, {}", "A barn (detail)", "A barn (detail), New Vale"),
        ("A mill in {}.", "A barn.", "A barn in New Vale."),
        ("{}: a mill", "a barn in new vale", "a barn in new vale"),
        ("A red {} shirt", "A blue shirt", "A blue shirt"),
    ],
)
def test_a_value_goes_where_the_captions_have_theirs(form, text, wanted):
    slots = fit_slots([({"name": value}, [form.format(value)]) for value in ("Ohio", "West Virginia", "Utah")])
    assert slots["name"].filled(text, "New Vale") == wanted


def test_a_value_with_no_fixed_place_takes_anothers_and_a_rarely_stated_one_has_no_slot():
    assert fit_slots([({"brand": "Qwik", "year": "1939"}, ["A red Qwik shirt"])]) == {"brand": Slot()}
    assert swapped("A red Qwik Pro shirt", "Zorba", ["Qwik", "Qwik Pro"]) == "A red Zorba shirt"
