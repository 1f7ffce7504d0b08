"""Chats, as LLaVA's, ShareGPT's and OpenAI's fine-tuning files hold them. The caption is the first answer."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

ANSWERERS = ("assistant", "gpt", "model", "bot")
_TAGGED = re.compile(r"<img>([^<>]+)</img>")  # Qwen-VL's way to name the image


def is_chat(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Mapping) and bool({"role", "from", "assistant"} & first.keys()) and "caption" not in first


def answer(turns: list[Any]) -> str | None:
    """The chat's first answer. Later answers are to follow-up questions, and do not describe the image."""
    for turn in filter(lambda turn: isinstance(turn, Mapping), turns):
        if isinstance(turn.get("assistant"), str):
            return str(turn["assistant"])
        if str(turn.get("role", turn.get("from"))).lower() in ANSWERERS:
            return " ".join(part["text"].strip() for part in _parts(turn) if isinstance(part.get("text"), str))
    return None


def with_images(record: Any) -> Any:
    """Add an "image" field to a record whose chat names its images within the turns."""
    if not isinstance(record, dict) or "image" in record:
        return record
    turns = [turn for value in record.values() if is_chat(value) for turn in value if isinstance(turn, Mapping)]
    parts = [part for turn in turns for part in _parts(turn)]
    images = [image for part in parts for key in ("image", "image_url", "path", "url") if (image := part.get(key))]
    images += [name for part in parts for name in _TAGGED.findall(str(part.get("text")))]
    return record | {"image": images} if images else record


def _parts(turn: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    content = turn.get("content", turn.get("value", turn.get("text")))
    for part in content if isinstance(content, list) else [content]:
        yield part if isinstance(part, Mapping) else {"text": part}
