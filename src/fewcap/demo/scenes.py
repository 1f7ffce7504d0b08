"""Synthetic scenes of one coloured shape on a plain background, with captions."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from fewcap.runtime.storage import write_json_lines

SIDE = 224
COLOURS = {
    "red": (220, 35, 35),
    "orange": (250, 140, 20),
    "yellow": (250, 225, 30),
    "green": (35, 165, 60),
    "blue": (35, 85, 225),
    "purple": (135, 45, 190),
    "pink": (250, 140, 190),
    "brown": (125, 75, 35),
}
BACKGROUNDS = {"white": (250, 250, 250), "black": (12, 12, 12), "gray": (135, 135, 135)}


def _ring(radii: list[float]) -> list[tuple[float, float]]:
    angles = [2 * math.pi * n / len(radii) for n in range(len(radii))]
    return [(r * math.sin(angle), -r * math.cos(angle)) for r, angle in zip(radii, angles, strict=True)]


def _heart(t: float) -> tuple[float, float]:
    return math.sin(t) ** 3, (5 * math.cos(2 * t) + 2 * math.cos(3 * t) + math.cos(4 * t) - 13 * math.cos(t)) / 16


_ARM = [(-0.3, -1.0), (0.3, -1.0), (0.3, -0.3)]
OUTLINES: dict[str, list[tuple[float, float]]] = {
    "circle": _ring([0.9] * 60),
    "square": [(-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)],
    "triangle": _ring([1.1] * 3),
    "star": _ring([1.1, 0.45] * 5),
    "hexagon": _ring([1.0] * 6),
    "heart": [_heart(2 * math.pi * n / 60) for n in range(60)],
    "cross": [(x * c - y * s, x * s + y * c) for c, s in ((1, 0), (0, 1), (-1, 0), (0, -1)) for x, y in _ARM],
    "arrow": [(-1, -0.25), (0.2, -0.25), (0.2, -0.7), (1, 0), (0.2, 0.7), (0.2, 0.25), (-1, 0.25)],
}


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    captions: list[str]


def draw_scene(draw: random.Random) -> Scene:
    shape, colour, background = (draw.choice(list(names)) for names in (OUTLINES, COLOURS, BACKGROUNDS))
    scale = 2  # drawn large and then reduced, for smooth edges
    image = Image.new("RGB", (scale * SIDE, scale * SIDE), BACKGROUNDS[background])
    radius = draw.uniform(0.18, 0.32)
    x, y = (draw.uniform(radius + 0.08, 0.92 - radius) for _ in range(2))
    outline = [((x + radius * dx) * image.width, (y + radius * dy) * image.height) for dx, dy in OUTLINES[shape]]
    ImageDraw.Draw(image).polygon(outline, fill=COLOURS[colour])
    thing = f"{'an' if colour[0] in 'aeiou' else 'a'} {colour} {shape}"
    captions = [
        f"{thing.capitalize()} on a {background} background.",
        f"There is {thing} on a {background} background.",
        f"A {background} background with {thing}.",
    ]
    return Scene(image.reduce(scale), captions)


def write_scenes(images: Path, captions: Path, described: int, undescribed: int, test: int) -> dict[str, str]:
    """Write the missing scenes and their caption file. Return each scene's true caption."""
    draw = random.Random(0)
    scenes = {f"{number:03}.png": draw_scene(draw) for number in range(described + undescribed + test)}
    splits = ["train"] * described + [None] * undescribed + ["test"] * test
    captions.parent.mkdir(parents=True, exist_ok=True)
    if not captions.exists():
        rows = zip(scenes.items(), splits, strict=True)
        write_json_lines(
            captions, ({"image": n, "captions": s.captions, "split": part} for (n, s), part in rows if part)
        )
    images.mkdir(exist_ok=True)
    for name, scene in scenes.items():
        if not (images / name).exists():
            scene.image.save(partial := images / f".{name}")
            partial.replace(images / name)
    return {name: scene.captions[0] for name, scene in scenes.items()}
