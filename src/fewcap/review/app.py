"""The page's server, as a Flask application."""

from flask import Blueprint, Flask, Response, request, send_from_directory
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
    app, tabs = Flask(__name__, static_folder=None), {tab.path: tab for tab in bench.tabs}
    guard(app, secret)

    def page() -> Response:
        tabs[request.path.removeprefix(f"/{secret}/")].follow_other_fields()
        return part("index.html")

    def part(name: str) -> Response:
        return send_from_directory("page", name, mimetype=TYPES.get(name.rpartition(".")[2]))

    for number, (path, tab) in enumerate(tabs.items()):
        routes = Blueprint(f"routes{number or ''}", __name__, url_prefix=f"/{secret}/{path}")
        for group in (browsing, editing, modelling):
            group.add_routes(routes, tab)
        app.register_blueprint(routes)
        app.add_url_rule(f"/{secret}/{path}", view_func=page)
        app.add_url_rule(f"/{secret}/{path}page/<name>", view_func=part)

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
