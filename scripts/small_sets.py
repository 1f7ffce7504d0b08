"""How much of a held-out score's excess over the test score is only the small size of the held-out set.

python scripts/small_sets.py ../shared/data/flickr8k/bench.json RUN...
"""

import random
import sys
from pathlib import Path
from statistics import fmean

from fewcap.data.formats import read_captions
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.runs.folder import TEST_CAPTIONS, read_metrics

DRAWS = 200


def tokens(path: Path) -> dict[str, list[list[str]]]:
    return {entry.image: [tokenize(text) for text in entry.captions] for entry in read_captions(path).entries}


if __name__ == "__main__":
    references, draw, rows = tokens(Path(sys.argv[1])), random.Random(0), []
    for run in map(Path, sys.argv[2:]):
        metrics, written = read_metrics(run), tokens(run / TEST_CAPTIONS)
        subsets = [draw.sample(sorted(written), metrics["images"]["held_out"]) for _ in range(DRAWS)]
        small = fmean(
            CiderD([references[n] for n in names]).scores([written[n][0] for n in names]).mean() for names in subsets
        )
        rows.append((metrics["held_out"]["CIDEr-D"], 100 * small, metrics["test"]["CIDEr-D"]))
    means = map(fmean, zip(*rows, strict=True))
    print("held-out {:.1f}, as few test images {:.1f}, all test images {:.1f}".format(*means))
