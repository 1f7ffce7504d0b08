"""The service's routes, as a Flask application."""

import threading
from typing import Any

from flask import Flask, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, InternalServerError, RequestEntityTooLarge

from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS
from fewcap.data.images.decoding import BadImage
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import some
from fewcap.service.batcher import Batcher

MOST_REQUESTS = 64  # that wait for the model; another is told to come back
MOST_FILES = 64  # in a request
MOST_FIELD = MAX_CAPTION_CHARACTERS // 10  # characters, since every one goes through the pretrained captioner


def make_app(batcher: Batcher, columns: tuple[str, ...], most_bytes: int, hosts: list[str] | None) -> Flask:
    """`columns` are the model's known fields. With `hosts`, only requests addressed to them are answered."""
    app, room = Flask(__name__, static_folder=None), threading.Semaphore(MOST_REQUESTS)
    app.config.update(MAX_CONTENT_LENGTH=most_bytes, TRUSTED_HOSTS=hosts)

    @app.before_request
    def refuse_pages() -> None:
        if request.host and "Origin" in request.headers:  # reading the host refuses one that is not trusted
            abort(403, "requests from web pages are refused; call it from your own server")

    @app.get("/health")
    def health() -> ResponseReturnValue:
        return {"status": "ok", "waiting": batcher.waiting, "context_columns": columns}

    @app.post("/caption")
    def caption() -> ResponseReturnValue:
        if not room.acquire(blocking=False):
            return {"error": f"{MOST_REQUESTS} requests are waiting already"}, 503, {"Retry-After": "5"}
        try:
            return (
                _of_form(batcher, columns) if request.mimetype == "multipart/form-data" else _of_body(batcher, columns)
            )
        finally:
            room.release()

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> ResponseReturnValue:
        said = error.description
        if isinstance(error, RequestEntityTooLarge):
            said = f"a request may have at most {most_bytes:,} bytes; --max-megabytes raises that"
        elif isinstance(error, InternalServerError):
            said = f"fewcap failed with {error.original_exception!r}"
        return {"error": said}, error.code or 500

    @app.errorhandler(FewcapError)
    def failure(error: FewcapError) -> ResponseReturnValue:
        return {"error": str(error)}, 422

    return app


def _of_body(batcher: Batcher, columns: tuple[str, ...]) -> ResponseReturnValue:
    if not (body := request.get_data()):
        abort(400, "send an image as the request's body, or as a file in a form")
    [draft] = batcher.draft([body], _context(request.args.to_dict(), columns))
    return _record(draft), 200 if isinstance(draft, Draft) else 422


def _of_form(batcher: Batcher, columns: tuple[str, ...]) -> ResponseReturnValue:
    files = [file for _, file in request.files.items(multi=True)]
    if not 0 < len(files) <= MOST_FILES:
        abort(400, f"a form must have from 1 to {MOST_FILES} files, and this has {len(files)}")
    drafts = batcher.draft([file.read() for file in files], _context(request.values.to_dict(), columns))
    return [{"image": file.filename, **_record(draft)} for file, draft in zip(files, drafts, strict=True)]


def _context(fields: dict[str, str], columns: tuple[str, ...]) -> dict[str, str]:
    if unknown := [name for name in fields if name not in columns]:
        abort(400, f"this model reads {some(columns) or 'no context'}, not {some(unknown)}")
    if any(len(value) > MOST_FIELD for value in fields.values()):
        abort(400, f"a field may have at most {MOST_FIELD:,} characters")
    return fields


def _record(draft: Draft | BadImage) -> dict[str, Any]:
    if isinstance(draft, BadImage):
        return {"error": f"cannot read this image ({draft.reason})"}
    if draft.fields:
        return {"fields": {name: _record(one) for name, one in draft.fields.items()}}
    return draft.record() | {"alternatives": draft.alternatives}
