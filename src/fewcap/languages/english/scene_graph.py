"""The scene graph of a sentence."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SceneGraph:
    """Objects, their attributes and the relations between them, all by name and without repeats."""

    objects: tuple[str, ...] = ()
    attributes: tuple[tuple[str, str], ...] = ()  # (object, attribute)
    relations: tuple[tuple[str, str, str], ...] = ()  # (subject, relation, object)
