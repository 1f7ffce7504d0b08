"""How well a run's confidence and flags find the bad ones among drafts that have been marked.

python scripts/evaluate_marks.py RUN IMAGES CAPTIONS MARKS [--by guided]

Each line of MARKS has an `image`, a `caption`, who it is `by`, and a `mark`, which is `ok` if it could be published.
The run's model judges each as if it had chosen that caption.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from evaluate import load
from scipy.stats import mannwhitneyu

from fewcap.data.collection.reading import list_collection
from fewcap.data.formats.columns import Columns
from fewcap.runs.job import read_features
from fewcap.selection.proposals import scorer_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "images", "captions", "marks"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--by", default="guided")
    given = parser.parse_args()
    marks = [mark for mark in map(json.loads, given.marks.read_text("utf-8").splitlines()) if mark["by"] == given.by]
    model, cache = load(given.run)
    items = {i.name: i for i in list_collection(given.images, given.captions, Columns(context=model.context)).items}
    images = model.images(read_features(given.images, [items[mark["image"]] for mark in marks], cache))
    drafter = model.drafter
    candidates, known = drafter.edited_candidates(images)
    scored = scorer_of(drafter.sources).source.propose_and_score(images, 1, [[mark["caption"]] for mark in marks])
    texts, nlls = list(candidates.texts), candidates.mean_nll.clone()
    for row, (mark, (own, [nll])) in enumerate(zip(marks, scored, strict=True)):
        texts[row * candidates.width], nlls[row, 0] = mark["caption"], own[0].mean_nll if nll is None else nll
    drafts = drafter.describe(images, replace(candidates, texts=texts, mean_nll=nlls), known, cache.texts)

    is_ok, confidence = np.array([mark["mark"] == "ok" for mark in marks]), np.array([d.confidence for d in drafts])
    area = mannwhitneyu(confidence[is_ok], confidence[~is_ok]).statistic / is_ok.sum() / (~is_ok).sum()
    print(f"{is_ok.sum()} of {len(marks)} are ok. The AUROC of the confidence is {area:.3f}")
    for flag in sorted({flag for draft in drafts for flag in draft.flags}):
        has = np.array([flag in draft.flags for draft in drafts])
        counts = (f"{(~is_ok[some]).sum()} of {some.sum()}" for some in (has, ~has))
        print("{}: {} flagged drafts are wrong, and {} others".format(flag, *counts))


if __name__ == "__main__":
    main()
