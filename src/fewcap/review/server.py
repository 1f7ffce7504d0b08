"""Opening a run or an image folder for review, and serving it on the loopback address."""

import gc
import logging
import secrets
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from waitress.server import create_server

from fewcap.review.app import make_app
from fewcap.review.workbench import Workbench
from fewcap.runtime.listening import listen
from fewcap.runtime.progress import log

HOST, THREADS = "127.0.0.1", 12  # a browser makes six requests at a time


def serve(open_bench: Callable[[], Workbench], port: int, browse: bool) -> None:
    """Until it is interrupted."""
    with listen(HOST, port) as listener, _loaded(open_bench) as bench:
        secret = secrets.token_hex(16)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid's images always queue
        server = create_server(make_app(bench, secret), sockets=[listener], threads=THREADS)
        print(address := f"http://{HOST}:{listener.getsockname()[1]}/{secret}/{bench.path}", flush=True)
        log.info("Edits are saved in %s. Stop with Ctrl+C", bench.source.edits)
        for notice in bench.notices.values():
            log.info("%s", notice)
        if any(tab.outdated for tab in bench.tabs):
            threading.Thread(target=bench.update, daemon=True).start()
        if not bench.run and bench.session.counts["none"]:
            threading.Thread(target=bench.suggest, daemon=True).start()
        if browse and sys.stdout.isatty():
            threading.Thread(target=_open, args=(address, Path(bench.downloads.name)), daemon=True).start()
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that training stops with the server
        try:
            server.run()
        finally:
            signal.signal(signal.SIGTERM, usual)


@contextmanager
def _loaded(open_bench: Callable[[], Workbench]) -> Iterator[Workbench]:
    """The collector is kept off the rows. Its sweeps over them would slow the start, and stall a request."""
    gc.disable()
    try:
        with closing(open_bench()) as bench:
            gc.freeze()
            gc.enable()
            yield bench
    finally:
        gc.unfreeze()
        gc.enable()


def _open(address: str, private: Path) -> None:
    """By way of a file, since every user can read a browser's command line."""
    (file := private / "open.html").write_text(f'<meta http-equiv="refresh" content="0; url={address}">')
    webbrowser.open(file.as_uri())
