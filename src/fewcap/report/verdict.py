"""The opening of a run's report: how good its captions are, in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.report.summary import RunSummary

ALIKE = 0.1  # two scores that differ by less than this share are called about the same
NOT_KNOWN = (
    "Whether these drafts can be published is not known yet. The scores below measure wording, and not whether a "
    "draft is true. Marking 20 random drafts takes a few minutes, and gives a first estimate."
)
MEANINGS = {
    "unsure": "name something that nothing in the image or its record supports",
    "copied": "repeat a described image's caption word for word",
    "unfamiliar": "are of images unlike the collection's, or blank",
}


def verdict(run: RunSummary, interval: tuple[float, float]) -> list[str]:
    """`interval` is that of the held-out score."""
    metrics, sentences = run.metrics, [NOT_KNOWN] if run.drafts else []
    ours, count = metrics["held_out"]["CIDEr-D"], metrics["images"]["held_out"]
    if after := metrics.get("after"):
        sentences.append(
            f"The scores here are those of {after['run']}, which had {after['described']} described images. "
            "They were not measured again."
        )
    if (nearest := metrics.get("nearest")) is not None:
        compared = _compared(ours, ours if interval[0] <= nearest <= interval[1] else nearest)
        sentences.append(
            f"On {count} of your images that the model had not seen, its captions are {compared} "
            f"the caption of the most similar described image would be. For shared wording they score {ours:.0f}, "
            f"and that caption scores {nearest:.0f}. A word-for-word match would score about 1000."
        )
    if scores := against_a_person({name: draft.caption for name, draft in run.held_out.items()}, run.references):
        sentences.append(
            f"Where an image has several captions, one of yours scores {scores[1]:.0f} against the others, "
            f"and the model's {scores[0]:.0f}: {_compared(*scores)} another person's."
        )
    if run.drafts:
        counts, flagged = (
            Counter(flag for draft in run.drafts.values() for flag in draft.flags),
            sum(bool(d.flags) for d in run.drafts.values()),
        )
        each = "; ".join(f"{counts[flag]:,} {meaning}" for flag, meaning in MEANINGS.items())
        sentences.append(f"{flagged:,} of the {len(run.drafts):,} new captions are flagged: {each}.")
        sentences.append("A caption with no flag can still be wrong.")
        lengths = [len(tokenize(text)) for texts in run.references.values() for text in texts]
        if odd := sum(
            not min(lengths) <= len(tokenize(draft.caption)) <= max(lengths) for draft in run.drafts.values()
        ):
            sentences.append(f"New captions that are longer or shorter than any of yours: {odd:,}.")
    return sentences


def against_a_person(
    captions: Mapping[str, str], references: Mapping[str, Sequence[str]]
) -> tuple[float, float] | None:
    """The model's CIDEr-D and that of each image's first caption, both against the image's other captions."""
    if len(names := [name for name in captions if len(references[name]) > 1]) < 2:
        return None
    scorer = CiderD([[tokenize(text) for text in references[name][1:]] for name in names])
    ours, theirs = (
        [tokenize(texts[name]) for name in names] for texts in (captions, {n: references[n][0] for n in names})
    )
    return 100 * scorer.scores(ours).mean(), 100 * scorer.scores(theirs).mean()


def _compared(ours: float, theirs: float) -> str:
    if abs(ours - theirs) <= ALIKE * max(ours, theirs):
        return "about as close to yours as"
    return "closer to yours than" if ours > theirs else "further from yours than"
