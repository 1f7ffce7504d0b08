"""METEOR 1.5. Its own jar aligns each caption; the counts that it gives are pooled here, as it pools them."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fewcap.metrics import java
from fewcap.metrics.tally import Tally
from fewcap.runtime.errors import FewcapError

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75  # its parameters for English
WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # of exact, stem, synonym and paraphrase matches
STARTING_SECONDS, SECONDS_A_WORD = 300, 0.01

# The jar's counts. In each pair, the candidate's comes first and the reference's second.
LENGTHS, FUNCTION_WORDS, STAGES, CHUNKS, MATCHED, COUNTS = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23), 23


def requirements() -> tuple[str, Path]:
    """Java, and the folder of the jar."""
    program, folder = java.find_java(), java.scorer_folder("meteor")
    if not program or not folder:
        lacking = [need for need, found in (("Java 8 or later", program), (java.INSTALL, folder)) if not found]
        raise FewcapError(f"METEOR needs {' and '.join(lacking)}")
    return program, folder.absolute()


def meteor(candidates: Sequence[Sequence[str]], references: Sequence[Sequence[Sequence[str]]]) -> Tally:
    program, folder = requirements()
    lines = [
        " ||| ".join(["SCORE", *(" ".join(tokens).replace("|||", "") for tokens in (*group, candidate))]) + " \n"
        for candidate, group in zip(candidates, references, strict=True)
    ]
    text = "".join(lines)
    # Left to itself, the jar misreads a space or an accent in the path of its paraphrase table.
    table = ["-a", str(folder / "data" / "paraphrase-en.gz")]
    arguments = ["-Xmx2G", "-jar", str(folder / "meteor-1.5.jar"), "-", "-", "-stdio", "-l", "en", "-norm", *table]
    with TemporaryDirectory() as scratch:
        seconds = STARTING_SECONDS + SECONDS_A_WORD * text.count(" ")
        said = java.run_java("METEOR", program, arguments, Path(scratch), seconds, text).stdout
    try:
        counts = np.array(said.split(), float).reshape(len(lines), COUNTS)
    except ValueError:
        raise FewcapError(f"METEOR did not give counts for each image; it began {said[:100]!r}") from None
    counts[(counts[:, MATCHED] == counts[:, LENGTHS]).all(1) & (counts[:, CHUNKS] == 1), CHUNKS] = 0  # a perfect match
    return Tally(counts, _formula)


def _formula(sums: np.ndarray) -> np.ndarray:
    stages = sums[..., STAGES].reshape(*sums.shape[:-1], len(WEIGHTS), 2, 2)  # stage, content or function, side
    matched = np.einsum("...mks,m,k->...s", stages, WEIGHTS, [DELTA, 1 - DELTA])
    lengths = DELTA * (sums[..., LENGTHS] - sums[..., FUNCTION_WORDS]) + (1 - DELTA) * sums[..., FUNCTION_WORDS]
    with np.errstate(invalid="ignore", divide="ignore"):  # with no match the score is 0
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        fragmentation = sums[..., CHUNKS] / sums[..., MATCHED].mean(-1)
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))
