"""Undescribed images that were deleted after a run began. The run keeps their places, so its checkpoints still fit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewcap.data.collection.items import Item
from fewcap.data.collection.splits import Split
from fewcap.data.images.digests import Content, content_of

Manifest = Mapping[str, Mapping[str, Any]]  # by name


def manifest_of(folder: Path, split: Split) -> Manifest:
    """What a run must know of its undescribed images once their files have gone."""
    unseen = {item.name for item in split.unseen}
    return {
        item.name: {"content": content_of(folder / item.name)}
        | ({"unseen": item.split} if item.name in unseen else {})
        | ({"context": item.context} if item.context else {})
        for item in split.undescribed + split.unseen
    }


def restored(roll: Manifest, folder: Path, items: list[Item], split: Split) -> tuple[list[Item], dict[Path, Content]]:
    """The items with the deleted ones back among them, and what those held. `split` is of the items."""
    present, judged = {item.name for item in items}, (split.held_out + split.test)[0].picture
    gone = {name: facts for name, facts in roll.items() if name not in present and not (folder / name).exists()}
    back = [
        # An unseen training image was a copy of one that judges.
        Item(
            name,
            [],
            facts.get("unseen", "train"),
            judged if facts.get("unseen") == "train" else None,
            context=facts.get("context", {}),
        )
        for name, facts in gone.items()
    ]
    contents = {folder / name: Content(*facts["content"]) for name, facts in gone.items()}
    return sorted(items + back, key=lambda item: item.name), contents
