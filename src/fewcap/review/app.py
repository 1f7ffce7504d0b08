"""The page's routes. They answer only the page itself."""

from flask import Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from fewcap.data.images import preview
from fewcap.errors import FewcapError
from fewcap.review.desk import Desk

SIDE = 1400  # pixels of the largest image that is sent
# Flask would ask the system, and Windows' registry can call a script text/plain, which no browser runs.
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(desk: Desk) -> Flask:
    app = Flask(__name__, static_folder="page")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=4 << 20)

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"  # which raises for a host that is not trusted
        if request.headers.get("Origin", own) != own:
            abort(403, "requests from other origins are refused")
        if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            abort(403, "requests from other sites are refused; paste the address into the address bar")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if response.status_code < 400 and request.endpoint in ("page", "static"):
            response.mimetype = TYPES[request.path.rpartition(".")[2] if "." in request.path else "html"]
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> ResponseReturnValue:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(FewcapError)
    @app.errorhandler(OSError)
    def failure(error: Exception) -> ResponseReturnValue:
        return {"error": str(error)}, 422

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/images/<id>")
    def image(id: str) -> Response:
        data = preview(desk.path(id) or abort(404), SIDE, desk.source.columns.bands)
        return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=300"})

    @app.get("/recent")
    def recent() -> ResponseReturnValue:
        return desk.recent()

    @app.post("/waiting")
    def waiting() -> ResponseReturnValue:
        return desk.waiting(set(_texts("seen")))

    @app.put("/captions/<id>")
    def save(id: str) -> ResponseReturnValue:
        if not desk.path(id):
            abort(404, "this image is no longer among the undescribed ones")
        if not isinstance(caption := _field("caption"), str):
            abort(400, "the caption must be text")
        return desk.save(id, caption, _texts("drafts"))

    return app


def _field(name: str) -> object:
    return body.get(name) if isinstance(body := request.get_json(), dict) else None


def _texts(name: str) -> list[str]:
    if not (isinstance(values := _field(name) or [], list) and all(isinstance(value, str) for value in values)):
        abort(400, f"{name} must be a list of texts")
    return values
