"""Finding the file name in an image's web address."""

import re
from urllib.parse import parse_qs, unquote

from fewcap.data.collection.folders import SUFFIXES, is_image_name

MAX_LENGTH = 4000
_WEB = re.compile(r"([a-z][a-z\d+]+:)?//|/data/(upload|local-files)/", re.IGNORECASE)
_UPLOAD = re.compile(r"^(?:.*/)?upload/(?:\d+/)?[\da-f]{8}-(?=[^/]+$)")  # what Label Studio puts before a file's name
_ENDING = rf"(?:{'|'.join(map(re.escape, SUFFIXES))})(?:[?#][^\s,;|]*)?"
_SEVERAL = re.compile(rf"(.{{1,2000}}?(?:{_ENDING}|(?=[\s,;|]+https?://)))[\s,;|]+(?=\S)", re.IGNORECASE)


def first_of(cell: str) -> str:
    """The first of several names or addresses, which in a shop's export is the product's main photo."""
    return found[1] if (found := _SEVERAL.match(cell)) else cell


def is_address(written: str) -> bool:
    return bool(_WEB.match(written))


def path_in(address: str) -> str:
    """The address's unescaped path. If the query names the file, as Label Studio's does, that name is the path."""
    if len(address) > MAX_LENGTH or re.match(r'[^?#]*[?#].*[\s;|"]', address):  # a name and the cells after it
        return address
    path, _, query = address.partition("#")[0].partition("?")
    if query and not is_image_name(path):
        return next((text for texts in parse_qs(query).values() for text in texts if is_image_name(text)), address)
    return _UPLOAD.sub("", unquote(path))


def names_a_file(written: str) -> bool:
    return is_image_name(written) or is_image_name(path_in(written))


def as_uploaded(name: str) -> str:
    """The path that a file gets when Label Studio or a shop renames it on upload."""
    folder, slash, leaf = name.rpartition("/")
    return folder + slash + re.sub(r"[^-\w.]", "", leaf.replace(" ", "_"))
