"""Filling the templates, in which all text is escaped."""

import base64
import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fewcap.data.images.decoding import ImageSource, preview

_UNFIT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # for XML or UTF-8


def render(template: str, **values: Any) -> Markup:
    return Markup(_UNFIT.sub("\ufffd", _templates().get_template(template).render(**values)))


def embedded(image: ImageSource, side: int, bands: str = "") -> str:
    return "data:image/jpeg;base64," + base64.b64encode(preview(image, side, bands)).decode()


@cache
def _templates() -> Environment:
    loader = PackageLoader("fewcap.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
