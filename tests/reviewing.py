"""The review page's server, with no socket."""

from urllib.parse import urljoin

from flask.testing import FlaskClient
from pictures import write_pictures

from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.edits import EditsFile
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import USUAL
from fewcap.review import opening
from fewcap.review.app import make_app
from fewcap.review.rows import id_of
from fewcap.runs.stored.draft_store import write_for_review


def write_run(run, images, drafts, captions=None, columns=USUAL):
    """The part of a run that review reads, and its images."""
    write_pictures(images, *drafts)
    run.mkdir()
    (run / "run.json").touch()
    write_for_review(run, Source.of(images, captions, columns, None), drafts)
    write_drafts(run / "captions.jsonl", drafts)
    return run


def save_edit(path, image, edit):
    """As another program would set or remove an image's line."""
    with (file := EditsFile(path, path.parent)).lock():
        file.write({image: edit})


def open_bench(folder, images=None, captions=None, edits=None, backbone=None, large=None, kinds=None):
    return opening.open_bench(folder, images, captions, USUAL, edits, backbone, large, kinds)


class Client(FlaskClient):
    def __init__(self, *arguments, **flags):
        self.bench = open_bench(*arguments, **flags)
        app = make_app(self.bench, "secret")
        super().__init__(app, app.response_class)

    def open(self, path, **options):
        return super().open(path if path.startswith("/") else urljoin(f"/secret/{self.bench.path}", path), **options)

    def cards(self, without=(), **query):
        answer = self.post("list", json={"query": query, "without": list(without)})
        return {card["name"]: card for card in answer.json["cards"]}

    def waiting(self, without=()):
        return self.cards(without, source="waiting", sort="queue")

    def save(self, name, *texts, basis=None, stamp=None):
        stamp = self.get(f"cards/{id_of(name)}").json["stamp"] if stamp is None else stamp
        return self.put(f"cards/{id_of(name)}", json={"texts": texts, "basis": basis, "stamp": stamp})

    def replace(self, **replacement):
        asked = {"replacement": replacement, "query": {}}
        return self.post("replace", json=asked | {"digest": self.post("replace/preview", json=asked).json["digest"]})

    def undo(self):
        return self.post(f"undo/{self.get('state').json['undo']['id']}").json

    def export(self, format):
        with self.get(f"downloads/{self.post('export', json={'format': format}).json['file']}") as answer:
            return answer.data

    def every_route(self, name):
        values = {"id": id_of(name), "size": "small", "name": "main.js"}
        for rule in self.application.url_map.iter_rules():
            path = rule.build({key: values[key] for key in rule.arguments})[1].removeprefix("/secret/")
            yield from ((method, path) for method in rule.methods - {"HEAD", "OPTIONS"})
