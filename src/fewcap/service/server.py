"""Serving a model until the process is told to stop."""

import logging
import signal
from collections.abc import Callable
from contextlib import closing
from ipaddress import ip_address

from waitress.server import create_server

from fewcap.model.model import Model
from fewcap.runtime.listening import listen
from fewcap.runtime.progress import log
from fewcap.service.app import MOST_REQUESTS, make_app
from fewcap.service.batcher import Batcher

SPARE_THREADS = 4  # so that /health is answered however many wait
READ_ANYWAY = 4  # times the limit; a larger body is refused unread, in plain text


def serve(load: Callable[[], Model], host: str, port: int, most_bytes: int) -> None:
    """The address is printed once the model is ready."""
    with listen(host, port) as listener:
        (model := load()).warm_up()
        address, port = listener.getsockname()[:2]
        name, private = f"[{address}]" if ":" in address else address, ip_address(address).is_loopback
        if not private:
            log.warning("Anyone who can reach %s can use the model, and there is no password", name)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        with closing(Batcher(model)) as batcher:
            server = create_server(
                make_app(batcher, model.context_columns, most_bytes, [name, "localhost", host] if private else None),
                sockets=[listener],
                threads=MOST_REQUESTS + SPARE_THREADS,
                connection_limit=4 * MOST_REQUESTS,
                max_request_body_size=READ_ANYWAY * most_bytes,
            )
            usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                print(f"http://{name}:{port}", flush=True)
                server.run()
            finally:
                signal.signal(signal.SIGTERM, usual)
