"""For each run, the CIDEr-D of each fifth of its captions of a split, from the least confident to the most.

python scripts/confidence_fifths.py ../shared/data/flickr8k/bench.json test RUN...
"""

import sys
from pathlib import Path

import numpy as np

import fewcap
from fewcap.data.formats import read_captions
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize

file, split, *runs = sys.argv[1:]
entries = [entry for entry in read_captions(Path(file)).entries if entry.split == split]
scorer = CiderD([[tokenize(text) for text in entry.captions] for entry in entries])
for run in runs:
    drafts = fewcap.load(run).draft(Path(file).parent / "images" / entry.image for entry in entries)
    scores = 100 * scorer.scores([tokenize(draft.caption) for draft in drafts])
    order = np.argsort([draft.confidence for draft in drafts], kind="stable")
    fifths = [part.mean() for part in np.array_split(scores[order], 5)]
    print(run, *(f"{score:.1f}" for score in fifths), f"ratio {fifths[-1] / fifths[0]:.2f}")
