"""The `fewcap` program."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from fewcap.cli import output
from fewcap.cli.commands import auditing, collection, models, text, training
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fewcap {version('fewcap')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Caption a whole image collection from a few captioned examples."""


for command in (
    *(training.demo, training.train, collection.suggest, collection.review, auditing.audit, collection.export),
    *(collection.update, models.explain, training.study, models.caption, models.serve, collection.inspect),
    *(text.score, text.parse, models.match),
):
    app.command()(command)


def main() -> None:
    # Sweeping the libraries' many objects while they load, and again at the exit, takes seconds.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    log.addHandler(output.Notices())
    log.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd tags; an image that cannot be read is named anyway
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # JSON is UTF-8 in any locale
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app()
    except (FewcapError, OSError) as error:
        log.error("%s", error)
        sys.exit(2)
