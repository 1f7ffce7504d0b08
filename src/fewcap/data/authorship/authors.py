"""Who wrote a caption, and how fewcap's own output says so."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from fewcap.data.authorship.drafts import Draft

IMAGE = "image"  # the kind of file that a caption is written into, where that is no sidecar


class Author(StrEnum):
    """The values of an export's `source`."""

    WRITTEN = "written"  # by a person
    ACCEPTED = "accepted"  # by a model, and passed by a person. It may train, but never judge
    MODEL = "model"  # which is neither trained on nor scored against


@dataclass(frozen=True)
class AttributedCaption:
    """An image's captions, on their way out."""

    texts: list[str]  # the best first; a model's is alone
    author: Author
    confidence: float | None = None  # a model's
    draft: Draft | None = None  # a model's, for its flags


# Whether an export may replace or remove a text that fewcap wrote earlier. It takes the image's name, the text, and
# the text's author at that time.
Replaces = Callable[[str, str, Author], bool]
