"""Asking a large model about many images: concurrently, within a budget, and never twice."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlsplit

from fewcap.data.images.decoding import BadImage
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.sources.endpoint.address import base_url, without_key
from fewcap.sources.endpoint.cache import ReplyCache, lock_of, read_reply, write_reply
from fewcap.sources.endpoint.connection import Connection
from fewcap.sources.endpoint.failures import NO_REQUESTS_LEFT, Cause, RequestFailed
from fewcap.sources.endpoint.health import Health
from fewcap.sources.endpoint.prompts import Message, Question, Style, conversations, readable
from fewcap.sources.endpoint.replies import Answer, failed, parse

__all__ = ["NO_REQUESTS_LEFT", "Answer", "Endpoint"]

CONCURRENCY = 4  # A hosted service allows more, but a local server would only queue them.
CONCURRENCY_VARIABLE = "FEWCAP_CONCURRENCY"


class Endpoint:
    """One model at one address. Several threads may use it at once, and they share its budget and concurrency."""

    def __init__(self, url: str, model: str, most_requests: int | None = None, concurrency: int = CONCURRENCY) -> None:
        url, given = base_url(url), os.environ.get(CONCURRENCY_VARIABLE) or str(concurrency)
        if not model.strip():
            raise FewcapError("an endpoint needs the name of a model")
        if not given.isdecimal() or int(given) < 1:
            raise FewcapError(f"{CONCURRENCY_VARIABLE} must be a whole number above 0, not {given!r}")
        self.host, self.model, self.concurrency = urlsplit(url).netloc, model, int(given)
        self._connection, self._cache = Connection(url, model, most_requests), ReplyCache(url, model)
        self._health = Health(self.concurrency)
        self._slots, self._first = threading.Semaphore(self.concurrency), threading.Lock()
        self._took_several_images = False

    @property
    def sent(self) -> int:
        """The number of HTTP requests that have reached the server, with retries and those that failed."""
        return self._connection.sent

    @property
    def remaining(self) -> int | None:
        most = self._connection.most_requests
        return None if most is None else max(0, most - self.sent)

    def cached(self, style: Style, question: Question) -> Answer | None:
        with suppress(BadImage):
            return self._recall(style, [self._cache.entry(messages) for messages in conversations(style, question)])
        return None

    def ask(self, style: Style, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        """Yield each question's index with its answer, as they arrive. The budget goes to the earliest questions.

        Once the iterator is closed nothing more is sent, and answers that are on their way still reach the cache.
        """
        _ = style.turns  # An unreadable example is an error, where an unreadable question is only a failure.
        results: SimpleQueue[tuple[int, Answer | BaseException]] = SimpleQueue()
        stop, started = threading.Event(), 0

        def work(index: int) -> None:
            try:
                results.put((index, self._answer(style, questions[index], stop)))
            except BaseException as error:
                results.put((index, error))

        try:
            for finished in range(len(questions)):
                while started < min(len(questions), finished + self._window()):
                    # A pool's threads would hold up the exit for as long as a server told them to wait.
                    threading.Thread(target=work, args=(started,), daemon=True).start()
                    started += 1
                index, result = results.get()
                if isinstance(result, BaseException):
                    raise result
                yield index, result
        finally:
            stop.set()

    def show(self, style: Style, question: Question) -> str:
        messages = conversations(style, question)[-1 if self._cache.takes_one_image() else 0]
        text = f"POST {self._connection.url}/chat/completions\nmodel: {self.model}\n\n{readable(messages)}"
        return without_key(text, self._connection.key)

    def usage(self) -> str:
        read, written = self._connection.prompt_tokens, self._connection.completion_tokens
        sent = f"Sent {self.sent:,} request{'' if self.sent == 1 else 's'} to {self.host}"
        return f"{sent}, which took {read:,} input and {written:,} output tokens." if read + written else f"{sent}."

    def _window(self) -> int:
        """How many questions to have under way. Those without a slot prepare their images meanwhile."""
        wanted, remaining = 2 * self.concurrency if self._health.has_answered else 1, self.remaining
        return wanted if remaining is None else max(1, min(wanted, remaining))

    def _recall(self, style: Style, entries: Sequence[Path]) -> Answer | None:
        for entry in entries:
            if (answer := parse(read_reply(entry), style)).captions:
                self._health.has_cached_answers = True
                return answer
        return None

    def _answer(self, style: Style, question: Question, stop: threading.Event) -> Answer:
        try:
            forms = conversations(style, question)
        except BadImage as error:
            return failed(f"the image cannot be read ({error.reason})")
        entries = [self._cache.entry(messages) for messages in forms]
        with lock_of(entries[-1]):
            if answer := self._recall(style, entries):
                return answer
            if self.remaining == 0:
                return failed(NO_REQUESTS_LEFT)
            self._cache.create()
            # Requests go one by one until the server has answered, so that a mistake costs only one.
            with self._first:
                if not self._health.has_answered:
                    return self._request(style, forms, entries, stop)
            with self._slots:
                return self._request(style, forms, entries, stop)

    def _request(
        self, style: Style, forms: Sequence[list[Message]], entries: Sequence[Path], stop: threading.Event
    ) -> Answer:
        started = time.monotonic()
        try:
            self._health.check()
            form, (reply, failure) = self._complete(forms, stop)
        except RequestFailed as error:
            if self._health.failed(error, time.monotonic() - started):
                raise FewcapError(f"{self._connection.url}, model {self.model!r}: {error}") from None
            return failed(str(error))
        self._health.answered(time.monotonic() - started)
        answer = failed(failure) if failure else parse(reply, style)
        if answer.captions:
            write_reply(entries[form], reply)
        return answer

    def _complete(self, forms: Sequence[list[Message]], stop: threading.Event) -> tuple[int, tuple[str, str]]:
        """Which form of the request the server took, and its reply."""
        seconds = self._health.time_limit
        if len(forms) == 1 or self._cache.takes_one_image():
            return -1, self._connection.complete(forms[-1], seconds, stop)
        try:
            reply = self._connection.complete(forms[0], seconds, stop)
        except RequestFailed as error:
            if not (error.cause is Cause.TOO_MUCH or (error.cause is Cause.REJECTED and not self._took_several_images)):
                raise
            reply = self._connection.complete(forms[-1], seconds, stop)
            if not self._cache.takes_one_image():
                log.warning("Sending only the captions of the examples, since with their images %s", error)
                self._cache.remember_one_image()
            return -1, reply
        self._took_several_images = True
        return 0, reply
