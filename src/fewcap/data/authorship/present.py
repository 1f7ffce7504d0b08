"""The one rule for an image's present caption and its author. Every command and the review page use it."""

from collections.abc import Collection, Sequence

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.edits import Edit


def present_caption(
    own: Sequence[str], accepted: str, edit: Edit | None, draft: str, rejected: Collection[str]
) -> tuple[Sequence[str], Author | None]:
    """People's words come first, then a draft that a person accepted, and then the model's. A rejected one never does.

    `own` and `accepted` are from the user's files, and `rejected` has the `wording` of the image's rejected drafts.
    People's texts begin with one for each of `own`, which is empty where the edit removes that caption.
    """
    if edit and not edit.accepted:
        corrects = dict(edit.corrects)
        texts = [corrects.get(text, text) for text in own]
        own = texts + [text for text in edit.texts if text not in texts]
    if any(own):
        return own, Author.WRITTEN
    accepted = edit.caption if edit and edit.accepted else accepted
    if accepted and not (rejected and wording(accepted) in rejected):
        return [accepted], Author.ACCEPTED
    if draft and not (rejected and wording(draft) in rejected):
        return [draft], Author.MODEL
    return [], None


def wording(caption: str) -> str:
    """A caption without its case, spaces and punctuation. A draft with only those changed is still the same draft."""
    return "".join(filter(str.isalnum, caption.casefold())) or caption


def one_line(text: str) -> str:
    """For comparing texts, since a sidecar holds a caption on one line, and a spreadsheet may change its line ends."""
    return " ".join(text.split())
