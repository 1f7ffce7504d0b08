"""Reading a field of an XMP packet, and writing one while keeping the packet's other contents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from xml.dom import XML_NAMESPACE, XMLNS_NAMESPACE
from xml.dom.minidom import Attr, Document, Element, Text
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString

from fewcap.data.authorship.authors import Author
from fewcap.data.formats.photos.fields import (
    ANY_DESCRIPTION,
    FIELDS,
    PREFIXES,
    Key,
    PhotoField,
    join_keywords,
    split_keywords,
)
from fewcap.runtime.errors import FewcapError

RDF, OURS = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "urn:fewcap:xmp/"
SYNTAX = (None, RDF, XML_NAMESPACE, XMLNS_NAMESPACE)
DEFAULT = "x-default"
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta><?xpacket end="w"?>""".encode()

Mark = tuple[
    str, Author
]  # the text that fewcap wrote, and its author. A person has changed a text that differs from it


@dataclass(frozen=True)
class Description:
    """What a photo's metadata says in one field."""

    field: PhotoField
    texts: Sequence[str] = ()  # best first
    mark: Mark | None = None
    others: Sequence[str] = ()  # translations and comments, where fewcap's text may be repeated

    def is_ours(self, text: str) -> bool:
        return bool(self.mark and self.field.same(self.mark[0], text))

    def author_of(self, text: str) -> Author:
        return self.mark[1] if self.mark and self.is_ours(text) else Author.WRITTEN


class Packet:
    """Each field has its own marks: `fewcap:caption` for the description, and `fewcap:title.de_caption` or the like."""

    def __init__(self, data: bytes | None) -> None:
        self.document = _parse(data) if data and data.strip() else Document()
        self._properties = _properties(self.document)
        self.marks = {key[1]: _text(node) for key, node in self._properties if key[0] == OURS}

    def read(self, field: PhotoField) -> Description:
        texts = [text for key in field.keys for node in self._nodes(field, key) for text in self._values(field, node)]
        nodes = (node for key in field.keys + field.copies for node in self._nodes(field, key))
        others = [_text(item) for node in nodes for item in _items(node) if self._may_change(field, item)]
        text, source = (self.marks.get(_mark_name(field, name), "") for name in ("caption", "source"))
        mark = (text, Author(source)) if source in list(Author) else None
        return Description(field, texts, mark, [] if field.is_list else others)

    def properties(self) -> dict[str, list[str]]:
        """Every property's texts, by its name."""
        named = ((name, node) for (space, name), node in self._properties if space != OURS and name)
        return {name: _texts(node, _items(node)) for name, node in named}

    def translated(self) -> Iterator[PhotoField]:
        """Each field in each language that it has here, other than the default."""
        for field in FIELDS:
            items = (item for node in self._nodes(field, field.keys[0]) for item in _items(node))
            languages = set(map(_language, items)) - {"", DEFAULT} if field.container == "Alt" else ()
            yield from map(field.in_language, sorted(languages))

    def contents(self) -> list[tuple[str, str, str]]:
        """What it says, whatever the order of its properties."""
        return sorted((str(key), _language(i), _text(i)) for key, node in self._properties for i in _items(node))

    def withdraw(self, field: PhotoField, new: str | None) -> dict[str, Any]:
        """Remove fewcap's text and marks. Given a new text, update the copies and leave the field itself empty.

        Return the one mark that must stay: the languages that a person wrote. Otherwise one might be read as a missing
        default, or be taken for a copy of a draft that happens to have the same words.
        """
        found, translations, left = self.read(field), self._translations(field), set()
        for key in field.keys + field.copies:
            for node in self._nodes(field, key):
                values, is_target = self._values(field, node), new is not None and key == field.keys[0]
                if field.is_list:
                    if is_target or any(map(found.is_ours, values)):
                        _remove(node)
                    continue
                for item in (item for item in _items(node) if self._may_change(field, item)):
                    language, text = _language(item), _text(item)
                    is_old = language not in translations and (found.is_ours(text) or (is_target and text in values))
                    is_own = language in ("", DEFAULT, field.language) or (is_old and field.language)
                    if (is_target and (is_own or not text)) or (is_old and new is None):
                        _remove(item)
                    elif is_old:
                        _set_text(item, str(new))
                    elif new is not None and (language in translations or field.same(text, new)):
                        left.add(language)
                    elif new is None and (language in translations or any(map(found.is_ours, values))):
                        left.update([language] if field.is_description else [])
        for key, node in self._properties:
            if key[0] == OURS and key[1] == _mark_name(field, key[1].rpartition("_")[2]):
                _remove(node)
        return {"translations": " ".join(sorted(left))} if left - {"", DEFAULT} else {}

    def _nodes(self, field: PhotoField, key: Key) -> list[Any]:
        """A property that fewcap has written as another field is that field's alone."""
        owners = [other.name for other in FIELDS if other.keys[0] == key and other.name != field.name]
        is_taken = bool(owners) and any(name.startswith(owners[0]) for name in self.marks)
        return [] if is_taken else [node for other, node in self._properties if other == key]

    def _may_change(self, field: PhotoField, item: Any) -> bool:
        """A language that has marks of its own is a field of its own."""
        language = _language(item)
        if not language or field.container != "Alt":
            return not field.language
        for wanted in (language, language.partition("-")[0]):  # "de" is also "de-DE"
            if wanted == field.language or _mark_name(field.in_language(wanted), "source") in self.marks:
                return wanted == field.language
        return not field.language

    def _values(self, field: PhotoField, node: Any) -> list[str]:
        items = [item for item in _items(node) if self._may_change(field, item)]
        if field.is_list:
            return list(filter(None, [join_keywords(map(_text, items))]))
        if field.takes_any_language:
            items = [item for item in items if _language(item) not in self._translations(field)]
        elif not field.language:
            items = [item for item in items if _language(item) in ("", DEFAULT)]
        return _texts(node, items, field.language or DEFAULT)

    def _translations(self, field: PhotoField) -> list[str]:
        return self.marks.get(_mark_name(field, "translations"), "").split()


def read_xmp(packet: bytes, field: PhotoField = ANY_DESCRIPTION) -> Description:
    return Packet(packet).read(field)


def with_description(
    packet: bytes | None, text: str, author: Author, confidence: float | None, field: PhotoField = ANY_DESCRIPTION
) -> bytes:
    """Set a field of the packet, or make a new packet. Translations stay, and copies of the old text are updated."""
    parsed, text = Packet(packet if packet and packet.strip() else EMPTY), writable(text)
    if not parsed.document.getElementsByTagNameNS(RDF, "RDF"):
        raise FewcapError("it is not XMP")
    before = parsed.contents()
    marks = parsed.withdraw(field, text) | {"caption": text, "source": author.value, "confidence": confidence}
    _add_value(_add_marks(parsed.document, field, marks), field, text)
    new = _serialised(parsed.document)
    return packet if packet and Packet(new).contents() == before else new


def without_description(packet: bytes, field: PhotoField = ANY_DESCRIPTION) -> bytes | None:
    """The packet without the text that fewcap wrote in a field, its copies and its marks. None if nothing is left."""
    parsed = Packet(packet)
    if marks := parsed.withdraw(field, None):
        _add_marks(parsed.document, field, marks)
    return _serialised(parsed.document) if _properties(parsed.document) else None


def writable(text: str) -> str:
    """Remove the characters that XML cannot hold."""
    return "".join(
        c for c in text if c in "\t\n" or (c >= " " and not "\ud800" <= c <= "\udfff" and c not in "\ufffe\uffff")
    )


def _mark_name(field: PhotoField, mark: str) -> str:
    return mark if field.is_description else f"{str(field).replace(':', '.')}_{mark}"


def _add_value(parent: Any, field: PhotoField, text: str) -> None:
    """Add to the property if it is still there with other languages, and otherwise make it in `parent`."""
    space, name = field.keys[0]
    kept = next((node for key, node in _properties(parent.ownerDocument) if key == field.keys[0]), None)
    language = field.language or DEFAULT
    values = [(word, "") for word in split_keywords(text)] if field.is_list else [(text, language)]
    if kept and _items(kept)[0] is not kept:
        container = _items(kept)[0].parentNode
    else:
        if kept:  # some programs write a default text with no list around it
            values[:0] = [(_text(kept), DEFAULT)] * bool(_text(kept))
            _remove(kept)
        prefix = PREFIXES[space]
        node = _add(parent, f"{prefix}:{name}", "" if field.container else text, **{f"xmlns_{prefix}": space})
        if not field.container:
            return
        container = _add(node, f"rdf:{field.container}")
    for value, language in values:
        item = _add(container, "rdf:li", value, xmlns_rdf=RDF, **{"xml_lang": language} if language else {})
        if language == DEFAULT and item is not container.firstChild:  # XMP requires the default to come first
            container.insertBefore(item, container.firstChild)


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


def _add_marks(document: Document, field: PhotoField, marks: dict[str, Any]) -> Element:
    about = max((subject.getAttributeNS(RDF, "about") for subject in _subjects(document)), default="")  # all share it
    root = document.getElementsByTagNameNS(RDF, "RDF")[0]
    ours = _add(root, "rdf:Description", rdf_about=about, xmlns_rdf=RDF, xmlns_fewcap=OURS)
    for name, value in marks.items():
        if value is not None:
            _add(ours, f"fewcap:{_mark_name(field, name)}", str(value))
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


def _items(node: Any) -> list[Any]:
    return (isinstance(node, Element) and list(node.getElementsByTagNameNS(RDF, "li"))) or [node]


def _texts(node: Any, items: list[Any], language: str = DEFAULT) -> list[str]:
    """The texts of these items of a property. Of several languages, only this one or else the first counts."""
    items = sorted(filter(_text, items), key=lambda item: _language(item) != language)
    is_one = items and items[0] is not node and items[0].parentNode.localName == "Alt"
    return list(map(_text, items[:1] if is_one else items))


def _language(item: Any) -> str:
    return item.getAttribute("xml:lang").lower() if isinstance(item, Element) and item.localName == "li" else ""


def _text(item: Any) -> str:
    if isinstance(item, Element) and (values := item.getElementsByTagNameNS(RDF, "value")):  # a text with qualifiers
        item = values[0]
    return "".join(node.data for node in item.childNodes if isinstance(node, Text)).strip()
