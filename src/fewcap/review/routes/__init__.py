"""What the page asks for, a file for each group of screens."""

from typing import TypeVar

from flask import abort, request

from fewcap.runtime.config import validated

T = TypeVar("T")


def body(kind: type[T]) -> T:
    """The request's JSON, checked against a dataclass."""
    if not isinstance(content := request.get_json(), dict):
        abort(400, "the request must be a JSON object")
    return validated(kind, content)
