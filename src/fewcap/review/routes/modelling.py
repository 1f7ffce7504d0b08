"""Training, and what needs a run: explanations, the report, the audit and exports."""

import threading
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, Response, abort, send_from_directory

from fewcap.review.exports import Order, export
from fewcap.review.routes import body
from fewcap.review.rows import id_of, name_of
from fewcap.review.training import Kind
from fewcap.review.workbench import Workbench
from fewcap.runs.auditing.report_section import REPORT
from fewcap.runtime.config import Natural

REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"


@dataclass(frozen=True)
class Start:
    kind: Kind


@dataclass(frozen=True)
class Caption:
    text: str


@dataclass(frozen=True)
class Auditing:
    run: str  # the name of the one that the page shows
    max_error: float = 0.1
    draw: Natural = 0  # the size to bring the sample up to
    mark: tuple[str, bool | None] | None = None  # an image's id, and whether its draft is right


def add_routes(routes: Blueprint, bench: Workbench) -> None:
    exporting = threading.Lock()

    @routes.post("/train")
    def train() -> dict[str, Any]:
        bench.train(body(Start).kind)
        return bench.state()

    @routes.delete("/train")
    def cancel() -> dict[str, Any]:
        if bench.training:
            bench.training.cancel()
        return bench.state()

    @routes.post("/explain/<id>")
    def explain(id: str) -> dict[str, Any]:
        found = bench.explain(bench.session.find(id), body(Caption).text)
        marked = {"unsupported": found.unsupported, "left_out": found.left_out}
        return {"caption": found.caption, "svg": found.svg(), **marked}

    @routes.get("/report")
    def report() -> Response:
        if not (
            path := next((run / REPORT for run in (bench.run, bench.whole) if run and (run / REPORT).is_file()), None)
        ):
            abort(404)
        page = bench.update_report(bench.findings()).put_into(path.read_bytes().decode(errors="replace"), on_page=True)
        response = Response(page, mimetype="text/html")
        response.headers["Content-Security-Policy"] = REPORT_POLICY
        return response

    @routes.post("/audit")
    def audit() -> dict[str, Any]:
        asked, found = body(Auditing), bench.audit()
        if not bench.whole or asked.run != bench.whole.resolve().name:
            abort(409, "there is a newer model, whose drafts need an audit of their own")
        if asked.draw:
            judged = bench.refitting.judged if bench.refitting else {}
            found.draw(asked.draw, asked.max_error, bench.session.record.is_rejected, judged)
        if asked.mark:
            found.mark(name_of(asked.mark[0]), asked.mark[1])
        with bench.editing():
            marks = found.marks()
            sample = [
                {
                    "id": id_of(name),
                    "name": name,
                    "caption": found.drafts[name].caption,
                    "context": bench.context_of(name),
                    "mark": marks.get(name),
                }
                for name in found.sample()
            ]
        findings = bench.findings()
        if asked.draw or asked.mark:
            bench.update_report(findings)
        finding = findings(asked.max_error)
        return {"sample": sample, "finding": str(finding), "more": finding.to_draw, "undrawn": found.undrawn()}

    @routes.post("/export")
    def write() -> dict[str, Any]:
        with exporting:
            result, catalogues = export(body(Order), bench)
            for tab, catalogue in zip(bench.tabs, catalogues, strict=True):
                tab.agree_with(catalogue)
            return result

    @routes.get("/downloads/<path:name>")
    def download(name: str) -> Response:
        return send_from_directory(bench.downloads.name, name, as_attachment=True)
