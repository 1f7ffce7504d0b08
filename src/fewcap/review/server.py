"""Opening a run or an image folder for review, and serving it on the loopback address."""

import gc
import logging
import os
import secrets
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from waitress.server import create_server

from fewcap.data.drafts import Draft
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.listening import listen
from fewcap.progress import log
from fewcap.review.app import make_app
from fewcap.review.workbench import Workbench

HOST, THREADS = "127.0.0.1", 12  # a browser makes six requests at a time
Finding = Callable[[], tuple[Source, dict[str, Draft]]]


def serve(find: Finding, run: Path | None, port: int, backbone: str | None, browse: bool) -> None:
    """Until it is interrupted."""
    with listen(HOST, port) as listener, _loaded(find, run, backbone) as bench:
        secret = secrets.token_hex(16)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid's images always queue
        server = create_server(make_app(bench, secret), sockets=[listener], threads=THREADS)
        print(address := f"http://{HOST}:{listener.getsockname()[1]}/{secret}/", flush=True)
        log.info("Edits are saved in %s. Stop with Ctrl+C", bench.source.edits)
        if bench.run and not run:
            log.info("The drafts are those of %s", bench.run)
        elif run and (latest := bench.runs.latest()) and latest != run.resolve():
            log.info("The last run that the page trained is %s; review that folder for its drafts", latest)
        if not bench.run and bench.desk.counts["none"]:
            threading.Thread(target=bench.suggest, daemon=True).start()
        if browse and sys.stdout.isatty():
            threading.Thread(target=_open, args=(address, Path(bench.downloads.name)), daemon=True).start()
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that training stops with the server
        try:
            server.run()
        finally:
            signal.signal(signal.SIGTERM, usual)


@contextmanager
def _loaded(find: Finding, run: Path | None, backbone: str | None) -> Iterator[Workbench]:
    """The collector is kept off the rows. Its sweeps over them would slow the start, and stall a request."""
    gc.disable()
    try:
        source, drafts = find()
        if not os.access(home := source.edits.parent, os.W_OK):
            raise FewcapError(f"{home}: cannot save edits here; give --edits FILE, and the same to train")
        with closing(Workbench(source, drafts, run, backbone)) as bench:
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
