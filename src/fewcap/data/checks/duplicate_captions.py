"""Captions that were read, but are unlikely to be descriptions."""

from collections import Counter
from collections.abc import Sequence

from fewcap.data.checks.problems import Kind, Problem

FEWEST, SHARE = 4, 0.6  # of the described images


def sameness(captions: Sequence[Sequence[str]], source: str) -> list[Problem]:
    """A problem, if most of these images have one caption."""
    counts = Counter(text for texts in captions for text in {" ".join(text.casefold().split()) for text in texts})
    if not counts or (count := max(counts.values())) < max(FEWEST, SHARE * len(captions)):
        return []
    common = max(counts, key=counts.__getitem__)
    text = next(text for texts in captions for text in texts if " ".join(text.casefold().split()) == common)
    reason = f"{count} of {len(captions)} described images have the same caption, {text[:80]!r}"
    return [Problem(Kind.SAME, source, f"{reason}; if another column has the captions, give --caption-column")]
