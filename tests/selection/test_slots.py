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


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("A barn.", "A barn, Port Elm, Me."),
        ("A barn, Me.", "A barn, Port Elm, Me."),
        ("A barn near Port Elm", "A barn near Port Elm, Me."),
        ("A barn, Me., at dusk", "A barn, at dusk, Port Elm, Me."),
        ("A barn, Port Elm, Port Elm, Me.", "A barn, Port Elm, Me."),
        ("A barn by an elm and me", "A barn by an elm and me, Port Elm, Me."),
        ("A barn, Port Elm, Me., Port Elm, Me.", "A barn, Port Elm, Me."),
        ("A barn near Port Elm in Me.", "A barn near Port Elm in Me."),
        ("[A barn]", "[A barn], Port Elm, Me."),
        ("A barn. It is red.", "A barn, Port Elm, Me. It is red."),
    ],
)
def test_a_value_is_stated_once_with_one_full_stop_and_in_the_usual_sentence(text, wanted):
    slots = fit_slots([({"place": "Ohio"}, ["A mill, Ohio", "A mill, Ohio. It is old"])])
    assert slots["place"].filled(text, "Port Elm, Me.") == wanted


def test_a_part_of_an_opening_value_gives_way_to_the_whole():
    assert Slot(after=" ").filled("Vexa Men Blue Shirt", "House of Vexa") == "House of Vexa Men Blue Shirt"
