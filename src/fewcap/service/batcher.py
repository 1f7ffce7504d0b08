"""Captioning together the images that arrive while the model is busy."""

import queue
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from fewcap.data.authorship.drafts import Draft
from fewcap.data.images.decoding import BadImage
from fewcap.model.model import Model
from fewcap.runtime.progress import watching

MOST = 32  # images in a batch, which bounds the wait of one that just misses it


class _Task(NamedTuple):
    image: bytes
    context: Mapping[str, str]
    result: Future[Draft | BadImage]


class Batcher:
    """One thread runs the model. It never waits for a batch to fill, so a lone request is not delayed."""

    def __init__(self, model: Model) -> None:
        self._model, self._tasks = model, queue.SimpleQueue[_Task | None]()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._tasks.qsize()

    def draft(self, images: Sequence[bytes], context: Mapping[str, str]) -> list[Draft | BadImage]:
        tasks = [_Task(image, context, Future()) for image in images]
        for task in tasks:
            self._tasks.put(task)
        return [task.result.result() for task in tasks]

    def close(self) -> None:
        """Once those that wait are done."""
        self._tasks.put(None)
        self._thread.join()

    def _work(self) -> None:
        with watching(lambda *_: None):
            while True:
                batch = [self._tasks.get()]
                batch += [self._tasks.get() for _ in range(min(self.waiting, MOST - 1))]
                self._answer([task for task in batch if task])
                if None in batch:
                    return

    def _answer(self, batch: Sequence[_Task]) -> None:
        try:
            drafts = self._model.draft([one.image for one in batch], [one.context for one in batch], errors="return")
        except Exception as error:  # the thread must live on, and one request's fault must not be another's
            if len(batch) == 1:
                batch[0].result.set_exception(error)
            else:
                for task in batch:
                    self._answer([task])
        else:
            for task, draft in zip(batch, drafts, strict=True):
                task.result.set_result(draft)
