"""Opening a run or an image folder for review, and serving it on the loopback address."""

import logging
import os
import socket
import sys
import threading
import webbrowser
from dataclasses import replace

from werkzeug.serving import make_server

from fewcap.data.collection import Item, is_same, list_collection
from fewcap.data.drafts import Draft
from fewcap.data.edits import EditsFile
from fewcap.data.problems import warn_of
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.progress import log
from fewcap.review.app import make_app
from fewcap.review.desk import Desk

HOST, SUGGESTIONS = "127.0.0.1", 200


def serve(source: Source, drafts: dict[str, Draft], port: int, backbone: str | None, browse: bool) -> None:
    """Until it is interrupted."""
    if not os.access(source.edits.parent, os.W_OK):
        raise FewcapError(f"{source.edits.parent}: cannot save edits here; give --edits FILE, and the same to train")
    found = list_collection(
        source.folder,
        None if is_same(source.captions, source.edits) else source.captions,
        source.columns,
        unopened=drafts,
    )
    saved = EditsFile(source.edits, source.folder).read()
    warn_of(found.problems)
    if all(item.captions and not item.accepted for item in found.items):
        why = ". --described hides captions from training only" if drafts else ""
        raise FewcapError(
            f"{source.captions or source.folder}: every image has a caption, so none is left to review{why}"
        )
    desk = Desk(source, found.items, drafts)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise FewcapError(f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); give --port") from None
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with listener:
        server = make_server(HOST, port, make_app(desk), threaded=True, fd=listener.fileno())
        print(address := "http://{}:{}/".format(*listener.getsockname()), flush=True)
    log.info("Edits are saved in %s. Stop with Ctrl+C", source.edits)
    if not drafts:
        items = [replace(i, captions=[saved[i.name].caption]) if i.name in saved else i for i in found.items]
        desk.note = "In random order, while suggestions are being chosen"
        threading.Thread(target=_suggest, args=(desk, items, backbone), daemon=True).start()
    if browse and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.serve_forever()


def _suggest(desk: Desk, items: list[Item], backbone: str | None) -> None:
    from fewcap.vision.suggestions import suggest_images  # slow, and the page need not wait

    try:
        desk.put_first(suggest_images(desk.source.folder, items, SUGGESTIONS, backbone, desk.source.columns.bands))
    except (FewcapError, OSError) as error:
        desk.note = "In random order"
        log.warning("No images can be suggested: %s", error)
