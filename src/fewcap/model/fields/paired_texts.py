"""How alike two fields' texts are, even in two languages, by the rows in which people wrote both.

Each text is expressed, by ridge regression on TF-IDF words, as a mix of those rows. The mixes are then compared.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fewcap.languages.names.words import keys_of
from fewcap.model.fields.schema import Row

MOST_ROWS, FEWEST_ROWS, RIDGE = 500, 10, 1.0
STEM = 5  # letters, so that a word's forms count as one


class PairedTexts:
    def __init__(self, rows: Sequence[Row], first: str, second: str) -> None:
        both = [row for row in rows if first in row and second in row][:MOST_ROWS]
        self._mixes = [_mixes([row[name] for row in both] * (len(both) >= FEWEST_ROWS)) for name in (first, second)]

    def cosine(self, first: str, second: str) -> float:
        known = [
            [mixes[s] for s in _stems(text) if s in mixes]
            for mixes, text in zip(self._mixes, (first, second), strict=True)
        ]
        if not all(known):
            return 0.0
        one, other = (np.sum(rows, axis=0) for rows in known)
        return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


def _mixes(texts: Sequence[str]) -> dict[str, np.ndarray]:
    """What each stem adds to a text's mix."""
    stems = list(map(_stems, texts))
    if not (counts := Counter(stem for some in stems for stem in some)):
        return {}
    rarity = np.log((len(texts) + 1) / np.array([*counts.values()]))
    vectors = np.array([[stem in some for stem in counts] for some in map(set, stems)]) * rarity
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    vectors -= vectors.mean(0)
    mixes = np.linalg.solve(vectors @ vectors.T + RIDGE * np.eye(len(texts)), vectors * rarity)
    return dict(zip(counts, mixes.T, strict=True))


def _stems(text: str) -> list[str]:
    return list(dict.fromkeys(key[:STEM] for key in keys_of(text)))
