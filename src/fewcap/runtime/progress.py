"""Progress bars and notices, all on standard error."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("fewcap")

SECONDS_BETWEEN_LINES = 60
EVERY_SECOND = "FEWCAP_PROGRESS_EVERY_SECOND"  # set for a process whose lines the review page shows


def no_estimate(in_step: float) -> str:
    return ""


# Given the seconds that a step has left, this says how long the whole job has.
whole_job: ContextVar[Callable[[float], str]] = ContextVar("whole_job", default=no_estimate)
_watcher: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("watcher", default=None)


def some(names: Sequence[object]) -> str:
    """The first few names, for a message."""
    return ", ".join(map(str, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


@contextmanager
def watching(watch: Callable[[str, int, int], None]) -> Iterator[None]:
    """In this thread, `watch` gets each label, count and total, and no progress is printed."""
    token = _watcher.set(watch)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work: a bar on a terminal, else a log line a minute."""
    console, watch, often = Console(stderr=True), _watcher.get(), EVERY_SECOND in os.environ
    visible = (console.is_terminal or console.is_jupyter) and log.level < logging.ERROR and not (watch or often)
    bar_columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    columns = TextColumn(label, markup=False), *bar_columns, TextColumn("{task.fields[whole]}")
    started = said = time.monotonic()
    done, whole = 0, whole_job.get()
    with Progress(*columns, console=console, transient=True, disable=not visible, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, whole=whole(0))

        def advance(count: int) -> None:
            nonlocal done, said
            done += count
            now = time.monotonic()
            left = (now - started) * (total - done) / max(done, 1)
            bar.update(task, advance=count, whole=(text := whole(left)))
            is_due = (done == count or now - said > 1) if often else now - said > SECONDS_BETWEEN_LINES
            if watch:
                watch(label, done, total)
            elif not visible and is_due and 0 < done < total:
                said = now
                in_all = f" ({text})" if text and not often else ""
                log.info("%s: %d of %d, %s left%s", label, done, total, timedelta(seconds=round(left)), in_all)

        yield advance


def counted(count: int, noun: str) -> str:
    """As in "1 image" and "2 images"."""
    return f"{count} {noun}{'s' * (count != 1)}"
