"""An image's graph, its caption's, and the transport between them, as a drawing."""

from dataclasses import dataclass, field

from rich.cells import cell_len

from fewcap.graphs.comparison import Comparison
from fewcap.report.rendering import render

ROW, TOP = 26, 64  # pixels from one node to the next, and above the first
LINE_LENGTH = 38  # of the caption, where a Chinese character counts as two
LEAST_FLOW = 0.004  # of all the mass; thinner bands are not drawn


@dataclass(frozen=True)
class Explanation:
    """What `Model.explain` returns. It draws itself in a notebook."""

    caption: str
    distance: float
    unsupported: list[str]  # the caption's names, objects and attributes that nothing supports
    _picture: str = field(repr=False)  # a data URL
    _comparison: Comparison = field(repr=False)

    @property
    def left_out(self) -> list[str]:
        """The things in the image that the caption does not name."""
        return [node.name for node in self._comparison.image.nodes if node.marked]

    def svg(self) -> str:
        _, image, sentence, plan, pieces = self._comparison
        shown = [n for n, node in enumerate(image.nodes) if n < 12 or node.marked or sum(plan[n]) > 0.03]
        # Each of the image's nodes is put near the caption's node that takes most of it, so that few bands cross.
        shown.sort(key=lambda n: plan[n].index(max(plan[n])) if plan[n] else 0)
        height = ROW * max(len(shown), len(sentence.nodes))
        left = {n: TOP + height * (place + 0.5) / len(shown) for place, n in enumerate(shown)}
        right = {n: TOP + height * (n + 0.5) / len(sentence.nodes) for n in range(len(sentence.nodes))}
        lines = _wrap(pieces)
        return str(
            render(
                "explanation.svg",
                explanation=self,
                picture=self._picture,
                lines=lines,
                columns=[(image, left), (sentence, right)],
                bands=[
                    (left[n], right[m], flow) for n in shown for m, flow in enumerate(plan[n]) if flow >= LEAST_FLOW
                ],
                height=max(TOP + height + 50, 450 + 22 * len(lines)),
            )
        )

    def html(self) -> str:
        return str(render("explanation.html", explanation=self))

    def _repr_svg_(self) -> str:
        return self.svg()


def _wrap(pieces: list[tuple[str, bool]]) -> list[list[tuple[str, bool]]]:
    """Break the caption into lines, keeping punctuation with its word."""
    lines: list[list[tuple[str, bool]]] = [[]]
    for piece, marked in pieces:
        if piece.strip()[:1].isalnum() and cell_len("".join(text for text, _ in lines[-1]) + piece) > LINE_LENGTH:
            lines.append([])
        if piece.startswith(" "):
            lines[-1].append((" ", False))
        lines[-1].append((piece.removeprefix(" "), marked))
    return lines
