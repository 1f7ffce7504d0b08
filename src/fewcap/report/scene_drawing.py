"""A sentence's scene graph as SVG: attributes, objects and relations, in three columns."""

from collections.abc import Sequence

from fewcap.languages.english import scene_graph

ROW, GAP, MARGIN, LETTER = 34, 70, 8, 8  # pixels


class SceneGraph(scene_graph.SceneGraph):
    """What `fewcap.parse` gives: objects, attributes and relations. It draws itself in a notebook."""

    def _repr_svg_(self) -> str:
        return draw_scene_graph(self.objects, self.attributes, self.relations)


def draw_scene_graph(
    objects: Sequence[str], attributes: Sequence[tuple[str, str]], relations: Sequence[tuple[str, str, str]]
) -> str:
    from fewcap.report.rendering import render  # on use, to keep `import fewcap` quick

    objects = list(dict.fromkeys([*objects, *(a[0] for a in attributes), *(n for r in relations for n in r[::2])]))
    attributes = sorted(attributes, key=lambda pair: objects.index(pair[0]))
    columns = {"attribute": [a[1] for a in attributes], "object": objects, "relation": [r[1] for r in relations]}
    height, x = ROW * max(1, *map(len, columns.values())), MARGIN
    boxes: dict[tuple[str, int], tuple[int, int, int, str, str]] = {}
    for kind, names in columns.items():
        width = 16 + LETTER * max(map(len, names), default=0)
        for n, name in enumerate(names):
            boxes[kind, n] = x, round(height * (n + 0.5) / len(names)), width, name, kind
        x += (width + GAP) * bool(names)

    def arrow(start: tuple[str, int], end: tuple[str, int]) -> tuple[int, int, int, int]:
        (x, y, width, *_), (end_x, end_y, end_width, *_) = boxes[start], boxes[end]
        return (x + width, y, end_x, end_y) if x < end_x else (x, y + 4, end_x + end_width, end_y - 4)

    arrows = [arrow(("attribute", n), ("object", objects.index(owner))) for n, (owner, _) in enumerate(attributes)]
    for n, (subject, _, target) in enumerate(relations):
        arrows.append(arrow(("object", objects.index(subject)), ("relation", n)))
        arrows.append(arrow(("relation", n), ("object", objects.index(target))))
    width = max(x - GAP, 0) + MARGIN
    return str(render("scene_graph.svg", boxes=boxes.values(), arrows=arrows, width=width, height=height))
