"""Single requests through the `openai` package, and the count of what they cost."""

import atexit
import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from fewcap.runtime.progress import log
from fewcap.sources.endpoint.address import is_loopback, read_key, without_key
from fewcap.sources.endpoint.failures import NO_REQUESTS_LEFT, Cause, RequestFailed, from_status
from fewcap.sources.endpoint.prompts import Message
from fewcap.sources.endpoint.replies import CUT, NO_CAPTION, REFUSED

if TYPE_CHECKING:
    import httpx2
    import openai

RETRIES = 2
CONNECT_SECONDS = 5
EXIT_SECONDS = 30

_awaiting: WeakSet[threading.Thread] = WeakSet()  # the threads whose request the server is working on


class Connection:
    def __init__(self, url: str, model: str, most_requests: int | None) -> None:
        self.url, self.model, self.most_requests, self.key = url, model, most_requests, read_key()
        self.sent = self.prompt_tokens = self.completion_tokens = 0
        self._lock, self._call = threading.Lock(), threading.local()

    def complete(self, messages: Sequence[Message], seconds: float, stop: threading.Event) -> tuple[str, str]:
        """The reply's text, or else why the model gave none. Nothing is sent or retried once `stop` is set."""
        import openai

        self._call.stop = stop
        try:
            # The body comes as bytes, because servers differ too much for the package's typed reply.
            request, timeout = (
                {"model": self.model, "messages": messages},
                openai.Timeout(seconds, connect=CONNECT_SECONDS),
            )
            body = self._client.post("/chat/completions", body=request, cast_to=bytes, options={"timeout": timeout})
        except openai.APIStatusError as error:
            raise from_status(error.status_code, error.body, self.key) from None
        except openai.APITimeoutError:
            raise RequestFailed(Cause.TIMEOUT, "the server did not answer in time") from None
        except openai.APIConnectionError as error:
            reason = without_key(str(error.__cause__), self.key)
            message = f"the server cannot be reached ({reason}); check the address, and that the server is running"
            raise RequestFailed(Cause.SETUP, message) from None
        try:
            return self._read(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            message = "the server's reply is not a chat completion; check the address, which usually ends in /v1"
            raise RequestFailed(Cause.SETUP, message) from None

    def _read(self, body: dict[str, Any]) -> tuple[str, str]:
        if body.get("error"):  # LM Studio and some gateways report an error with status 200.
            raise from_status(200, body, self.key)
        usage = body.get("usage") or {}
        with self._lock:
            self.prompt_tokens += usage.get("prompt_tokens") or 0
            self.completion_tokens += usage.get("completion_tokens") or 0
        choice = (body["choices"] or [{}])[0]
        message, finish = choice.get("message") or {}, str(choice.get("finish_reason"))
        if message.get("refusal") or finish.startswith(("content_filter", "refusal")):
            return "", REFUSED
        if finish in ("length", "model_length", "error", "abort"):
            return "", CUT
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        unescaped = text.replace("\\", "")
        return (text, "") if without_key(unescaped, self.key) == unescaped else ("", NO_CAPTION)

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        hooks: dict[str, list[Any]] = {"request": [self._before_attempt], "response": [self._after_attempt]}
        # Images for a server on this machine must not travel through a proxy that the environment names.
        http = openai.DefaultHttpxClient(event_hooks=hooks, trust_env=not is_loopback(self.url))
        return openai.OpenAI(base_url=self.url, api_key="unused", max_retries=RETRIES, http_client=http)

    def _before_attempt(self, request: "httpx2.Request") -> None:
        """This runs for retries and redirects too, so nothing is sent that it has not checked and counted."""
        own, target = self._client.base_url, request.url
        if (target.scheme, target.netloc) != (own.scheme, own.netloc):
            other = without_key(f"{target.scheme}://{target.netloc.decode()}", self.key)
            raise RequestFailed(Cause.SETUP, f"the server redirects to {other}, and a redirect there is refused")
        if self._call.stop.is_set():
            raise RequestFailed(Cause.UNSENT, "the run was stopped")
        with self._lock:
            if self.most_requests is not None and self.sent >= self.most_requests:
                raise RequestFailed(Cause.UNSENT, NO_REQUESTS_LEFT)
            self.sent += 1
            _awaiting.add(threading.current_thread())
        request.extensions["trace"] = self._refund_if_unsent
        # The package fills headers from OPENAI_* variables, which are meant for another host.
        length = request.headers.get("Content-Length", "0")
        request.headers.clear()
        request.headers.update({"Host": own.netloc.decode(), "User-Agent": "fewcap", "Accept": "application/json"})
        request.headers.update({"Content-Type": "application/json", "Content-Length": length})
        if self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"

    def _refund_if_unsent(self, event: str, _: object) -> None:
        if event.endswith(("connect_tcp.failed", "start_tls.failed")):
            with self._lock:
                self.sent -= 1
                _awaiting.discard(threading.current_thread())

    def _after_attempt(self, response: "httpx2.Response") -> None:
        if not response.is_success:
            _awaiting.discard(threading.current_thread())
        if response.status_code == 500:
            # The package would retry this, but local servers give it for requests that they will never take.
            response.read()
            if (failure := from_status(500, _decoded(response), self.key)).cause is not Cause.UNAVAILABLE:
                raise failure


def _decoded(response: "httpx2.Response") -> Any:
    with suppress(ValueError):
        return response.json()
    return response.text


@atexit.register
def _wait_for_paid_answers() -> None:
    """Let the answers that are on their way reach the cache. A thread that only waits to retry is left behind."""

    def any_awaited() -> bool:
        return any(thread in _awaiting for thread in threading.enumerate())

    deadline = time.monotonic() + EXIT_SECONDS
    with suppress(KeyboardInterrupt):
        time.sleep(0.1 * any_awaited())  # A thread that has delivered its answer needs a moment to end.
        if any_awaited():
            log.warning("Waiting up to %d seconds for answers already requested (Ctrl+C skips this)", EXIT_SECONDS)
        while any_awaited() and time.monotonic() < deadline:
            time.sleep(0.05)
