"""Finding copies of the same picture, in time proportional to the number of images."""

from collections.abc import Iterator, Mapping

import numpy as np

SIDE = 16
# Between two copies' thumbnails: the most that the root mean square difference can be, as a share of their contrast,
# and the most that any one value can differ.
COPY_SHARE, COPY_LEVELS = 0.08, 12
ORDERS, NEIGHBOURS = 16, 16  # each image is compared with its next neighbours in several sort orders
AT_ONCE = 4096  # images or pairs


def find_copies(thumbnails: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Map each copy, even a resized or re-encoded one, to the first image that shows the same picture."""
    from scipy.sparse import coo_array  # slow to import, and most commands never need it
    from scipy.sparse.csgraph import connected_components

    numbers: dict[bytes, int] = {}
    distinct = [numbers.setdefault(thumbnail.tobytes(), len(numbers)) for thumbnail in thumbnails.values()]
    if not (count := len(numbers)):
        return {}
    pictures = np.frombuffer(b"".join(numbers), np.uint8).reshape(count, SIDE, SIDE, 3)
    parts = [pictures[start : start + AT_ONCE] for start in range(0, count, AT_ONCE)]
    allowed = COPY_SHARE**2 * np.concatenate([part.var((1, 2)).mean(1) for part in parts])  # a mean square
    blocks = pictures.reshape(count, 4, SIDE // 4, 4, SIDE // 4, 3).mean((2, 4), np.float32).reshape(count, -1)
    brightness, groups = blocks.mean(1), np.arange(count)
    for order in _orders(parts, pictures.mean(0, np.float32)):
        pairs, ordered = [np.empty((0, 2), int)], blocks[order]
        for step in range(1, min(NEIGHBOURS + 1, count)):
            one, other, gaps = order[:-step], order[step:], ordered[:-step] - ordered[step:]
            most = allowed[np.where(brightness[one] <= brightness[other], one, other)]  # by the darker one's contrast
            # Blocks' means differ by no more than the values do, so only pictures near in those are compared.
            near = (np.einsum("ij,ij->i", gaps, gaps) <= gaps.shape[1] * most + 1e-3) & (groups[one] != groups[other])
            pairs += _alike(pictures, np.stack([one[near], other[near]], axis=1), most[near])
        joined = groups[np.concatenate(pairs)].astype(np.int32)  # SciPy 1.11 takes no wider indices
        links = coo_array((np.ones(len(joined)), (joined[:, 0], joined[:, 1])), shape=(count, count))
        groups = connected_components(links, directed=False)[1][groups]
    heads: dict[int, str] = {}
    firsts = {name: heads.setdefault(groups[number], name) for name, number in zip(thumbnails, distinct, strict=True)}
    return {name: first for name, first in firsts.items() if first != name}


def _orders(parts: list[np.ndarray], mean: np.ndarray) -> Iterator[np.ndarray]:
    """Sort orders that bring similar pictures together, by which side of 64 random planes each is on."""
    planes = np.random.default_rng(0).standard_normal((mean.size, ORDERS * 64), np.float32)
    sides = [np.packbits((part - mean).reshape(len(part), -1) @ planes > 0, axis=1) for part in parts]
    for codes in np.concatenate(sides).view(">u8").T:
        yield np.argsort(codes, kind="stable")


def _alike(pictures: np.ndarray, pairs: np.ndarray, allowed: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(pairs), AT_ONCE):
        some, most = pairs[start : start + AT_ONCE], allowed[start : start + AT_ONCE]
        gaps = np.abs(pictures[some[:, 0]].astype(np.int16) - pictures[some[:, 1]]).reshape(len(some), -1)
        close = gaps.max(1) <= COPY_LEVELS
        yield some[close][np.square(gaps[close]).mean(1) <= most[close]]
