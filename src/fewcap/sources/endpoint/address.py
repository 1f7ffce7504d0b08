"""An endpoint's address and key."""

import ipaddress
import os
from urllib.parse import urlsplit

from fewcap.runtime.errors import FewcapError

KEY_VARIABLE = "FEWCAP_API_KEY"
SHORTEST_SECRET = 6  # A shorter key is a placeholder such as "x" or "none", which ordinary text may contain.


def base_url(url: str) -> str:
    """The address in one spelling. An error never repeats it, since it may hold a password."""
    try:
        parts = urlsplit(url := url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise FewcapError("the endpoint must be an http or https address, such as http://localhost:11434/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise FewcapError(f"the endpoint's address cannot have a password or a query; put a key in {KEY_VARIABLE}")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/').removesuffix('/chat/completions')}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def read_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise FewcapError(f"{KEY_VARIABLE} has a character that no key can have; set it again")
    return key


def without_key(text: str, key: str) -> str:
    return text.replace(key, "[the key]") if len(key) >= SHORTEST_SECRET else text
