"""The arguments and flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewcap.runtime.errors import FewcapError

ModelName = Annotated[str, Argument(metavar="MODEL", help="A run's folder, or a model's name on the Hub.")]
ImageFolder = Annotated[
    Path, Argument(metavar="IMAGES", help="The folder of images, or Parquet or tar shards that hold them.")
]
CaptionFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Captions of some images: CSV, TSV, xlsx, JSON, JSON Lines, Parquet or a token file. "
        "By default, the folder's own metadata file, sidecars or embedded descriptions.",
    ),
]
ImageColumn = Annotated[str | None, Option(metavar="NAME", help="The column or field that names the image.")]
CaptionColumns = Annotated[list[str] | None, Option(metavar="NAME", help="One that holds captions. May be repeated.")]
Fields = Annotated[
    list[str] | None,
    Option(
        metavar="NAME[=KIND]",
        help="A column to fill, of the kind text, choice or tags. By default its values tell which. May be repeated.",
    ),
]
SplitColumn = Annotated[str | None, Option(metavar="NAME", help="The one that holds train, val or test.")]
ContextColumns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME", help="One with a fact that captions may state, such as a place or a brand. May be repeated."
    ),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The caption files' encoding, as cp1251. By default it is detected.")
]
Exclude = Annotated[
    list[str] | None, Option(metavar="PATTERN", help="Files or folders to leave out, as '*-mask.png'. May be repeated.")
]
Bands = Annotated[
    str | None, Option(metavar="R,G,B", help="The bands of TIFF and JPEG 2000 files to show: three or one, from 1.")
]
MovedImages = Annotated[Path | None, Option(help="The run's images, if they have moved.")]
MovedCaptions = Annotated[Path | None, Option(metavar="FILE", help="The run's caption file, if it has moved.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Preset = Annotated[str | None, Option(help="debug, cpu, gpu or paper. By default it follows the device.")]
Backbone = Annotated[str | None, Option(help="A SigLIP or CLIP model: its name on the Hub, or its folder.")]
Described = Annotated[
    str | None,
    Option(metavar="N|SHARE", help="Hide the captions of all training images but this many: 300, 0.01 or 1%."),
]
Config = Annotated[Path | None, Option(help="A TOML or JSON file of settings.")]
Corpus = Annotated[
    Path | None, Option(metavar="FILE", help="A sentence on each line, for self-dis and the unpaired methods.")
]
Regions = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH", help="An OWL-ViT detector or bottom-up feature files, in place of the backbone's grid."
    ),
]
MovedBackbone = Annotated[str | None, Option(help="Where the model's backbone is, if it has moved.")]
Names = Annotated[
    str | None, Option(help="supported (the default) leaves out a name that nothing supports; guess keeps it.")
]
Forbid = Annotated[Path | None, Option(metavar="FILE", help="A word or phrase on each line, that no caption may use.")]
MaxError = Annotated[
    str | None, Option(metavar="SHARE", help="The most that may be wrong, by the run's audit: 10% or 0.1.")
]
MovedBase = Annotated[str | None, Option(help="Where the pretrained captioner's base is, if it has moved.")]
Edits = Annotated[
    Path | None, Option(metavar="FILE", help="What review saves. By default, fewcap-edits.jsonl in the image folder.")
]
Endpoint = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="A large model's OpenAI-compatible address. Images are sent there. Its key is in FEWCAP_API_KEY.",
    ),
]
EndpointModel = Annotated[str | None, Option(metavar="NAME", help="The model to ask at that address.")]
Drafts = Annotated[
    Path | None, Option(metavar="FILE", help="Another model's captions, best first, in place of an endpoint.")
]
Requests = Annotated[int | None, Option(metavar="N", min=0, help="The most requests that this command may send.")]


def count_or_share(text: str) -> int | float:
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise FewcapError(f"--described takes a count or a share, as 300, 0.01 or 1%, not {text!r}") from None


def limits(flag: str, given: dict[str, str]) -> dict[str, int]:
    if wrong := [text for text in given.values() if not text.isdecimal()]:
        raise FewcapError(f"{flag} takes a number, or a --field and a number, as 80 or title=80, not {wrong[0]!r}")
    return {field: int(text) for field, text in given.items()}


def share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise FewcapError(f"--max-error takes a share, as 10% or 0.1, not {text!r}") from None
