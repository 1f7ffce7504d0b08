"""Reading the description in an XMP packet, and writing one while keeping the packet's other contents."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any
from xml.dom import XML_NAMESPACE, XMLNS_NAMESPACE
from xml.dom.minidom import Attr, Document, Element, Text
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString

from fewcap.data.authorship.authors import Author
from fewcap.runtime.errors import FewcapError

RDF, DC = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://purl.org/dc/elements/1.1/"
IPTC, TIFF = "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "http://ns.adobe.com/tiff/1.0/"
OURS = "urn:fewcap:xmp/"
DESCRIPTIONS = [(DC, "description"), (TIFF, "ImageDescription"), (IPTC, "AltTextAccessibility")]  # best first
# Catalogues such as digiKam repeat a description in these, though they are no place to read one from.
COMMENTS = [("http://ns.adobe.com/exif/1.0/", "UserComment"), ("http://ns.acdsee.com/iptc/1.0/", "notes")]
SYNTAX = (None, RDF, XML_NAMESPACE, XMLNS_NAMESPACE)
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta><?xpacket end="w"?>""".encode()

Key = tuple[str, str]  # a property's namespace and name


@dataclass(frozen=True)
class Description:
    """What a photo's metadata says."""

    texts: list[str] = field(default_factory=list)  # best first
    # The text that fewcap wrote here, and its author. A description that differs from it was changed by a person.
    mark: tuple[str, Author] | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # the other properties, by name
    others: list[str] = field(default_factory=list)  # translations and comments, where fewcap's text may be repeated

    def is_ours(self, text: str) -> bool:
        return bool(self.mark and self.mark[0].split() == text.split())

    def author_of(self, text: str) -> Author:
        return self.mark[1] if self.mark and self.is_ours(text) else Author.WRITTEN


def read_xmp(packet: bytes) -> Description:
    return _read(_parse(packet))


def _read(document: Document) -> Description:
    properties, translations = _properties(document), _translations(document)
    values: dict[Key, list[str]] = {}
    for key, node in properties:
        values.setdefault(key, []).extend(_values(node, translations if key in DESCRIPTIONS else ()))
    text, source = ("".join(values.get((OURS, name), [])) for name in ("caption", "source"))
    return Description(
        [text for key in DESCRIPTIONS for text in values.get(key, [])],
        (text, Author(source)) if source in list(Author) else None,
        {name: texts for (space, name), texts in values.items() if space != OURS and name},
        [_text(item) for key, node in properties if key in DESCRIPTIONS + COMMENTS for item in _items(node)],
    )


def with_description(packet: bytes | None, text: str, author: Author, confidence: float | None) -> bytes:
    """Set the packet's description, or make a new packet. Translations stay, and copies of the old text are updated."""
    document, text = _parse(packet if packet and packet.strip() else EMPTY), writable(text)
    if not document.getElementsByTagNameNS(RDF, "RDF"):
        raise FewcapError("it is not XMP")
    marks = _withdraw(document, text) | {"caption": text, "source": author.value, "confidence": confidence}
    ours = _add_marks(document, marks)
    kept = [node for key, node in _properties(document) if key == DESCRIPTIONS[0]]
    languages = _items(kept[0])[0].parentNode if kept else _add(_add(ours, "dc:description", xmlns_dc=DC), "rdf:Alt")
    default = _add(languages, "rdf:li", text, xml_lang="x-default", xmlns_rdf=RDF)
    if default is not languages.firstChild:  # XMP requires the default to come first
        languages.insertBefore(default, languages.firstChild)
    return _serialised(document)


def without_description(packet: bytes) -> bytes | None:
    """The packet without the text that fewcap wrote, its copies and its marks. None if it holds nothing else."""
    document = _parse(packet)
    if marks := _withdraw(document, None):
        _add_marks(document, marks)
    return _serialised(document) if _properties(document) else None


def writable(text: str) -> str:
    """Remove the characters that XML cannot hold."""
    return "".join(
        c for c in text if c in "\t\n" or (c >= " " and not "\ud800" <= c <= "\udfff" and c not in "\ufffe\uffff")
    )


def _withdraw(document: Document, new: str | None) -> dict[str, Any]:
    """Remove fewcap's text and marks. Given a new text, update the copies and leave the main description empty.

    Return the one mark that must stay: the list of languages that are left without a default text. Otherwise a
    translation would be read as the description.
    """
    found, translations, left = _read(document), _translations(document), set()
    for key, node in _properties(document):
        if key[0] == OURS:
            _remove(node)
        elif key in DESCRIPTIONS + COMMENTS:
            values, is_target = _values(node, translations), new is not None and key == DESCRIPTIONS[0]
            for item in _items(node):
                is_old = found.is_ours(_text(item)) or (is_target and _text(item) in values)
                if (is_target and _language(item) in ("", "x-default")) or (is_old and new is None):
                    _remove(item)
                elif is_old:
                    _set_text(item, str(new))
                elif is_target and not _text(item):
                    _remove(item)
                elif _language(item) in translations or (new is None and any(map(found.is_ours, values))):
                    left.add(_language(item))
    return {"translations": " ".join(sorted(left))} if left else {}


def _set_text(item: Any, text: str) -> None:
    if isinstance(item, Attr):
        item.value = text
    else:
        item.childNodes[:] = [item.ownerDocument.createTextNode(text)]


def _remove(node: Any) -> None:
    """Remove a node, and any parent that it leaves empty."""
    if isinstance(node, Attr):
        parent: Any = node.ownerElement
        parent.removeAttributeNode(node)
    else:
        (parent := node.parentNode).removeChild(node)
    if not (_children(parent) or _attributes(parent) or parent.localName == "RDF"):
        _remove(parent)


def _add_marks(document: Document, marks: dict[str, Any]) -> Element:
    about = max((subject.getAttributeNS(RDF, "about") for subject in _subjects(document)), default="")  # all share it
    root = document.getElementsByTagNameNS(RDF, "RDF")[0]
    ours = _add(root, "rdf:Description", rdf_about=about, xmlns_rdf=RDF, xmlns_fewcap=OURS)
    for name, value in marks.items():
        if value is not None:
            _add(ours, f"fewcap:{name}", str(value))
    return ours


def _add(parent: Any, name: str, content: str = "", **attributes: str) -> Element:
    element: Element = parent.appendChild(parent.ownerDocument.createElement(name))
    for key, value in attributes.items():
        element.setAttribute(key.replace("_", ":"), value)
    if content:
        element.appendChild(parent.ownerDocument.createTextNode(content))
    return element


def _serialised(document: Document) -> bytes:
    return "\n".join(node.toxml() for node in document.childNodes).encode() + b"\n"


def _parse(packet: bytes) -> Document:
    try:
        is_wide = b"\0" in packet[:4]  # UTF-16, where a NUL at the end is no padding
        document: Document = parseString(packet if is_wide else packet.strip(b"\0 \t\r\n"))
    except (ExpatError, ValueError, LookupError) as error:
        raise FewcapError(f"its XMP is not valid ({error})") from None
    return document


def _subjects(document: Document) -> list[Any]:
    """The elements that describe the photo itself. Deeper ones describe its parts, such as faces."""
    try:
        return [subject for root in document.getElementsByTagNameNS(RDF, "RDF") for subject in _children(root)]
    except RecursionError:
        raise FewcapError("its XMP is nested too deep") from None


def _children(element: Element) -> list[Any]:
    return [node for node in element.childNodes if isinstance(node, Element)]


def _attributes(element: Element) -> list[Any]:
    """The attributes that are properties, and not part of XML's or RDF's syntax."""
    return [node for node in element.attributes.values() if node.namespaceURI not in SYNTAX]


def _properties(document: Document) -> list[tuple[Key, Any]]:
    """A property is written as an attribute or as an element."""
    nodes = (node for subject in _subjects(document) for node in (*_attributes(subject), *_children(subject)))
    return [((node.namespaceURI, node.localName), node) for node in nodes]


def _translations(document: Document) -> list[str]:
    return " ".join(_text(node) for key, node in _properties(document) if key == (OURS, "translations")).split()


def _items(node: Any) -> list[Any]:
    return (isinstance(node, Element) and list(node.getElementsByTagNameNS(RDF, "li"))) or [node]


def _values(node: Any, ignored_languages: Container[str]) -> list[str]:
    """Of several languages, only the default or else the first counts."""
    items = sorted(_items(node), key=lambda item: _language(item) != "x-default")
    texts = [text for item in items if (text := _text(item)) and _language(item) not in ignored_languages]
    return texts[:1] if items[0] is not node and items[0].parentNode.localName == "Alt" else texts


def _language(item: Any) -> str:
    return item.getAttribute("xml:lang").lower() if isinstance(item, Element) and item.localName == "li" else ""


def _text(item: Any) -> str:
    if isinstance(item, Element) and (values := item.getElementsByTagNameNS(RDF, "value")):  # a text with qualifiers
        item = values[0]
    return "".join(node.data for node in item.childNodes if isinstance(node, Text)).strip()
