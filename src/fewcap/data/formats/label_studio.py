"""Label Studio's JSON export: a task for each image, whose annotations hold what people typed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any


def is_task(value: Any) -> bool:
    return (
        isinstance(value, dict) and isinstance(value.get("data"), dict) and isinstance(value.get("annotations"), list)
    )


def as_records(tasks: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """A record for each task, with a field for each text area. If no task has two areas, the area is the caption."""
    typed = [_typed(task) for _, task in tasks]
    areas = list(dict.fromkeys(area for texts in typed for area in texts))
    records, has_one = [], all(len(texts) < 2 for texts in typed)
    for (where, task), texts in zip(tasks, typed, strict=True):
        caption = {"caption": next(iter(texts.values()), [])} if has_one else {}
        records.append((where, task["data"] | {area: texts.get(area, []) for area in areas} | caption))
    return records


def _typed(task: dict[str, Any]) -> dict[str, list[Any]]:
    """The text that people typed, by text area. Model predictions and text about a region are left out."""
    texts: dict[str, list[Any]] = defaultdict(list)
    for annotation in _objects(task["annotations"]):
        for result in _objects(None if annotation.get("was_cancelled") else annotation.get("result")):
            value = result.get("value")
            if result.get("type") == "textarea" and isinstance(value, dict) and not {"x", "points"} & value.keys():
                text = value.get("text")
                texts[str(result.get("from_name"))] += text if isinstance(text, list) else [text]
    return texts


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    return (item for item in (value if isinstance(value, list) else []) if isinstance(item, dict))
