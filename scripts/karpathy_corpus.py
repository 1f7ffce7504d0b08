"""Print the captions of a Karpathy file's training images, as a corpus for another data set.

python scripts/karpathy_corpus.py dataset_flickr30k.json > corpus.txt
"""

import sys
from pathlib import Path

from fewcap.data.formats import read_captions

entries = [entry for entry in read_captions(Path(sys.argv[1])).entries if entry.split == "train"]
sentences = sorted(" ".join(caption.split()) for entry in entries for caption in entry.captions)
sys.stdout.buffer.write("".join(f"{sentence}\n" for sentence in sentences).encode())
