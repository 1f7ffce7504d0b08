"""A large model, behind an endpoint or as a file of its answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from fewcap.runtime.errors import FewcapError
from fewcap.sources.endpoint.client import Answer, Endpoint
from fewcap.sources.endpoint.prompts import Question, Style
from fewcap.sources.file import DraftsFile

LARGE = "large model"  # its name among the sources


class LargeModel(Protocol):
    @property
    def host(self) -> str:
        """Where requests go. It is empty for a file."""

    @property
    def model(self) -> str: ...

    @property
    def remaining(self) -> int | None:
        """How many more requests may be sent, if there is a limit."""

    def cached(self, style: Style, question: Question) -> Answer | None:
        """An answer that costs no request."""

    def ask(self, style: Style, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        """Each question's number and answer, as they arrive."""

    def usage(self) -> str: ...


def open_large_model(
    endpoint: str | LargeModel | None, model: str | None, drafts: Path | None, requests: int | None
) -> LargeModel | None:
    """From a command's arguments. Nothing is sent yet."""
    if endpoint and not isinstance(endpoint, str):
        return endpoint
    if endpoint and drafts:
        raise FewcapError("give --endpoint or --drafts, and not both")
    if bool(endpoint) != bool(model):
        raise FewcapError("give both --endpoint and --endpoint-model, as in --endpoint-model qwen3-vl")
    if requests is not None and (requests < 0 or not (endpoint or drafts)):
        raise FewcapError("--requests is a count of 0 or more, and needs --endpoint or --drafts")
    if endpoint and model:
        return Endpoint(str(endpoint), model, requests)
    return DraftsFile(drafts, requests) if drafts else None


def tell_names(
    large: LargeModel | None, images: Mapping[str, Path], fields: Iterable[str] = (), are_all: bool = True
) -> None:
    """A file of answers goes by the images' names, which an endpoint is never told. Unless `are_all`, more follow.

    With `fields`, it has a column for each.
    """
    if isinstance(large, DraftsFile):
        large.match(images, tuple(fields))
        if are_all and not large.is_matched:
            raise FewcapError(f"{large.model}: names none of these images")
