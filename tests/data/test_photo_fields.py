"""Titles, headlines, keywords, alt text and comments, in any language. exiftool writes them and reads them back."""

import pytest
from data.test_folders import exiftool, needs_exiftool
from data.test_photo_metadata import KINDS, contents, edit, tags
from hypothesis import given
from hypothesis import strategies as st
from pictures import write_pictures

from fewcap import FewcapError
from fewcap.data.authorship.authors import IMAGE, AttributedCaption, Author
from fewcap.data.authorship.edits import edits_file
from fewcap.data.authorship.record import Record
from fewcap.data.collection.reading import list_collection, read_collection
from fewcap.data.formats.photos.fields import TITLE, export_field, join_keywords, photo_field, split_keywords
from fewcap.data.formats.photos.xmp import DEFAULT, RDF
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.outputs.embedding import embed_all
from fewcap.data.outputs.xmp_sidecars import write_xmp_sidecars

pytestmark = needs_exiftool

TAGS = {
    "title:de": "Title-de",
    "title": "Title",
    "headline": "Headline",
    "description": "Description",
    "description:pt-BR": "Description-pt-BR",
    "keywords": "Subject",
    "alt_text": "AltTextAccessibility",
    "UserComment": "UserComment",
}


def export(folder, column, text, sidecars=False):
    images = {path.name: path for path in folder.iterdir() if path.suffix[1:] in "jpg png webp tif jp2".split()}
    captions = {name: AttributedCaption([text], Author.MODEL, 0.5) for name in images if text}
    arguments = images, captions, lambda *_: True, export_field(Columns.of(captions=column))
    outcome = write_xmp_sidecars(folder, *arguments) if sidecars else embed_all(*arguments)
    assert not outcome.failures
    return set(outcome.authors.values())


def read(folder, column=None):
    entries = list_collection(folder, None, Columns.of(captions=column)).captions.entries
    return {(text, entry.author) for entry in entries for text in entry.captions}


def problems(folder, column=None):
    return [problem.reason for problem in read_collection(folder, None, Columns.of(captions=column)).problems]


def shown(*files):
    """What exiftool finds in each file's XMP, if all agree."""
    first, *others = tags("-XMP:all", "--XMPToolkit", "--XMP-fewcap:all", *files).values()
    assert all(found == first for found in others)
    return first


@pytest.mark.parametrize("sidecars", [False, True])
def test_each_field_is_written_replaced_and_removed_without_touching_another(tmp_path, sidecars):
    write_pictures(tmp_path, *KINDS)
    wanted = {tag: ["café", "red ball"] if column == "keywords" else "café, red ball" for column, tag in TAGS.items()}
    for column in TAGS:  # the same words in all, so that none may be taken for another's copy
        assert export(tmp_path, column, "café, red ball", sidecars) == {Author.MODEL}
    files, written = list(tmp_path.glob("*.xmp" if sidecars else "*")), contents(tmp_path)
    assert shown(*files) == wanted
    assert all(read(tmp_path, column) == {("café, red ball", Author.MODEL)} for column in [*TAGS, None])
    export(tmp_path, "title", "café, red ball", sidecars)
    assert contents(tmp_path) == written
    for column in ("title", "description"):
        export(tmp_path, column, "Later 犬.", sidecars)
    assert shown(*files) == wanted | {"Title": "Later 犬.", "Description": "Later 犬."}
    for column in ("description", "title", "headline", "keywords"):
        export(tmp_path, column, None, sidecars)
    assert shown(*files).keys() == {"Title-de", "Description-pt-BR", "AltTextAccessibility", "UserComment"}
    assert read(tmp_path) == read(tmp_path, "title") == set()
    for column in ("title:de", "description:pt-BR", "alt_text", "UserComment"):
        export(tmp_path, column, None, sidecars)
    assert not any(b"fewcap" in data or b"red ball" in data for data in contents(tmp_path).values())


@pytest.mark.parametrize(
    ("column", "tag", "suffixes"),
    [
        ("Title", "XMP-dc:Title", "png webp jp2"),
        ("title", "IPTC:ObjectName", "jpg tif"),
        ("title", "XPTitle", "jpg tif"),
        ("title", "PNG:Title", "png"),
        ("title:de", "XMP-dc:Title-de-DE", "jpg"),
        ("XMP-dc:Description-fr", "XMP-dc:Description-fr", "jpg"),
        ("headline", "IPTC:Headline", "jpg tif"),
        ("Alt text", "AltTextAccessibility", "jpg"),
        ("UserComment", "EXIF:UserComment", "jpg png tif"),
        ("UserComment", "XPComment", "jpg"),
        ("UserComment", "Comment", "jpg png"),
    ],
)
def test_a_persons_field_is_read_wherever_it_is_and_is_never_replaced(tmp_path, column, tag, suffixes):
    write_pictures(tmp_path, *(f"{suffix}.{suffix}" for suffix in suffixes.split()))
    edit("-charset", "iptc=utf8", f"-{tag}=Ein schöner Tag", tmp_path)
    found, before = read_collection(tmp_path, None, Columns.of(captions=column)), contents(tmp_path)
    assert all(item.captions == ["Ein schöner Tag"] for item in found.items) and not found.problems
    for sidecars in (False, True):
        assert export(tmp_path, column, "A draft.", sidecars) == {Author.WRITTEN} and contents(tmp_path) == before


def test_a_persons_other_fields_and_languages_stay_even_where_a_draft_had_their_words(tmp_path):
    theirs = {"Title-de": "Berlin", "AltTextAccessibility": "Berlin", "Headline": "Berlin", "Subject": "Berlin"}
    edit(*(f"-XMP:{tag}={text}" for tag, text in theirs.items()), write_pictures(tmp_path, "a.jpg"))
    for text in ("Berlin", "A city.", None):
        for column in ("title", "description"):
            export(tmp_path, column, text)
        assert shown(tmp_path) == theirs | ({"Title": text, "Description": text} if text else {})
        assert read(tmp_path, "title:de") == read(tmp_path, "headline") == {("Berlin", Author.WRITTEN)}


def test_a_language_is_added_to_a_title_that_has_no_list_of_languages(tmp_path):
    (write_pictures(tmp_path, "a.jpg") / "a.xmp").write_text(
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"><rdf:Description rdf:about=""'
        f' xmlns:dc="{TITLE.keys[0][0]}" dc:title="A dog"/></rdf:RDF></x:xmpmeta>'
    )
    export(tmp_path, "title:de", "Ein Hund", sidecars=True)
    assert shown(tmp_path / "a.xmp") == {"Title": "A dog", "Title-de": "Ein Hund"}
    assert DEFAULT in (tmp_path / "a.xmp").read_text()


def test_keywords_stay_a_draft_when_sorted_and_copied_and_are_a_persons_once_changed(tmp_path):
    export(write_pictures(tmp_path, "a.jpg", "b.tif"), "keywords", "toy; café; ball")
    edit(
        "-sep", ",", "-XMP:Subject=ball,café,toy", "-IPTC:Keywords=ball,café,toy", "-XPKeywords=toy;ball;café", tmp_path
    )
    assert read(tmp_path, "keywords") == {("toy; café; ball", Author.MODEL)}
    export(tmp_path, "keywords", "box, thé")
    for found in tags("-XMP:Subject", "-IPTC:Keywords", "-XPKeywords", tmp_path).values():
        assert found["Subject"] == found["Keywords"] == ["box", "thé"] and not found.get("XPKeywords")
    edit("-XMP:Subject+=Paris, France", tmp_path)
    assert read(tmp_path, "keywords") == {('box, thé, "Paris, France"', Author.WRITTEN)}


def test_a_title_that_a_catalogue_cut_short_in_iptc_follows_the_draft(tmp_path):
    export(write_pictures(tmp_path, "a.jpg"), "title", long := "A very long title, " * 5 + "indeed")
    edit(f"-IPTC:ObjectName={long[:64]}", "-IPTCDigest=new", tmp_path)
    assert read(tmp_path, "title") == {(long, Author.MODEL)}
    export(tmp_path, "title", "Short")
    assert tags("-ObjectName", tmp_path) == {"a.jpg": {"ObjectName": "Short"}}
    export(tmp_path, "title", None)
    assert tags("-ObjectName", "-Title", tmp_path) == {"a.jpg": {}}


@given(st.lists(st.text('ab ,;"|', min_size=1).map(lambda word: " ".join(word.split())).filter(bool), unique=True))
def test_any_keywords_come_back_from_their_text(words):
    assert split_keywords(join_keywords(words)) == words


def test_names_that_are_no_photos_field():
    assert not any(
        map(photo_field, ["colour", "comment", "title_old", "title-new", "keywords:de", "Short description"])
    )


def test_unread_fields_are_named_and_a_text_sidecar_is_no_title(tmp_path):
    write_pictures(tmp_path, "a.jpg", "b.jpg")
    edit("-XMP:Title=A dog", "-AltTextAccessibility=A brown dog.", "-XMP:Subject=dog", tmp_path / "a.jpg")
    edit("-XMP:Title-de=Ein Hund", "-Comment=Lavc58.134.100", "-Description=A handout.", tmp_path / "b.jpg")
    assert [reason.split()[-1] for reason in problems(tmp_path)] == ["title"]
    edit("-Description=A handout too.", tmp_path / "a.jpg")
    assert [reason.split()[-1] for reason in problems(tmp_path)] == ["alt_text", "title"]
    (tmp_path / "b.txt").write_text("A long caption.")
    assert read(tmp_path, "title") == {("A dog", Author.WRITTEN)}
    assert problems(tmp_path, "title") == [
        "title:de has text for 1 image, such as b.jpg; to read it, give --caption-column title:de"
    ]
    assert "no image or sidecar has text under 'headline'" in problems(tmp_path, "headline")


def test_a_photos_fields_are_context_even_beside_a_table_but_drafts_are_not(tmp_path):
    images = write_pictures(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    exiftool("-XMP:Subject=dog", "-XMP:Subject=park", images / "a.xmp")
    edit("-IPTC:Keywords=cat", "-IPTC:Keywords=sofa", images / "b.jpg")
    export(images, "keywords", "a, guess", sidecars=True)
    (table := tmp_path / "c.csv").write_text("image,caption,title\na.jpg,A dog.,Rex\n")
    for file, more in [(None, {}), (table, {"title": "Rex"})]:
        items = read_collection(images, file, Columns(context=("keywords", *more))).items
        assert [item.context for item in items] == [{"keywords": "dog, park", **more}, {"keywords": "cat, sofa"}, {}]
    with pytest.raises(FewcapError, match="neither it nor any photo has headline"):
        read_collection(images, table, Columns(context=("headline",)))


@pytest.mark.parametrize(("kind", "captions"), [(IMAGE, []), (TITLE.kind(IMAGE), ["In the title"])])
def test_a_correction_is_taken_only_from_the_field_that_the_export_wrote(tmp_path, kind, captions):
    images = write_pictures(tmp_path / "images", "a.jpg")
    (table := tmp_path / "c.csv").write_text("image,title\na.jpg,\n")
    record = Record(edits_file(images), images)
    record.add("drafts", {"a.jpg": ("A draft", 0.5)})
    record.add_sidecars({"a.jpg": (["A draft"], Author.MODEL)}, kind, is_beside=True)
    edit("-XMP:Title=In the title", "-XMP:Description=In the description", images / "a.jpg")
    assert read_collection(images, table, Columns(captions=("title",))).items[0].captions == captions


def test_a_title_that_was_exported_as_the_description_and_corrected_there_is_named(tmp_path):
    export(write_pictures(tmp_path, "a.jpg", "b.jpg"), None, "A draft", sidecars=True)
    (tmp_path / "metadata.csv").write_text("file_name,title\nb.jpg,A cat\n")
    assert problems(tmp_path, "title") == []
    edit("-XMP:Description=A dog", tmp_path / "a.xmp")
    assert "the description in a.xmp has been corrected" in problems(tmp_path, "title")[0]
