"""Warning when most images have the same caption, which suggests that the wrong column was read."""

from collections import Counter
from collections.abc import Sequence

from fewcap.data.checks.problems import Kind, Problem

FEWEST, SHARE = 4, 0.6  # the warning needs this many images, and this share of the described ones


def duplicate_problems(captions: Sequence[Sequence[str]], source: str, has_sidecars: bool = False) -> list[Problem]:
    """One problem if most of these images have the same caption, and otherwise none."""
    counts = Counter(text for texts in captions for text in {" ".join(text.casefold().split()) for text in texts})
    if not counts or (count := max(counts.values())) < max(FEWEST, SHARE * len(captions)):
        return []
    common = max(counts, key=counts.__getitem__)
    text = next(text for texts in captions for text in texts if " ".join(text.casefold().split()) == common)
    reason = f"{count} of {len(captions)} described images have the same caption, {text[:80]!r}"
    advice = "if another column has the captions, give --caption-column"
    if has_sidecars:
        advice = "if each sidecar is one caption, give --caption-column whole"
    return [Problem(Kind.SAME, source, f"{reason}; {advice}")]
