"""What one model at one address has answered, with a file for each request."""

import hashlib
import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import write_json
from fewcap.sources.endpoint.prompts import Message

# After this long a server is offered several images again, since its owner may have raised its limits.
ONE_IMAGE_SECONDS = 24 * 3600

_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_locks_guard = threading.Lock()


class ReplyCache:
    def __init__(self, url: str, model: str) -> None:
        self._folder = cache_root() / "answers" / _digest([url, model])[:32]
        self._one_image = self._folder / "one_image"

    def entry(self, messages: Sequence[Message]) -> Path:
        return self._folder / f"{_digest(messages)}.json"

    def create(self) -> None:
        """Call this before a request, so that no answer is paid for that has nowhere to go."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise FewcapError(f"{self._folder}: cannot keep answers here ({error.strerror})") from None

    def takes_one_image(self) -> bool:
        with suppress(OSError):
            return time.time() - self._one_image.stat().st_mtime < ONE_IMAGE_SECONDS
        return False

    def remember_one_image(self) -> None:
        self._one_image.touch()


def read_reply(entry: Path) -> str:
    """The reply, or nothing if the entry is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(entry.read_bytes())["reply"])
    return ""


def write_reply(entry: Path, reply: str) -> None:
    write_json(entry, {"reply": reply})


def lock_of(entry: Path) -> threading.Lock:
    """A thread holds this while it asks, so that another with the same request waits for its answer."""
    with _locks_guard:
        return _locks.setdefault(entry, threading.Lock())


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
