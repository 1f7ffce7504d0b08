"""Reading an image's split from the name of its folder or shard, as Hugging Face does."""

import re
from collections.abc import Iterable
from posixpath import dirname

SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}


def split_among(name: str) -> str | None:
    """The split that any word of the name gives, as in "test-00000-of-00001.parquet"."""
    return next((SPLITS[word] for word in re.split(r"[^a-z]+", name.lower()) if word in SPLITS), None)


def splits_by_folder(images: Iterable[str]) -> dict[str, str]:
    """The split of each image under a folder such as "test" or "train2017". The outermost folder decides.

    A name with other words too needs a matching folder: "test_images" counts if there is a "train_images", and
    "test site" alone does not.
    """
    names = list(images)
    paths = {folder: folder.lower().split("/") for folder in set(map(dirname, names))}
    parts = {part for path in paths.values() for part in path}
    families = {_family(part) for part in parts if split_among(part) == "train"}
    families &= {_family(part) for part in parts if split_among(part) not in ("train", None)}
    splits = {part: split_among(part) for part in parts if _family(part) in {"*", *families}}
    found = {folder: next(filter(None, map(splits.get, path)), None) for folder, path in paths.items()}
    return {name: split for name in names if (split := found[dirname(name)])}


def _family(part: str) -> str:
    return " ".join("*" if word in SPLITS else word for word in re.findall(r"[^\W\d_]+", part))
