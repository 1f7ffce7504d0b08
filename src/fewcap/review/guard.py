"""Only the page is answered, and only for someone who has the printed address."""

import secrets

from flask import Flask, Response, abort, request

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
NO_SECRET = "This address is out of date or incomplete. Open the whole one that fewcap review printed when it started."


def guard(app: Flask, secret: str) -> None:
    """The secret begins every path. A cookie would also go to other people's servers on this host."""
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=128 << 20)

    @app.before_request
    def refuse_others() -> Response | None:
        own = f"http://{request.host}"  # which raises for a host that is not trusted
        if not secrets.compare_digest(request.path.split("/")[1].encode(errors="replace"), secret.encode()):
            return Response(NO_SECRET, 403, mimetype="text/plain")
        if request.headers.get("Origin", own) != own:
            abort(403, "requests from other origins are refused")
        is_link = request.endpoint == "page" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not is_link:
            abort(403, "requests from other sites are refused")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response
