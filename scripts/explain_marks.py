"""How often the marks of `fewcap explain` agree with people's captions.

    python scripts/explain_marks.py ../shared/data/flickr8k/bench.json test RUN

Each image is explained with its first caption, and with another image's. A thing counts as shown if any of the image's
own captions names it.
"""

import json
import random
import sys
from pathlib import Path
from statistics import fmean

import fewcap
from fewcap.languages.graph import Kind
from fewcap.languages.table import ENGLISH

file, model = Path(sys.argv[1]), fewcap.load(sys.argv[3])
images = [image for image in json.loads(file.read_bytes())["images"] if image["split"] == sys.argv[2]]
images = random.Random(0).sample(images, min(len(images), 200))
own, foreign, left_out = [], [], []
for image, other in zip(images, images[1:] + images[:1], strict=True):
    texts = [sentence["raw"] for sentence in [*image["sentences"], other["sentences"][0]]]
    named = [{name for name, kind in graph.nodes.items() if kind != Kind.RELATION} for graph in ENGLISH.graphs(texts)]
    shown, path = set().union(*named[:-1]), file.parent / "images" / image["filename"]
    true, false = model.explain(path, texts[0]), model.explain(path, texts[-1])
    own += [name in true.unsupported for name in named[0]]
    foreign += [name in false.unsupported for name in named[-1] - shown]
    left_out += [name in shown for name in true.left_out]
print(f"Marked unsupported: {fmean(own):.0%} of the things in its own caption, and {fmean(foreign):.0%} in another's")
print(
    f"Marked left out: {len(left_out) / len(images):.1f} things an image, and {fmean(left_out):.0%} of them are shown"
)
