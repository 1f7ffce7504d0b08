"""Telling a field's kind, and making a row's drafts agree."""

import json
from contextlib import nullcontext

import pytest
from pictures import write_pictures

from fewcap import Draft, FewcapError
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import Columns
from fewcap.model.fields.agreement import Agreement
from fewcap.model.fields.field import Field, kind_of
from fewcap.model.fields.schema import Schema
from fewcap.runs.fields.reading import read_one_kind
from fewcap.selection.checks.rules import Rules


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["Red", "Navy Blue", "red", "Green", "Black"], "choice"),
        (["Home > Living room > Table lamps", "Home > Kitchen > Pots and pans"] * 3, "choice"),
        (["红色", "蓝色", "红色", "黑色"], "choice"),
        (["dog, park, ball", "cat", "dog, sea", "boat, sea, old town"], "tags"),
        (["#dog #park", "#cat #sofa", "#sea"], "tags"),
        (["狗、公园", "猫、沙发", "海、船"], "tags"),
        (["Nike Men Black Shorts", "Puma Women Red Top", "Fila Men Blue Cap"], "text"),
        (["Oak table", "Pine shelf", "Brass lamp", "Wool rug"], "text"),
        (["Shasta dam under construction, California", "A farm near the river, Vermont", "Mill, Ohio"], "text"),
        (["A field.", "A river."] * 5, "text"),
        (["一只狗在草地上奔跑", "两个孩子在海边玩耍", "一个男人骑着自行车"], "text"),
    ],
)
def test_the_kind_is_told_from_the_values(cells, kind):
    assert kind_of("column", [[cell] for cell in cells]) == kind


def test_tags_keep_the_users_separator_order_spelling_and_limit():
    cells = [["Wool|red|Winter"], ["Wool|blue|Winter"], ["cotton|red|Summer"], ["wool|Winter"]]
    field = Field.fit("tags", "tags", cells, Rules(max_characters=16))
    assert field.count == 3 and field.written(["winter", "RED", "wool"]) == "Wool|red|Winter"
    assert field.written(["Summer", "blue", "cotton", "red"]) == "red|blue|Summer"
    assert (
        Field.fit("tags", "tags", [["dog", "park"], ["cat", "sofa"]], Rules()).written(["sofa", "dog"]) == "dog, sofa"
    )


def agreement(rows, kinds, **rules):
    fields = (Field.fit(name, kind, [[row[name]] for row in rows], Rules(**rules)) for name, kind in kinds.items())
    return Agreement(Schema(tuple(fields), (), {str(n): row for n, row in enumerate(rows)}))


def test_a_text_and_a_choice_follow_whichever_a_person_wrote():
    rows = [{"title": f"A {colour.lower()} hat", "colour": colour} for colour in ("Red", "Blue", "Navy Blue", "Orange")]
    settle = agreement(rows, {"title": "text", "colour": "choice"}, max_characters=14).settle
    title, colour = Draft("A red cap", 0.5), Draft("Red", 0.5)
    assert settle({"title": title}, {"colour": "Orange"})["title"].caption == "An orange cap"
    assert settle({"title": Draft("A blue red cap", 0.5)}, {"colour": "Red"})["title"].caption == "A red cap"
    assert settle({"title": Draft("A Red cap", 0.5)}, {"colour": "Red"})["title"].caption == "A red cap"
    assert settle({"colour": colour}, {"title": "The NAVY BLUE cap"})["colour"].caption == "Navy Blue"
    assert settle({"title": title, "colour": colour}, {}) == {"title": title, "colour": colour}
    too_long = settle({"title": title}, {"colour": "Navy Blue"})["title"]
    assert (too_long.caption, too_long.flag_notes()) == ("A red cap", ["disagrees with colour"])
    assert settle({"title": title}, {"colour": "Blue"}, lambda _, text: "blue" in text)["title"].flags == ["disagrees"]


def test_of_its_alternatives_a_text_takes_the_one_that_says_what_the_other_language_does():
    things = {"dog": "Hund", "horse": "Pferd", "boat": "Boot", "child": "Kind"}
    places = {"beach": "Strand", "river": "Fluss", "wood": "Wald"}
    rows = [{"en": f"A {a} at the {b}", "de": f"Ein {x} am {y}"} for a, x in things.items() for b, y in places.items()]
    settle = agreement(rows, {"en": "text", "de": "text"}).settle
    german = Draft("Ein Hund am Strand", 0.5, ("Ein Pferd am Strand", "Ein Pferd am Fluss"))
    settled = settle({"de": german}, {"en": "One brown horse by a river"})
    assert settled["de"].caption == "Ein Pferd am Fluss" and settle(settled, {"en": "A horse at the river"}) == settled


@pytest.mark.parametrize(("other", "is_refused"), [("bench", False), ("bench-de", True), ("bench-zh", True)])
def test_caption_columns_in_two_languages_are_refused(shared, tmp_path, other, is_refused):
    first, second = (json.loads((shared / f"flickr8k/{name}.json").read_bytes())["images"] for name in ("bench", other))
    rows = [
        {"image": f"{n}.png", "a": first[n]["sentences"][0]["raw"], "b": second[n]["sentences"][1]["raw"]}
        for n in range(30)
    ]
    (table := tmp_path / "table.json").write_text(json.dumps(rows))
    images = write_pictures(tmp_path / "images", *(row["image"] for row in rows))
    with pytest.raises(FewcapError, match=r"differ in language.*--field a --field b") if is_refused else nullcontext():
        assert len(read_one_kind(Source.of(images, table, Columns(captions=("a", "b")), None)).items[0].captions) == 2
