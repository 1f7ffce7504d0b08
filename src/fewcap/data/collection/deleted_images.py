"""Undescribed images that were deleted after a run began. The run still lists them, so that it can resume."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewcap.data.collection.items import Item
from fewcap.data.collection.splits import Split
from fewcap.data.images.digests import Content, content_of

Manifest = Mapping[str, Mapping[str, Any]]  # by name


def manifest_of(folder: Path, split: Split) -> Manifest:
    """Record enough about each undescribed image for the run to resume if its file is deleted."""
    unseen = {item.name for item in split.unseen}
    return {
        item.name: {"content": content_of(folder / item.name)}
        | ({"unseen": item.split} if item.name in unseen else {})
        | ({"context": item.context} if item.context else {})
        for item in split.undescribed + split.unseen
    }


def with_deleted_images(
    manifest: Manifest, folder: Path, items: list[Item], split: Split
) -> tuple[list[Item], dict[Path, Content]]:
    """Add the deleted images back to `items`, and give their recorded contents. `split` was made from `items`."""
    present, judged = {item.name for item in items}, (split.held_out + split.test)[0].picture
    gone = {name: facts for name, facts in manifest.items() if name not in present and not (folder / name).exists()}
    back = [
        # A training image is unseen only if it is a copy of a held-out or test image.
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
