"""How often the audit's bound holds, with marks derived from people's captions. They are not people's judgements.

python scripts/audit_simulation.py FILE RUN

A test image's draft counts as right if its ROUGE-L against the image's captions in FILE is not in the lowest 30%.
Each of 1,000 draws marks a third of the drafts, and publishes the largest cut that passes each error rate.
"""

import random
import sys
from pathlib import Path
from statistics import fmean, quantiles

from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.formats import read_captions
from fewcap.metrics.scores import measure
from fewcap.runs.auditing.bound import cuts
from fewcap.runs.draft_store import TEST_CAPTIONS

if __name__ == "__main__":
    references = {entry.image: entry.captions for entry in read_captions(Path(sys.argv[1])).entries}
    drafts = read_drafts(Path(sys.argv[2]) / TEST_CAPTIONS)
    scores = {name: measure({0: d.caption}, {0: references[name]})["ROUGE-L"].score for name, d in drafts.items()}
    least = quantiles(scores.values(), n=10)[2]
    right, ranked = (
        {name: score > least for name, score in scores.items()},
        sorted(drafts, key=lambda n: -drafts[n].confidence),
    )
    draw = random.Random(0)
    audits = [
        cuts(ranked, {name: right[name] for name in draw.sample(ranked, len(ranked) // 3)}, 1) for _ in range(1000)
    ]
    for rate in (0.2, 0.3, 0.4):
        chosen = [next((cut.unchecked for cut in found if cut.bound <= rate), []) for found in audits]
        held = fmean(sum(not right[name] for name in names) <= rate * len(names) for names in chosen)
        print(f"{rate:.0%} holds in {held:.1%} of draws, publishing {fmean(map(len, chosen)):.0f} of {len(ranked)}")
