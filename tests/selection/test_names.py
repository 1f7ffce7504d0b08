"""Finding names, writing without them, and what a draft may state."""

import json
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import quick_train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import mahalanobis

import fewcap
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.languages.names.finding import NameFinder
from fewcap.languages.names.words import keys_of
from fewcap.languages.table import GENERIC, LANGUAGES
from fewcap.selection.checks.checker import Checker, digest
from fewcap.selection.checks.familiarity import RIDGE, Familiarity
from fewcap.selection.checks.names import Known, Names
from fewcap.selection.config import DecodingConfig
from fewcap.selection.drafter import Drafter
from fewcap.selection.proposals import NamedSource
from fewcap.selection.reranking import Reranking
from fewcap.sources.protocol import Candidate, Scored, Scorer, TextReader
from fewcap.vision.cache import Original

ENGLISH = LANGUAGES["english"]
ARCHIVE = [
    "Boats at a pier, Port Elm, Maine",
    "A farm near Oxley, Ohio",
    "Men mending nets, Oxley, Ohio",
    "A street in winter",
]
SHOP = [
    f"{maker} {who} Blue {thing}"
    for maker in ("Zorba", "Qwik", "Vexa")
    for who in ("Men", "Women")
    for thing in ("Kurta", "Shirt")
]
TITLES = ["Two Boats On The Water", "A Red Barn In Oxley", "Old Church With Tower", "Children Playing Near Wexford"]
GERMAN = ["Ein Boot auf dem See bei Lindau", "Die Kirche mit dem Turm, Passau", "Kinder und ein Hund in Ulm"]
EVERYDAY_GERMAN = [
    "Ein Hund auf der Wiese.",
    "Ein Mann mit einem Hut.",
    "Die Frau und das Kind.",
    "Der Hund im Schnee.",
]


def draft_of(language, described, *texts, record=None, forbidden=(), writing=""):
    """What comes of these candidates, for an image whose neighbours support no name."""
    names = Names.fit(language, [[text] for text in described], torch.zeros(len(described), len(described)))
    reranking = Reranking(DecodingConfig(), None)
    checker = Checker(
        language=language,
        reranking=reranking,
        policy="supported",
        names=names,
        forbidden=forbidden,
        written={digest(text): f"{n}.jpg" for n, text in enumerate(described)},
    )

    class Fixed(Scorer, TextReader):
        propose = None

        def propose_and_score(self, images, count, others):
            return [Scored([Candidate(text, rank / 10) for rank, text in enumerate(texts)], [])]

        def transcribe(self, images):
            return [writing] * len(images)

    class Batch(list):
        rows, source = (0,), SimpleNamespace(batch=list)
        originals = (Original(None, record or {}),)
        reading = SimpleNamespace(similarity=torch.zeros(1, len(described)))

    drafter = Drafter([NamedSource("fixed", Fixed(), len(texts))], reranking.selector(), checker)
    return drafter.draft(Batch([0]), None)[0]


def drafted(*arguments, **options):
    return draft_of(*arguments, **options).caption


@pytest.mark.parametrize(
    ("language", "described", "text", "wanted"),
    [
        (ENGLISH, ARCHIVE, "Boats at a pier, Port Elm, Maine", "Boats at a pier"),
        (ENGLISH, ARCHIVE, "A farm in the vicinity of St. Ives, N[ew] Mex[ico]", "A farm"),
        (ENGLISH, ARCHIVE, "Mrs. Ada Finch, a welder, at work, Oxley, Ill.", "A welder, at work"),
        (ENGLISH, ARCHIVE, "Tom Reed drawing water from his well", "Someone drawing water from his well"),
        (
            ENGLISH,
            ARCHIVE,
            "Fitting an X-12 engine at the Acme Motor Company plant, 1942",
            "Fitting an engine at the plant",
        ),
        (ENGLISH, ARCHIVE, "A barn, Oxly [i.e. Oxley], Ohio. Mr. Reed built it. It is red", "A barn. It is red"),
        (ENGLISH, ARCHIVE, "A red square on a wall, item SK1481", "A red square on a wall"),
        (
            ENGLISH,
            ARCHIVE,
            "Two men with 25 sheep. A dog chases a Frisbee",
            "Two men with 25 sheep. A dog chases a Frisbee",
        ),
        (
            ENGLISH,
            ARCHIVE,
            "A German Shepherd runs by a boy in a T-shirt",
            "A German Shepherd runs by a boy in a T-shirt",
        ),
        (ENGLISH, SHOP, "Red Kite Women Blue Kurta", "Women Blue Kurta"),
        (ENGLISH, SHOP, "House of Vexa Men Zephyra Black Shirt AB-1207", "Men Black Shirt"),
        (ENGLISH, TITLES, "A White Horse Near Wexford", "A White Horse"),
        (GENERIC, GERMAN, "Ein Hund auf dem Markt in Passau", "Ein Hund auf dem Markt"),
        (GENERIC, GERMAN, "Kinder vor einer alten Mühle, Bad Tölz", "Kinder vor einer alten Mühle"),
        (GENERIC, EVERYDAY_GERMAN, "Ein Mann in Jeans und Mütze.", "Ein Mann in Jeans und Mütze."),
        (GENERIC, ["Un bateau à Brest", "Une ferme près de Lyon"], "Un vieux moulin à Nantes", "Un vieux moulin"),
        (GENERIC, ["一只狗在跑。", "两个孩子。"], "穿着T恤的男孩。", "穿着T恤的男孩。"),
    ],
)
def test_a_caption_is_written_without_its_unsupported_names(language, described, text, wanted):
    assert drafted(language, described, text) == wanted


@pytest.mark.parametrize(
    ("writing", "wanted"),
    [
        ('The text says "PORT ELM".', "Boats at a pier, Port Elm"),
        ("Port Oak, Maine", "Boats at a pier, Maine"),
        ("The image shows a port elm.", "Boats at a pier"),
    ],
)
def test_a_name_that_is_read_in_the_picture_stays(writing, wanted):
    assert drafted(ENGLISH, ARCHIVE, "Boats at a pier, Port Elm, Maine", writing=writing) == wanted


def test_a_record_supports_its_own_value_and_no_other_name():
    assert drafted(ENGLISH, ARCHIVE, "A mill at Port Elm, Maine", record={"place": "Maine"}) == "A mill, Maine"
    assert drafted(ENGLISH, ARCHIVE, "A mill, Oxley, N.Y.", record={"place": "N.Y."}) == "A mill, N.Y."
    assert drafted(ENGLISH, SHOP, "Qwik Zoomer Men Blue Shirt", record={"brand": "qwik"}) == "Qwik Men Blue Shirt"
    assert drafted(ENGLISH, ARCHIVE, "A portrait of Mrs. Oxley", record={"sitter": "Oxley"}) == "A portrait of Oxley"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Rip tracks at Oxley's freight yard", "Rip tracks at the freight yard"),
        ("A fire tower manned by Ann Oxley, at dusk", "A fire tower, at dusk"),
        ("Old houses that have been condemned by Ann Oxley", "Old houses that have been condemned"),
        ("A bomber plant in [Oxley], at dusk", "A bomber plant, at dusk"),
        ("Sheep at the foot of Mount Oxley", "Sheep"),
        ("Going to market on Easter Monday afternoon", "Going to market"),
        ("A corner store, Route 19, Oxley vicinity, Ohio", "A corner store"),
        ("A brown dog named Rufus Oxley runs", "A brown dog runs"),
        ("Fifth of May picnic by a pond", "Picnic by a pond"),
        ("Men of Acme Motor Company eat their lunch", "Men eat their lunch"),
        ("Women at the Acme Company making boots", "Women making boots"),
        ("Lanes near Port Elm, New Oxley are not paved", "Lanes are not paved"),
        ("Hay for the U.S. Army, stacked high", "Hay, stacked high"),
        ("Acme R.R. coal train at dusk, Oxley, Ohio. Acme R.R. trip", "Coal train at dusk"),
        ("Old mines, Zelby, Ohio. Zelby was a ghost town", "Old mines"),
        ("A clerk in the Oxley Dept. of Acme Motors, at work", "A clerk, at work"),
        ("Work on a wing of Big Bertha, Acme Corp. plant, Ohio", "Work on a wing"),
        ("Acme Motor Co., 60 foot tower", "60 foot tower"),
    ],
)
def test_what_leads_to_a_name_goes_with_it(text, wanted):
    assert drafted(ENGLISH, ARCHIVE, text) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Wagons at Oxley yard", "Wagons at the yard"),
        ("A field of Port Oxley tobacco", "A field of tobacco"),
        ("Selling pies at the Port Elm, Maine Fair supper", "Selling pies at the supper"),
        ("A woman painting a view of the Oxley Valley", "A woman painting a view of the valley"),
        ("A girl with Oxley Station in the background", "A girl with the station in the background"),
        ("Oxley Bridge at dusk", "The bridge at dusk"),
        ("Tom Reed, farmer, in front of his barn", "Farmer in front of his barn"),
        ("Ada Finch, 21, sorts nails", "Someone, 21, sorts nails"),
        ("Ada Finch waters her garden", "Someone waters her garden"),
        ("A tower manned by Ann Oxley, a fire lookout", "A tower manned by a fire lookout"),
        ("A farm owned by Tom Reed, who grows corn", "A farm owned by someone, who grows corn"),
        ("A child hugs Rufus Oxley on a sofa", "A child hugs something on a sofa"),
    ],
)
def test_what_a_sentence_needs_of_a_name_is_put_in_its_place(text, wanted):
    assert drafted(ENGLISH, ARCHIVE, text) == wanted


def test_a_caption_that_needs_a_stand_in_gives_way_to_one_written_without_the_name():
    assert drafted(ENGLISH, ARCHIVE, "A child hugs Rufus Oxley", "A child with a toy") == "A child with a toy"


def test_plain_words_with_capitals_stay_and_are_flagged():
    draft = draft_of(ENGLISH, ["A big brown dog.", "A man by a wall."], "Brown Dog jumps over a log.")
    assert (draft.caption, draft.unsure_words) == ("Brown Dog jumps over a log.", ("Brown Dog",))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Hay is dried on the Elias Spears' farm", "Hay is dried on the farm"),
        ("School is held in the Elm Bureau building", "School is held in the building"),
        ("Learning to use a sextant is Ada Quill, Dover, Ohio", "A quiet street"),
        ("Elm Valley R.R., Dover, Ohio", "A quiet street"),
    ],
)
def test_an_edit_leaves_no_loose_end_and_more_than_the_record(text, wanted):
    assert drafted(ENGLISH, ARCHIVE, text, "A quiet street", record={"place": "Dover, Ohio"}) == wanted


def test_an_edit_that_has_a_known_field_twice_gives_way():
    drafts = "A saw mill, Maine, Ohio, Maine", "A lumber mill, Maine"
    assert drafted(ENGLISH, ARCHIVE, *drafts, record={"place": "Maine"}) == drafts[1]


def test_a_caption_of_names_alone_gives_way_and_so_does_one_with_a_forbidden_word():
    assert drafted(ENGLISH, ARCHIVE, "Oxley, Ohio", "Vicinity of Oxley", "A dairy farm, Ohio") == "A dairy farm"
    assert (
        drafted(ENGLISH, ARCHIVE, "An old man on a bench", "A person on a bench", forbidden=["OLD MAN"])
        == "A person on a bench"
    )
    assert drafted(ENGLISH, ARCHIVE, "An old bench", "An old seat", forbidden=["old"]) == "A bench"


PARTS = 'a the of in and old farm Oxley Ohio Mrs. St. X-12 1942 , . [ ] ( ) ? & i.e. 河 " \n'.split(" ")


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=12), st.sampled_from([ARCHIVE, SHOP, GERMAN]))
def test_an_edit_ends_adds_no_word_and_leaves_no_code_or_forbidden_word(parts, described):
    text = " ".join(parts).replace(" ,", ",")
    said = set(keys_of(drafted(ENGLISH, described, text, forbidden=["old"])))
    assert said <= {*keys_of(text), "someone", "something", "a", "an", "the"} and said.isdisjoint(
        {"x-12", "1942", "old"}
    )


def test_the_habit_of_capitals_is_learned():
    habits = [
        NameFinder.fit(*pair).habit
        for pair in [(ENGLISH, ARCHIVE), (ENGLISH, SHOP), (ENGLISH, TITLES), (GENERIC, GERMAN)]
    ]
    assert habits == ["sentences", "makers", "titles", "nouns"]


@pytest.mark.parametrize("telling", [True, False])
def test_neighbours_support_a_name_only_where_cross_validation_shows_that_they_tell_it(telling):
    series = np.arange(60) // 3
    places = series if telling else np.array(random.Random(0).sample(list(series), 60))
    captions = [[f"A farm, Town{'abcdefghijklmnopqrst'[place]}, item SK{1000 + n}"] for n, place in enumerate(places)]
    similarity = (series[:, None] == series) * (1 - np.eye(60)) / 2
    names, near = Names.fit(ENGLISH, captions, torch.tensor(similarity)), np.eye(60)[0]
    verdict = names.judge(captions[0][0], Known(near, {}), None)
    assert (verdict.supported, verdict.unsupported[-1]) == ([range(2, 3)] * telling, range(4, 5))
    assert not names.judge(captions[0][0], Known(near / 10, {}), None).supported


@pytest.mark.parametrize("telling", [True, False])
def test_a_name_that_the_images_of_one_place_share_is_supported_there_and_nowhere_else(telling):
    towns = np.arange(60) // 10
    firms = towns if telling else np.array(random.Random(0).sample(list(towns), 60))
    records = [{"place": f"Town{'abcdef'[town]}"} for town in towns]
    captions = [[f"A lathe at Firm{'abcdef'[firm]}, {r['place']}"] for firm, r in zip(firms, records, strict=True)]
    fitted = Names.fit(ENGLISH, captions, torch.zeros(60, 60), records=records)
    names = Names.restore(json.loads(json.dumps(fitted.export())), ENGLISH)

    def is_supported(record, weights=np.zeros(60)):  # noqa: B008
        return range(3, 4) in names.judge(captions[0][0], Known(weights, record), None).supported

    assert is_supported(records[0]) == telling
    assert not any(map(is_supported, [records[-1], {"place": "Elsewhere"}, {}])) and not is_supported(records[0], None)


def test_a_teachers_drafts_support_no_name_however_well_they_agree():
    series = np.arange(60) // 3
    captions = [[f"A farm, Town{'abcdefghijklmnopqrst'[place]}"] for place in series]
    similarity = torch.tensor((series[:, None] == series) * (1 - np.eye(60)) / 2)
    names = Names.fit(ENGLISH, captions, similarity, drafted=range(30, 60))
    written, drafted = (names.judge(captions[n][0], Known(np.eye(60)[n], {}), None) for n in (0, 59))
    assert (written, drafted) == (([range(2, 3)], [], []), ([], [range(2, 3)], []))


@pytest.fixture(scope="module")
def coded(scenes, tmp_path_factory):
    """A run whose described images each have a code of their own."""
    out, names = tmp_path_factory.mktemp("coded"), list(scenes.truth)[:40]
    lines = [
        json.dumps({"image": name, "caption": f"A shape on a pale wall, item SK{1000 + 37 * n}."})
        for n, name in enumerate(names)
    ]
    (out / "captions.jsonl").write_text("\n".join(lines))
    quick_train(
        scenes.images,
        out / "captions.jsonl",
        out / "run",
        method="supervised",
        config={"refit": False, "min_word_count": 1},
    )
    return out / "run"


def test_one_items_code_is_given_to_no_other_unless_names_are_guessed(coded, scenes):
    drafts = read_drafts(coded / "captions.jsonl")
    assert {draft.caption for draft in drafts.values()} == {"A shape on a pale wall."}
    paths, guessing = [scenes.images / name for name in drafts], fewcap.load(coded, names="guess")
    for path, draft in zip(paths[:3], guessing.draft(paths[:3]), strict=True):
        code = draft.caption.split()[-1][:-1]
        assert code == f"SK{1000 + 37 * int(draft.copied_from[:3])}" and {"copied", "unsure"} <= set(draft.flags)
        explanation = guessing.explain(path)
        assert code in draft.unsure_words and list(draft.unsure_words) == explanation.unsupported
        assert code in [piece.strip() for piece, marked in explanation._comparison.pieces if marked]
    assert "wall" not in fewcap.load(coded, forbid=["pale wall"]).caption(paths[:1])[0]


def test_only_a_name_makes_a_draft_unsure_though_explain_doubts_objects_too(run, coded, scenes, tmp_path, cli):
    own, model = read_drafts(run / "captions.jsonl"), fewcap.load(run)
    assert not any("unsure" in draft.flags for draft in own.values())
    assert any(model.explain(scenes.images / name, draft.caption).unsupported for name, draft in own.items())
    cli("caption", coded, scenes.images / next(iter(own)), "--names", "guess", "--out", tmp_path / "out.csv")
    assert "unsure: SK" in (tmp_path / "out.csv").read_text()


def test_blank_and_foreign_images_are_unfamiliar_in_every_output(run, scenes, tmp_path, cli):
    Image.new("RGB", (64, 64), "grey").save(tmp_path / "blank.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (14, 14, 3), np.uint8)).resize((224, 224)).save(
        tmp_path / "noise.png"
    )
    own = read_drafts(run / "captions.jsonl")
    assert sum(draft.unfamiliar for draft in own.values()) <= 0.1 * len(own)
    shutil.copy(scenes.images / next(name for name, draft in own.items() if not draft.unfamiliar), tmp_path / "own.png")
    lines = [json.loads(line) for line in cli("caption", run, tmp_path).out.splitlines()]
    assert ["unfamiliar" in line["flags"] for line in lines] == [True, True, False]
    cli("caption", run, tmp_path, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().count("unfamiliar") == 2


def test_the_score_adds_the_backbones_similarity_to_an_unchanged_distance(run, scenes):
    model, paths = fewcap.load(run), [scenes.images / name for name in ("000.png", "001.png", "000.png")]
    texts = ["a red star", "a red star", "two blue circles"]
    found = model.judge(paths, texts)
    assert [one.distance for one in found] == model.match(paths, texts)
    assert len({round(one.score + one.distance, 5) for one in found}) == 3
    assert model.judge(paths[2:], texts[2:])[0] == pytest.approx(found[2], abs=1e-3) and model.judge([], []) == []


@pytest.mark.parametrize("count", [12, 200])
def test_a_member_of_the_collection_is_measured_as_if_it_were_new(count):
    pooled = torch.randn(count, 40, generator=torch.Generator().manual_seed(count)) * torch.linspace(0.1, 1, 40) + 1
    familiarity = Familiarity.fit(pooled[:, None])
    unit = torch.nn.functional.normalize(familiarity.members.double(), dim=1).numpy()
    ridge, expected = RIDGE * unit.var(0).mean() * np.eye(40), []
    for left_out in range(count):
        others = np.delete(unit, left_out, 0)
        precision = np.linalg.inv(np.cov(others.T, ddof=0) * (count - 1) / count + ridge)
        expected.append(mahalanobis(unit[left_out], others.mean(0), precision) ** 2)
    assert familiarity.distances(pooled).tolist() == pytest.approx(expected, rel=1e-3)


def test_confidence_and_the_copied_flag_are_of_the_caption_that_the_user_gets():
    described = [
        "A stone mill beside a river in Dayton, Ohio.",
        "A red barn near Provo, Utah.",
        "A road in Reno, Nevada.",
    ]
    copy = draft_of(ENGLISH, described, described[0])
    assert "Dayton" not in copy.caption and copy.copied_from == "0.jpg"
    assert draft_of(ENGLISH, described, described[2]).copied_from is None  # a short caption may fit many images
    second = draft_of(ENGLISH, described, "A red barn.", "A wooden barn.", forbidden=["red"])
    first = draft_of(ENGLISH, described, "A wooden barn.", "A red barn.", forbidden=["red"])
    assert second.caption == first.caption == "A wooden barn." and second.confidence < first.confidence


@pytest.mark.parametrize(
    ("text", "flagged"),
    [
        ("A 1500 ml bottle on a table.", ()),
        ("A 1000 piece puzzle.", ()),
        ("A 2000mAh battery.", ()),
        ("A man watches TV on a sofa.", None),
        ("A woman in a white T-Shirt.", None),
        ("A black USB cable.", ("USB",)),
        ("An MRI scan of a knee.", None),
        ("A sheet of A4 paper.", ("A4",)),
        ("A child in a Halloween costume.", None),
        ("A Ferris wheel by a blue circle.", None),
        ("A boy on a BMX.", None),
        ("A spotted Dalmatian.", None),
        ("<h3>The green box</h3>\n<p>Made for small hands.</p><li>Wipes&nbsp;clean</li>", ()),
    ],
)
def test_a_measure_a_kind_and_markup_stay_whole(text, flagged):
    draft = draft_of(ENGLISH, ARCHIVE, text)
    assert draft.caption == text and flagged in (None, draft.unsure_words)


def test_a_trigger_word_and_the_year_of_a_known_date_stay():
    described = ["A photo of TOK with a star.", "A photo of TOK with a ring.", "A photo of a square."]
    draft = draft_of(ENGLISH, described, text := "A photo of TOK with a circle.")
    assert (draft.caption, draft.unsure_words) == (text, ())
    dated = [drafted(ENGLISH, ARCHIVE, f"A red barn in {year}", record={"date": "1939-03-04"}) for year in (1939, 1940)]
    assert dated == ["A red barn in 1939", "A red barn"]


def test_brands_in_sentences_still_go_and_take_their_whole_phrase():
    brands = [f"A red {brand} shirt." for brand in "Zorba Qwik Vexa Plimo Tarka Dunlo Fenix Orvel".split()]
    assert drafted(ENGLISH, brands, "A blue Zorba shirt.") == "A blue shirt."
    assert drafted(ENGLISH, ARCHIVE, "A man holds a baby in front of Santa Claus") == "A man holds a baby"


def test_a_forbidden_word_is_found_inside_a_joined_one(run):
    assert drafted(ENGLISH, ARCHIVE, "A dark-red barn", forbidden=["red"]) == "A barn"
    assert fewcap.load(run, forbid="red, dark blue,1,000")._parts.checker.forbidden == ["red", "dark blue", "1,000"]
