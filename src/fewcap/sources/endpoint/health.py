"""Whether a server is worth asking, and for how long, from how it has answered so far."""

import threading
import time

from fewcap.sources.endpoint.failures import Cause, RequestFailed

LONGEST_WAIT = 600  # seconds, in which a server may have to load its model
SHORTEST_WAIT = 45
MOST_FAILURES = 3  # in a row, since one may be the fault of its image
SHORTEST_PAUSE = 30


class Health:
    def __init__(self, concurrency: int) -> None:
        self.has_answered = False
        self.has_cached_answers = False
        self._concurrency, self._lock = concurrency, threading.Lock()
        self._slowest = self._paused_until = 0.0
        self._failures, self._last_failure = 0, ""

    @property
    def time_limit(self) -> float:
        """The seconds to wait for an answer, which allow for a server that takes its requests one by one."""
        if not self.has_answered:
            return LONGEST_WAIT
        return min(LONGEST_WAIT, max(SHORTEST_WAIT, 2 * self._concurrency * self._slowest))

    def check(self) -> None:
        """Fail at once while the server is taken to be down."""
        if time.monotonic() < self._paused_until:
            raise RequestFailed(Cause.UNSENT, self._last_failure)

    def answered(self, seconds: float) -> None:
        with self._lock:
            self.has_answered, self._slowest = True, max(self._slowest, seconds)
            self._failures, self._paused_until = 0, 0.0

    def failed(self, failure: RequestFailed, seconds: float) -> bool:
        """Note a failure, and say whether it shows that this endpoint will not work at all."""
        if failure.cause in (Cause.UNSENT, Cause.FILTERED):
            return False
        with self._lock:
            self._failures, self._last_failure = self._failures + 1, str(failure)
            repeated = self._failures >= MOST_FAILURES
            # A second run starts with the images that failed before, so there a few failures prove nothing.
            hopeless = failure.cause in (Cause.SETUP, Cause.TIMEOUT) or (repeated and not self.has_cached_answers)
            if hopeless and not self.has_answered:
                return True
            if failure.cause is Cause.TIMEOUT or (repeated and failure.cause in (Cause.SETUP, Cause.UNAVAILABLE)):
                self._paused_until = time.monotonic() + max(SHORTEST_PAUSE, 4 * seconds)
        return False
