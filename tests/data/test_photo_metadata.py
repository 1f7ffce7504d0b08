"""The writers of XMP sidecars and of images' own metadata, read back by exiftool."""

import json
import os
import struct
import zlib

import numpy as np
import pytest
import tifffile
from data.test_folders import exiftool, needs_exiftool
from pictures import picture, write_pictures
from PIL import Image

from fewcap.data.authorship.authors import AttributedCaption, Author
from fewcap.data.formats.photos.embedded import best_of, open_metadata
from fewcap.data.formats.photos.fields import ANY_DESCRIPTION, DC
from fewcap.data.formats.photos.xmp import RDF, read_xmp, with_description
from fewcap.data.outputs.embedding import embed_all
from fewcap.data.outputs.xmp_sidecars import write_xmp_sidecars
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import rewrite

pytestmark = needs_exiftool

KINDS = [f"{suffix}.{suffix}" for suffix in ("jpg", "png", "webp", "tif", "jp2")]
OLD, NEW = "An early draft, café 犬.", "A later draft, thé."


def export(folder, text, names=None, sidecars=False, may_replace=True):
    images = {path.name: path for path in folder.iterdir() if path.suffix not in (".xmp", ".c2pa")}
    captions = {name: AttributedCaption([text], Author.MODEL, 0.5) for name in names or images if text}
    arguments = images, captions, lambda *_: may_replace
    return (write_xmp_sidecars(folder, *arguments) if sidecars else embed_all(*arguments)).authors


def edit(*arguments):
    exiftool("-q", "-m", "-overwrite_original", *arguments)


def tags(*arguments):
    return {found.pop("SourceFile").rpartition("/")[2]: found for found in json.loads(exiftool("-j", *arguments))}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def read(path):
    if path.suffix == ".xmp":
        return best_of(read_xmp(path.read_bytes()))
    return best_of(open_metadata(path, None).read(ANY_DESCRIPTION))


@pytest.mark.parametrize("sidecars", [False, True])
def test_translations_stay_and_copies_follow_when_a_draft_is_replaced_removed_and_written_again(tmp_path, sidecars):
    assert export(write_pictures(tmp_path, *KINDS), OLD, sidecars=sidecars) == dict.fromkeys(KINDS, Author.MODEL)
    files = list(tmp_path.glob("*.xmp" if sidecars else "*"))
    copies = ["XMP-dc:Description-en", "XMP-tiff:ImageDescription", "XMP-exif:UserComment"]
    if not sidecars:
        copies += ["EXIF:ImageDescription", "EXIF:UserComment", "XPTitle", "IPTC:Caption-Abstract", "PNG:Description"]
    edit("-XMP-dc:Description-de=Ein Hund.", *(f"-{tag}={OLD}" for tag in copies), *files)
    assert {read(path) for path in files} == {(OLD, Author.MODEL)}
    for text, gone in [(NEW, "early"), (None, "draft"), (OLD, "later")]:
        assert export(tmp_path, text, sidecars=sidecars) == dict.fromkeys(KINDS if text else [], Author.MODEL)
        assert {read(path) for path in files} == {text and (text, Author.MODEL)}
        assert not any(gone.encode() in path.read_bytes() for path in files)
        for found in tags("-use", "MWG", "-G", *files).values():
            assert (found.get("Composite:Description"), found["XMP:Description-de"]) == (text, "Ein Hund.")
            assert found.get("XMP:Description-en") == (NEW if text == NEW else None)
            assert gone not in str([value for tag, value in found.items() if not tag.startswith("File:")])


@pytest.mark.parametrize("sidecars", [False, True])
def test_only_what_may_be_replaced_changes_and_nothing_of_fewcaps_is_left(tmp_path, caplog, sidecars):
    (write_pictures(tmp_path, *KINDS, "bare.jpg") / "broken.jpg").write_text("no image")
    original = contents(tmp_path)
    authors = export(tmp_path, OLD, KINDS, sidecars)
    written = contents(tmp_path)
    for text, may_replace in [(OLD, True), (NEW, False), (None, False)]:
        assert export(tmp_path, text, KINDS, sidecars, may_replace) == authors and contents(tmp_path) == written
    assert export(tmp_path, None, sidecars=sidecars) == {} and contents(tmp_path).keys() == original.keys()
    assert not any(b"fewcap" in data or b"draft" in data for data in contents(tmp_path).values())
    assert contents(tmp_path)["bare.jpg"] == original["bare.jpg"] and "broken" not in caplog.text


def test_a_persons_text_stays_wherever_it_is_and_a_draft_beside_it_goes(tmp_path):
    export(write_pictures(tmp_path, "xmp.jpg", "exif.jpg", "iptc.tif"), OLD)
    write_pictures(tmp_path, "exif.jp2", "iptc.png", "german.jpg")
    edit("-XMP-dc:Description=Theirs.", f"-EXIF:ImageDescription={OLD}", tmp_path / "xmp.jpg")
    edit("-EXIF:ImageDescription=Theirs.", *tmp_path.glob("exif.*"))
    edit("-IPTC:Caption-Abstract=Theirs.", *tmp_path.glob("iptc.*"))
    edit("-XMP-dc:Description-de=Theirs.", tmp_path / "german.jpg")
    assert export(tmp_path, NEW) == dict.fromkeys(contents(tmp_path), Author.WRITTEN)
    for found in tags("-XMP:all", "-EXIF:all", "-IPTC:all", tmp_path).values():
        assert "Theirs." in found.values() and "draft" not in str(found)


def test_a_draft_that_a_catalogue_copied_from_a_sidecar_into_the_image_is_named(tmp_path, caplog):
    export(write_pictures(tmp_path, "a.jpg"), OLD, sidecars=True)
    edit(f"-EXIF:ImageDescription={OLD}", tmp_path / "a.jpg")
    assert export(tmp_path, NEW, sidecars=True) == {"a.jpg": Author.MODEL} and "still in 1 file: a.jpg" in caplog.text


def test_a_draft_goes_from_a_sidecar_that_has_come_to_describe_two_images(tmp_path):
    export(write_pictures(tmp_path, "a.jpg"), OLD, sidecars=True)
    export(write_pictures(tmp_path, "a.png"), NEW, sidecars=True)
    assert {path.name: read(path)[0] for path in tmp_path.glob("*.xmp")} == {"a.jpg.xmp": NEW, "a.png.xmp": NEW}


def test_readers_who_follow_the_mwg_see_the_caption_and_all_other_metadata_stays(tmp_path):
    (exif := Image.Exif()).update({270: "OLYMPUS DIGITAL CAMERA         ", 271: "ACME"})
    exif.get_ifd(0x8769)[0x927C] = note = b"A maker note, with offsets that nobody knows."
    names = ["plain.jpg", "plain.png", "plain.webp", "current.jpg", "current.tif", "stale.jpg", "stale.tif"]
    for name in names:
        picture(0).save(tmp_path / name, exif=exif.tobytes())
    current, stale = list(tmp_path.glob("current.*")), list(tmp_path.glob("stale.*"))
    edit("-IPTC:City=Tromsø", "-IPTC:Caption-Abstract=SONY DSC", "-IPTCDigest=new", *current, *stale)
    edit("-IPTC:Keywords=later", "-IPTC:Caption-Abstract=", *stale)
    wanted = "-use", "MWG", "-Description", "-MWG:Keywords", "-City", "-Make", tmp_path
    before, old = tags(*wanted), contents(tmp_path)
    export(tmp_path, NEW)
    assert tags(*wanted) == {name: found | {"Description": NEW} for name, found in before.items()}
    for name, found in tags("-IPTCDigest", "-CurrentIPTCDigest", tmp_path / "current.jpg", *stale).items():
        assert (found["IPTCDigest"] == found["CurrentIPTCDigest"]) == (name == "current.jpg")
    for name, data in contents(tmp_path).items():
        assert note in data
        if name.endswith("jpg"):
            assert data.index(note) - data.index(b"Exif") == old[name].index(note) - old[name].index(b"Exif")


def test_a_scientific_images_scale_stays_in_its_description(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(picture(0)), imagej=True, metadata={"unit": "um"})
    assert export(tmp_path, NEW) == {"a.tif": Author.MODEL}
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata["unit"] == "um"


@pytest.mark.parametrize("linked", [False, True])
def test_an_image_keeps_its_time_and_attributes_and_another_file_only_its_attributes(tmp_path, linked):
    path = write_pictures(tmp_path / "images", "a.jpg") / "a.jpg"
    if linked:
        os.link(path, tmp_path / "link.jpg")
    os.setxattr(path, "user.xdg.tags", b"holiday")
    path.chmod(0o640)
    os.utime(path, ns=(10**18, 10**18 + 1000))
    before = path.stat()
    export(path.parent, NEW)
    assert read(tmp_path / "link.jpg" if linked else path)[0] == NEW and path.stat().st_mtime_ns == before.st_mtime_ns
    rewrite(path, b"other")
    assert path.stat().st_mtime_ns > before.st_mtime_ns and path.stat().st_mode == before.st_mode
    assert os.getxattr(path, "user.xdg.tags") == b"holiday" and list(path.parent.iterdir()) == [path]


def box(kind, content):
    return struct.pack(">I", len(content) + 8) + kind + content


def signed(name, data):
    """With an empty manifest store, where C2PA puts one."""
    store = box(b"jumb", box(b"jumd", b"c2pa" + bytes.fromhex("00110010800000aa00389b71") + b"\3c2pa\0"))
    if name.endswith("jpg"):
        return data[:2] + b"\xff\xeb" + struct.pack(">H2sHI", len(store) + 10, b"JP", 1, 1) + store + data[2:]
    if name.endswith("png"):
        chunk = struct.pack(">I", len(store)) + b"caBX" + store + struct.pack(">I", zlib.crc32(b"caBX" + store))
        return data[:33] + chunk + data[33:]
    if name.endswith("webp"):
        body = data[8:] + b"C2PA" + struct.pack("<I", len(store)) + store
        return b"RIFF" + struct.pack("<I", len(body)) + body
    return data + store


def test_files_with_content_credentials_are_left_alone_and_named(tmp_path, caplog):
    export(write_pictures(tmp_path, *KINDS, "remote.jpg", "beside.jpg", "heirloom.jpg"), OLD)
    for name in KINDS:
        (tmp_path / name).write_bytes(signed(name, (tmp_path / name).read_bytes()))
    tifffile.imwrite(tmp_path / "tif.tif", np.asarray(picture(0)), extratags=[(52545, 7, 4, b"jumb", True)])
    (tmp_path / "beside.c2pa").touch()
    for name, value in {"remote.jpg": "https://example.org/manifests/1", "heirloom.jpg": "A gift."}.items():
        added = f'xmlns:dcterms="http://purl.org/dc/terms/" dcterms:provenance="{value}" rdf:about'
        packet = with_description(None, OLD, Author.MODEL, None).replace(b"rdf:about", added.encode())
        picture(0).save(tmp_path / name, xmp=packet)
    before = contents(tmp_path)
    assert export(tmp_path, NEW).keys() == before.keys() - {"tif.tif", "beside.c2pa"}
    assert [name for name, data in contents(tmp_path).items() if data != before[name]] == ["heirloom.jpg"]
    unchanged, drafts = caplog.messages
    assert "7 images" in unchanged and "C2PA" in unchanged and "still in 6 files" in drafts and "webp.webp" in drafts
    with pytest.raises(FewcapError, match="no image could be written to"):
        export(tmp_path, NEW, ["tif.tif"], may_replace=False)


def test_a_sidecar_of_the_first_release_is_read_and_removed(tmp_path):
    (path := write_pictures(tmp_path, "a.jpg") / "a.xmp").write_text(
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"><rdf:Description rdf:about="" xmlns:dc="{DC}"'
        ' xmlns:fewcap="urn:fewcap:xmp/"><dc:description><rdf:Alt><rdf:li xml:lang="x-default">A dog.</rdf:li>'
        "</rdf:Alt></dc:description><fewcap:caption>A dog.</fewcap:caption><fewcap:source>accepted</fewcap:source>"
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    )
    assert read(path) == ("A dog.", Author.ACCEPTED)
    assert export(tmp_path, None, sidecars=True) == {} and not path.exists()
