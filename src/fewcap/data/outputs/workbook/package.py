"""A workbook's zip file. Every part that is not changed is written back byte for byte."""

import io
import posixpath
from typing import Any, TypeAlias
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree

from fewcap.data.checks.limits import MAX_CAPTION_BYTES, check_limit
from fewcap.runtime.errors import CannotKeep

Element: TypeAlias = Any  # lxml's, which keeps the namespace prefixes that Excel relies on
_TYPES = "[Content_Types].xml"
_BOOK_TYPES = {
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}


class Package:
    def __init__(self, data: bytes) -> None:
        archive = ZipFile(io.BytesIO(data))
        size = sum(part.file_size for part in archive.infolist())  # with the pictures, which reading leaves packed
        check_limit(size, 2 * MAX_CAPTION_BYTES, "bytes once unpacked", "the workbook")
        self.parts = {name: archive.read(name) for name in archive.namelist()}
        self._parsed: dict[str, tuple[Element, int]] = {}  # each with its first hash, to tell if it was changed
        [self.book] = self.related("", "officeDocument").values()
        listed, targets = self.xml(self.book).findall("{*}sheets/{*}sheet"), self.related(self.book, "/worksheet")
        self.titles = [sheet.get("name") for sheet in listed]
        keys = (sheet.xpath("string(@*[local-name()='id'])") for sheet in listed)
        # The part of each sheet that has cells, by its title. Others hold only a chart.
        self.sheets = {title: targets[key] for title, key in zip(self.titles, keys, strict=True) if key in targets}

    def xml(self, name: str) -> Element:
        """A part's root. Changes to it are saved."""
        if name not in self._parsed:
            root = etree.fromstring(self.parts[name], etree.XMLParser(resolve_entities=False, remove_comments=True))
            self._parsed[name] = root, hash(_serialized(root))
        return self._parsed[name][0]

    def related(self, name: str, kind: str = "") -> dict[str, str]:
        """The parts that this one links to, by the link's id. `kind` is how the link's type ends."""
        folder, links = posixpath.dirname(name), _links_of(name)
        targets = {
            link.get("Id"): posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")
            for link in (self.xml(links) if links in self.parts else ())
            if link.get("Type").endswith(kind)
        }
        return {key: target for key, target in targets.items() if target in self.parts}

    def related_xml(self, name: str, kind: str) -> list[Element]:
        return [self.xml(part) for part in self.related(name, kind).values()]

    def drop_calculation_order(self) -> None:
        """Excel rebuilds this list of the cells with formulas, but reports damage if it is out of date."""
        for key, name in self.related(self.book, "calcChain").items():
            del self.parts[name]
            self._parsed.pop(name, None)
            for entry in [*self.xml(_links_of(self.book)), *self.xml(_TYPES)]:
                if entry.get("Id") == key or entry.get("PartName") == f"/{name}":
                    entry.getparent().remove(entry)

    def saved(self, suffix: str) -> bytes:
        if self.related("", "digital-signature/origin"):
            raise CannotKeep("it has a digital signature, which any change breaks")
        if suffix != ".xlsm" and (self.related(self.book, "vbaProject") or self.related(self.book, "Macrosheet")):
            raise CannotKeep("it has macros, which only an .xlsm file can hold")
        for entry in self.xml(_TYPES):
            if entry.get("ContentType") in _BOOK_TYPES.values():
                entry.set("ContentType", _BOOK_TYPES[suffix])
        for name, (root, first) in self._parsed.items():
            if hash(data := _serialized(root)) != first:
                self.parts[name] = data
        with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
            for name, data in self.parts.items():
                archive.writestr(name, data)
        return file.getvalue()


def add_child(parent: Element, name: str, /, **attributes: str) -> Element:
    """A new last child, in its parent's namespace."""
    return etree.SubElement(parent, parent.tag[: parent.tag.find("}") + 1] + name, attributes)


def _links_of(name: str) -> str:
    folder, file = posixpath.split(name)
    return posixpath.join(folder, "_rels", f"{file}.rels")


def _serialized(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)
