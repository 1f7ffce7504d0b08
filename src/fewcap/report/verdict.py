"""What can be said of a run's drafts with no marks, in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.report.summary import RunSummary

SUGGESTED = (
    "No held-out score is shown. Your described images are more typical than the rest, as suggested images are, "
    "so a score on them would run high."
)
MEANINGS = {
    "unsure": "with a name that nothing in the image or its record supports",
    "copied": "repeating a described image's caption",
    "unfamiliar": "an image that is blank, or unlike the collection's",
}


def verdict(run: RunSummary, interval: tuple[float, float]) -> list[str]:
    """`interval` is that of the held-out score."""
    return [*_faults(run), *([SUGGESTED] if run.metrics.get("suggested") else _scores(run, interval))]


def interval_of(values: np.ndarray) -> tuple[float, float]:
    """A 95% interval for their mean, by Student's t. A bootstrap's is far too narrow on a few held-out images."""
    from scipy.stats import sem, t

    reach = t.ppf(0.975, len(values) - 1) * sem(values) if len(values) > 1 else np.inf
    return float(values.mean() - reach), float(values.mean() + reach)


def _faults(run: RunSummary) -> list[str]:
    if not (drafts := list(run.drafts.values())):
        return []
    own = np.array([_lengths(text) for texts in run.references.values() for text in texts])
    lengths = np.array([_lengths(draft.caption) for draft in drafts])
    longer, shorter = (lengths > own.max(0)).any(1).sum(), (lengths[:, 0] < own[:, 0].min()).sum()
    flags, flagged = Counter(flag for draft in drafts for flag in draft.flags), sum(bool(d.flags) for d in drafts)
    each = "; ".join(f"{count:,} for {MEANINGS.get(flag, f'being {flag}')}" for flag, count in flags.most_common())
    return [
        f"Longer than any of your captions: {longer:,} of the {len(drafts):,} new drafts. Shorter: {shorter:,}.",
        *(f"Without the known {field}, which your captions state: {count:,}." for field, count in run.omitted.items()),
        f"Flagged: {flagged:,}{f' ({each})' * bool(each)}. A draft with no flag can still be wrong.",
    ]


def _lengths(caption: str) -> tuple[int, int]:
    return len(tokenize(caption)), len(caption)


def _scores(run: RunSummary, interval: tuple[float, float]) -> list[str]:
    metrics, sentences = run.metrics, []
    ours, count = metrics["held_out"]["CIDEr-D"], metrics["images"]["held_out"]
    if after := metrics.get("after"):
        sentences.append(
            f"The scores here are those of {after['run']}, which had {after['described']} described images. "
            "They were not measured again."
        )
    if (nearest := metrics.get("nearest")) is not None:
        sentences.append(
            f"For wording shared with yours on {count} held-out images, the drafts score {ours:.0f} of 1000. "
            f"Copying the caption of the most similar described image scores {nearest:.0f}. "
            + _compared(interval[0] - nearest, interval[1] - nearest)
        )
    if scores := against_a_person({name: draft.caption for name, draft in run.held_out.items()}, run.references):
        model, person = scores
        sentences.append(
            f"Where an image has several captions, the drafts score {model.mean():.0f} against the others, "
            f"and another person's caption scores {person.mean():.0f}. {_compared(*interval_of(model - person))}"
        )
    return sentences


def against_a_person(
    captions: Mapping[str, str], references: Mapping[str, Sequence[str]]
) -> tuple[np.ndarray, np.ndarray] | None:
    """For each image, the model's CIDEr-D and that of its first caption, both against its other captions."""
    if len(names := [name for name in captions if len(references[name]) > 1]) < 2:
        return None
    scorer = CiderD([[tokenize(text) for text in references[name][1:]] for name in names])
    ours, theirs = (
        [tokenize(texts[name]) for name in names] for texts in (captions, {n: references[n][0] for n in names})
    )
    return 100 * scorer.scores(ours), 100 * scorer.scores(theirs)


def _compared(low: float, high: float) -> str:
    """From the interval of the drafts' lead."""
    if low <= 0 <= high:
        return "These images do not show which is better."
    return "The drafts are ahead." if low > 0 else "The drafts are behind."
