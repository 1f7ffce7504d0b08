"""The page's server, as a Flask application."""

from flask import Blueprint, Flask, Response, send_from_directory
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, InternalServerError

from fewcap.review.edit_session import Conflict
from fewcap.review.guard import guard
from fewcap.review.routes import browsing, editing, modelling
from fewcap.review.workbench import Workbench
from fewcap.runtime.errors import FewcapError

# Flask would ask the system, and Windows' registry can call a script text/plain, which no browser runs.
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


def make_app(bench: Workbench, secret: str) -> Flask:
    app, routes = Flask(__name__, static_folder=None), Blueprint("routes", __name__, url_prefix=f"/{secret}")
    guard(app, secret)
    for group in (browsing, editing, modelling):
        group.add_routes(routes, bench)
    app.register_blueprint(routes)

    @app.get(f"/{secret}/")
    def page() -> Response:
        return part("index.html")

    @app.get(f"/{secret}/page/<name>")
    def part(name: str) -> Response:
        return send_from_directory("page", name, mimetype=TYPES.get(name.rpartition(".")[2]))

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> ResponseReturnValue:
        cause = error.original_exception if isinstance(error, InternalServerError) else None
        return {"error": f"fewcap failed with {cause!r}" if cause else error.description}, error.code or 500

    @app.errorhandler(Conflict)
    def conflict(error: Conflict) -> ResponseReturnValue:
        return {"error": str(error), "theirs": error.row.card()}, 409

    @app.errorhandler(FewcapError)
    @app.errorhandler(OSError)
    def failure(error: Exception) -> ResponseReturnValue:
        return {"error": str(error)}, 422

    return app
