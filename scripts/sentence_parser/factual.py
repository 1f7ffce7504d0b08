"""Reading FACTUAL's CSV files, and scoring graphs against them."""

import csv
import re
from pathlib import Path
from statistics import mean

from fewcap.languages.english.scene_graph import SceneGraph


def read(path: Path) -> list[tuple[str, SceneGraph]]:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["caption"], _graph(row["scene_graph"])) for row in csv.DictReader(file)]


def _graph(text: str) -> SceneGraph:
    objects, attributes, relations = [], [], []
    for fact in re.findall(r"\( (.*?) \)", text):
        subject, *rest = (part.strip() for part in fact.split(" , "))
        objects.append(subject)
        if rest and rest[0] == "is":
            attributes.append((subject, rest[1]))
        elif rest:
            objects.append(rest[1])
            relations.append((subject, rest[0], rest[1]))
    return SceneGraph(tuple(dict.fromkeys(objects)), tuple(attributes), tuple(relations))


def tuple_f1(found: list[SceneGraph], wanted: list[SceneGraph]) -> float:
    """Mean F1, times 100, by exact match of objects, (object, attribute) pairs and triples."""

    def facts(graph: SceneGraph) -> set[object]:
        return {*graph.objects, *graph.attributes, *graph.relations}

    pairs = zip(map(facts, found), map(facts, wanted), strict=True)
    return 100 * mean(2 * len(ours & theirs) / (len(ours) + len(theirs)) for ours, theirs in pairs)
