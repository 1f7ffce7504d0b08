"""Opening the listening socket of `fewcap review` and `fewcap serve`."""

import os
import socket

from fewcap.runtime.errors import FewcapError


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise FewcapError(f"cannot listen on port {port} of {host} ({cause}); give --port") from None
