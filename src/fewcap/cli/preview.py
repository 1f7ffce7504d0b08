"""`train --show-request`: a run that stops at its first request, and sends nothing."""

from collections.abc import Callable, Iterator, Sequence
from tempfile import TemporaryDirectory
from typing import Any

from fewcap.cli.output import printable
from fewcap.runtime.errors import FewcapError
from fewcap.sources.endpoint.client import Answer, Endpoint
from fewcap.sources.endpoint.prompts import Question, Style


class _Reached(Exception):
    """It holds the request."""


class _Preview:
    host, remaining = "", None

    def __init__(self, endpoint: Endpoint) -> None:
        self.model, self._endpoint = endpoint.model, endpoint

    def cached(self, style: Style, question: Question) -> Answer | None:
        return None

    def ask(self, style: Style, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        raise _Reached(self._endpoint.show(style, questions[0]) if questions else "Every image has a caption.")


def first_request(train: Callable[..., Any], endpoint: str | None, model: str | None) -> str:
    """`train` has all its other arguments but the run's folder."""
    if not (endpoint and model):
        raise FewcapError("--show-request needs --endpoint and --endpoint-model")
    with TemporaryDirectory() as out:
        try:
            train(out, endpoint=_Preview(Endpoint(endpoint, model)))
        except _Reached as request:
            return "\n".join(map(printable, str(request).splitlines()))
    return ""
