"""The official SPICE, for users who have its jars and a Java old enough to run it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from fewcap.metrics import java
from fewcap.metrics.tally import Tally, mean_of
from fewcap.runtime.errors import FewcapError

CORENLP = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
JAVA_VERSIONS = range(8, 15)  # Java 15 dropped the JavaScript engine that SPICE writes its results with
STARTING_SECONDS, SECONDS_A_WORD = 600, 0.1


def requirements() -> tuple[str, list[Path]]:
    """Java, and the class path. An error names all that is lacking."""
    program, folder = java.find_java(), java.scorer_folder("spice")
    places = [
        Path(place).expanduser() for place in (os.environ.get("FEWCAP_CORENLP"), folder and folder / "lib") if place
    ]
    corenlp = next((place for place in places if all((place / jar).is_file() for jar in CORENLP)), None)
    version = java.java_version(program) if program else None
    lacking = []
    if version not in JAVA_VERSIONS:
        lacking.append("Java 8 or 11, in JAVA_HOME or on the path" + (f" (this is Java {version})" if version else ""))
    if not folder:
        lacking.append(java.INSTALL)
    if not corenlp:
        lacking.append(f"{' and '.join(CORENLP)} from Stanford, in the folder that FEWCAP_CORENLP names")
    if lacking or not (program and folder and corenlp):
        raise FewcapError(f"SPICE needs {'; and '.join(lacking)}. --graph-f gives a similar score with no Java")
    return program, [jar.absolute() for jar in (folder / "spice-1.0.jar", *(corenlp / jar for jar in CORENLP))]


def spice(candidates: Sequence[Sequence[str]], references: Sequence[Sequence[Sequence[str]]]) -> Tally:
    program, jars = requirements()
    images = [
        {"image_id": number, "test": " ".join(candidate), "refs": [" ".join(tokens) for tokens in group]}
        for number, (candidate, group) in enumerate(zip(candidates, references, strict=True))
    ]
    text = json.dumps(images)
    arguments = ["-Xmx8G", "-cp", os.pathsep.join(map(str, jars)), "edu.anu.spice.SpiceScorer", "in.json"]
    with TemporaryDirectory() as name:
        scratch, seconds = Path(name), STARTING_SECONDS + SECONDS_A_WORD * text.count(" ")
        (scratch / "in.json").write_text(text)
        java.run_java("SPICE", program, [*arguments, "-out", "out.json", "-silent"], scratch, seconds)
        try:
            results = json.loads((scratch / "out.json").read_bytes())
            scores = {int(result["image_id"]): result["scores"]["All"]["f"] for result in results}
            return mean_of([float(scores[number] or 0) for number in range(len(images))])  # null with no tuples
        except (OSError, ValueError, KeyError, TypeError):
            raise FewcapError("SPICE did not give a score for each image") from None
