"""Opening a run or an image folder for review, and serving it on the loopback address."""

import logging
import os
import socket
import sys
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path

from werkzeug.serving import make_server

from fewcap.data.collection import Item, list_collection, same_file
from fewcap.data.drafts import Draft
from fewcap.data.edits import read_edits
from fewcap.data.formats.columns import USUAL, Columns
from fewcap.data.problems import warn_of
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.progress import log
from fewcap.review.app import make_app
from fewcap.review.desk import Desk
from fewcap.training.captions import CAPTIONS, read_for_review

HOST, SUGGESTIONS = "127.0.0.1", 200


def find_source(
    folder: Path, images: Path | None, captions: Path | None, columns: Columns, edits: Path | None
) -> tuple[Source, dict[str, Draft]]:
    """A run knows its source, and the arguments change that."""
    source, drafts = None, dict[str, Draft]()
    if (folder / "run.json").is_file():
        if not (folder / CAPTIONS).is_file():
            raise FewcapError(f"{folder}: this run has written no captions; finish it, or review the image folder")
        source, drafts = read_for_review(folder)
        if not (images or (source and source.folder.is_dir())):
            raise FewcapError(f"{folder}: cannot find this run's images; give --images, and any --captions")
    elif images:
        raise FewcapError(f"{folder}: is not a run, so it takes no --images")
    if images or not source:
        source = Source.of(images or folder, captions, columns, None)
    columns = source.columns if columns == USUAL else columns
    return replace(source, captions=captions or source.captions, columns=columns, edits=edits or source.edits), drafts


def serve(source: Source, drafts: dict[str, Draft], port: int, backbone: str | None, browse: bool) -> None:
    """Until it is interrupted."""
    if not os.access(source.edits.parent, os.W_OK):
        raise FewcapError(f"{source.edits.parent}: cannot save edits here; give --edits FILE, and the same to train")
    captions = None if same_file(source.captions, source.edits) else source.captions
    found, saved = list_collection(source.folder, captions, source.columns), read_edits(source.edits)
    warn_of(found.problems)
    if all(item.captions for item in found.items):
        why = ". --described hides captions from training only" if drafts else ""
        raise FewcapError(f"{captions or source.folder}: every image has a caption, so none is left to review{why}")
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
        desk.put_first(suggest_images(desk.source.folder, items, SUGGESTIONS, backbone))
    except (FewcapError, OSError) as error:
        desk.note = "In random order"
        log.warning("No images can be suggested: %s", error)
