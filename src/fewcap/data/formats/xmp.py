"""XMP packets, in a photo or beside it: reading the description, and writing it among what else is there."""

from dataclasses import dataclass, field
from typing import Any
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString

from fewcap.data.authors import Author
from fewcap.errors import FewcapError

RDF, DC = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://purl.org/dc/elements/1.1/"
IPTC, TIFF = "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "http://ns.adobe.com/tiff/1.0/"
OURS = "urn:fewcap:xmp/"
DESCRIPTIONS = [(DC, "description"), (TIFF, "ImageDescription"), (IPTC, "AltTextAccessibility")]  # best first
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta><?xpacket end="w"?>""".encode()


@dataclass(frozen=True)
class Description:
    """What a photo's metadata says."""

    texts: list[str] = field(default_factory=list)  # best first
    # What fewcap wrote there and who its author was. It holds the text, so a person's later change is seen as theirs.
    mark: tuple[str, Author] | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # the other properties, by name

    def is_ours(self, text: str) -> bool:
        return bool(self.mark and self.mark[0].split() == text.split())

    def author_of(self, text: str) -> Author:
        return self.mark[1] if self.mark and self.is_ours(text) else Author.WRITTEN


def read_xmp(packet: bytes) -> Description:
    values: dict[tuple[str, str], list[str]] = {}
    for subject in _subjects(_parse(packet)):
        for (space, name), value in subject.attributes.itemsNS():
            values.setdefault((space, name), [value])
        for child in _children(subject):
            items = sorted(child.getElementsByTagNameNS(RDF, "li"), key=lambda item: not _is_default(item))
            texts = list(filter(None, map(_text, items or [child])))
            values[child.namespaceURI, child.localName] = (
                texts[:1] if child.getElementsByTagNameNS(RDF, "Alt") else texts
            )
    text, source = ("".join(values.get((OURS, name), [])) for name in ("caption", "source"))
    return Description(
        [text.strip() for key in DESCRIPTIONS for text in values.get(key, []) if text.strip()],
        (text, Author(source)) if source in list(Author) else None,
        {name: texts for (space, name), texts in values.items() if space != OURS and name},
    )


def with_description(packet: bytes | None, text: str, author: Author, confidence: float | None) -> bytes:
    """The packet, or a new one, with this in place of any description."""
    document = _parse(packet or EMPTY)
    if not (roots := document.getElementsByTagNameNS(RDF, "RDF")):
        raise FewcapError("it is not XMP")
    about = ""
    for subject in _subjects(document):
        about = about or subject.getAttributeNS(RDF, "about")  # which all must share
        if subject.getAttribute("xmlns:fewcap") and not _others_in(subject):
            subject.parentNode.removeChild(subject)
        for key in filter(_is_replaced, list(subject.attributes.keysNS())):
            subject.removeAttributeNS(*key)
        for child in _children(subject):
            if _is_replaced((child.namespaceURI, child.localName)):
                subject.removeChild(child)

    def add(parent: Element, name: str, content: str = "", **attributes: str) -> Any:
        element = parent.appendChild(document.createElement(name))
        for key, value in attributes.items():
            element.setAttribute(key.replace("_", ":"), value)
        if content:
            element.appendChild(document.createTextNode(content))
        return element

    text = "".join(
        c for c in text if c in "\t\n" or (c >= " " and not "\ud800" <= c <= "\udfff" and c not in "\ufffe\uffff")
    )
    ours = add(roots[0], "rdf:Description", rdf_about=about, xmlns_rdf=RDF, xmlns_dc=DC, xmlns_fewcap=OURS)
    add(add(add(ours, "dc:description"), "rdf:Alt"), "rdf:li", text, xml_lang="x-default")
    for name, value in {"caption": text, "source": author.value, "confidence": confidence}.items():
        if value is not None:
            add(ours, f"fewcap:{name}", str(value))
    return "\n".join(node.toxml() for node in document.childNodes).encode() + b"\n"


def _parse(packet: bytes) -> Document:
    try:
        is_wide = b"\0" in packet[:4]  # UTF-16, where a NUL at the end is no padding
        document: Document = parseString(packet if is_wide else packet.strip(b"\0 \t\r\n"))
    except (ExpatError, ValueError, LookupError) as error:
        raise FewcapError(f"its XMP is not valid ({error})") from None
    return document


def _subjects(document: Document) -> list[Any]:
    """Those of the photo itself. Deeper ones are of its parts, such as faces."""
    try:
        return [subject for root in document.getElementsByTagNameNS(RDF, "RDF") for subject in _children(root)]
    except RecursionError:
        raise FewcapError("its XMP is nested too deep") from None


def _children(element: Element) -> list[Any]:
    return [node for node in element.childNodes if isinstance(node, Element)]


def _is_replaced(key: tuple[str | None, str]) -> bool:
    return key == (DC, "description") or key[0] == OURS


def _others_in(subject: Any) -> bool:
    attributes = (key for key in subject.attributes.keysNS() if key[0] not in (RDF, "http://www.w3.org/2000/xmlns/"))
    children = ((child.namespaceURI, child.localName) for child in _children(subject))
    return not all(map(_is_replaced, [*attributes, *children]))


def _is_default(item: Element) -> bool:
    return item.getAttribute("xml:lang") == "x-default"


def _text(element: Any) -> str:
    return "".join(
        node.data for node in element.childNodes if node.nodeType in (node.TEXT_NODE, node.CDATA_SECTION_NODE)
    ).strip()
