"""Search for the one caption with the best CIDEr-D on a split, which any real system should beat.

    python scripts/constant_caption.py ../shared/data/flickr8k/bench.json test

It starts from the best of that split's own references, and changes a word at a time while the score rises.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize

images = [image for image in json.loads(Path(sys.argv[1]).read_bytes())["images"] if image["split"] == sys.argv[2]]
references = [[tuple(tokenize(sentence["raw"])) for sentence in image["sentences"]] for image in images]
scorer, captions = CiderD(references), [caption for group in references for caption in group]
common = [word for word, _ in Counter(word for caption in captions for word in caption).most_common(40)]


def score(caption: tuple[str, ...]) -> float:
    return 100 * float(scorer.scores([caption] * len(images)).mean())


best, last = max(captions, key=score), None
while best != last:
    middles = [(), *((word,) for word in common)]
    edits = [best[:n] + middle + best[n + cut :] for n in range(len(best) + 1) for cut in (0, 1) for middle in middles]
    best, last = max([best, *edits], key=score), best
print(f"{score(best):.1f}  {' '.join(best)}")
