"""Finding the masks that training tools keep beside their images."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

import numpy as np

from fewcap.data.checks.problems import Kind, Problem

GREY_LEVELS = 4  # the most that a grey picture's colours differ
_IN_NAME = re.compile(r"[-_. ](mask|masklabel|matte|alpha|seg|depth)(?=\.\w+$)", re.IGNORECASE)
_FOLDER = re.compile(r"(?:^|/)((?:\w+[-_])?(?:masks?|mattes?|segmentations?|depths?)/)", re.IGNORECASE)


def mask_problems(undescribed: Iterable[str], thumbnails: Mapping[str, np.ndarray]) -> list[Problem]:
    """A mask is grey, and is named as another image is, but for a word such as "mask" in its name or its folder's."""
    marked = {name: word for name in thumbnails if (word := _IN_NAME.search(name) or _FOLDER.search(name))}
    stems = {PurePosixPath(name).stem: name for name in thumbnails if name not in marked} if marked else {}
    problems = []
    for name in filter(marked.__contains__, undescribed):
        bare = PurePosixPath(_IN_NAME.sub("", name))
        if (image := stems.get(bare.stem)) and np.ptp(thumbnails[name], axis=2).max() <= GREY_LEVELS:
            word = marked[name]
            pattern = f"*{word[0]}{bare.suffix}" if word.re is _IN_NAME else word[1]
            problems.append(Problem(Kind.MASK, name, f"of {image}; to leave such out, give --exclude '{pattern}'"))
    return problems
