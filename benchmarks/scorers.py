"""The scores and the reward against pycocoevalcap."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

import fewcap
from benchmarks.materials import Materials
from benchmarks.timing import Row, faster, race, within
from fewcap.metrics.cider import CiderD


def scores(materials: Materials) -> Iterator[Row]:
    """Ours includes tokenising, and the peer's does not."""
    candidates, references = materials.scored

    def peer() -> list[float]:
        bleu = Bleu().compute_score(references, candidates, verbose=0)[0]
        return [*bleu, *(scorer().compute_score(references, candidates)[0] for scorer in (Rouge, Cider))]

    ours, theirs = race([lambda: fewcap.score(candidates, references), peer], 7)
    gap = np.abs(np.array([*ours.result.values()]) - 100 * np.array(theirs.result)).max()
    yield faster("BLEU, ROUGE-L and CIDEr-D", ours.seconds, theirs.seconds, within("scores", gap, 1e-3))


def reward(materials: Materials) -> Iterator[Row]:
    """As in training, our references are indexed beforehand. The peer has no way to keep them."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    ids = [
        [[[numbers[word] for word in text.split()] for text in part[image]] for image in materials.scored[0]]
        for part in materials.scored
    ]
    texts = [{n: [" ".join(map(str, caption)) for caption in group] for n, group in enumerate(part)} for part in ids]
    scorer, captions = CiderD(ids[1]), [group[0] for group in ids[0]]
    ours, theirs = race([lambda: scorer.scores(captions), lambda: Cider().compute_score(texts[1], texts[0])[1]], 7)
    gap = np.abs(ours.result - theirs.result).max()
    yield faster("CIDEr-D reward on token ids", ours.seconds, theirs.seconds, within("rewards", gap, 1e-6))
