"""Why a request got no answer, and what that says about the server."""

import re
from enum import Enum, auto
from typing import Any

from fewcap.sources.endpoint.address import KEY_VARIABLE, without_key

NO_REQUESTS_LEFT = "no requests were left"
LONGEST_MESSAGE = 300

_FILTERED = re.compile(r"content.?(?:policy|filter|management)|safety|moderation|inappropriate|flagged", re.I)
_KEY = re.compile(r"api.?key|authenticat|authoriz", re.I)
_NO_VISION = re.compile(r"mmproj|not a multimodal|support (?:multimodal|vision|image input)", re.I)
_UNKNOWN = re.compile(r"not found|not exist|invalid|unknown|to load", re.I)
_TOO_MUCH = re.compile(
    r"\b(?:one|single|multi\w*|many|most|than|max\w*|number of|\d+)\W+(?:\w+\W+)?images?\b"
    r"|context (?:size|length|window)|too (?:large|long)",
    re.I,
)


class Cause(Enum):
    SETUP = auto()  # The key, the model or the address is wrong.
    TIMEOUT = auto()
    TOO_MUCH = auto()  # The server takes fewer images or tokens.
    REJECTED = auto()  # The server rejects the request for a reason that we do not recognise.
    UNAVAILABLE = auto()  # The server is busy or broken.
    FILTERED = auto()  # The server objects to this image.
    UNSENT = auto()


class RequestFailed(Exception):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def from_status(status: int, body: Any, key: str) -> RequestFailed:
    """The failure that an HTTP error means. Servers differ in their statuses, so its message counts too."""
    said = " ".join(without_key(_message(body), key).split())[:LONGEST_MESSAGE]
    cause, advice = Cause.REJECTED, ""
    if status in (408, 429) or status > 500:
        cause = Cause.UNAVAILABLE
    elif status != 401 and _FILTERED.search(said):
        cause = Cause.FILTERED
    elif status in (401, 402, 403) or _KEY.search(said):
        cause, advice = Cause.SETUP, f"check the key in {KEY_VARIABLE}" if key else f"set {KEY_VARIABLE} to your key"
    elif status in (200, 404, 405):
        cause, advice = Cause.SETUP, "check the model's name, and the address, which usually ends in /v1"
    elif _NO_VISION.search(said):
        cause, advice = Cause.SETUP, "choose a model that takes images"
    elif status == 413 or _TOO_MUCH.search(said):
        cause = Cause.TOO_MUCH
    elif "model" in said.lower() and (status != 500 or _UNKNOWN.search(said)):
        cause, advice = Cause.SETUP, "check the model's name"
    elif status == 500:
        cause = Cause.UNAVAILABLE
    message = f"the server answered with error {status}" + (f" ({said})" if said else "")
    return RequestFailed(cause, f"{message}; {advice}" if advice else message)


def _message(body: Any) -> str:
    if isinstance(body, list) and body:  # Gemini wraps its errors in a list.
        return _message(body[0])
    if isinstance(body, dict):
        return _message(next((body[name] for name in ("error", "message", "detail", "msg") if body.get(name)), ""))
    return re.sub(r"<[^<>]*>", " ", str(body or ""))  # A proxy answers in HTML.
