"""How near the endpoint's client comes to the rate that its concurrency allows.

    python benchmarks/endpoint.py PHOTOS [--concurrency 4 16] [--side 4000]

The server is the tests' stand-in, which takes a second over each answer. The time includes the first request, which
goes alone, and the encoding of every image, but not the import of `openai`.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import openai  # noqa: F401
from PIL import Image, ImageOps

from fewcap.sources.endpoint.client import Endpoint
from fewcap.sources.endpoint.prompts import Example, Question, Style

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stand_in_endpoint import stand_in

EXAMPLES = 12
CAPTION = "A man in a red jacket skis down a hill."


def resized(path: Path, side: int, folder: Path) -> Path:
    ImageOps.contain(Image.open(path).convert("RGB"), (side, side)).save(copy := folder / path.name, quality=90)
    return copy


def after_a_second(body: dict) -> str:
    body.clear()  # The stand-in would keep every request's images.
    time.sleep(1)
    return CAPTION


def seconds_for(endpoint: Endpoint, style: Style, questions: list[Question]) -> float:
    started = time.perf_counter()
    assert all(answer.captions for _, answer in endpoint.ask(style, questions))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--rounds", type=int, default=40, help="the seconds that a perfect client would take")
    parser.add_argument("--side", type=int, help="first resize the photos to this many pixels across")
    options = parser.parse_args()
    os.environ.pop("FEWCAP_CONCURRENCY", None)
    with tempfile.TemporaryDirectory() as folder, stand_in(after_a_second) as server:
        os.environ["FEWCAP_CACHE"] = folder
        photos = sorted(options.photos.glob("*.jpg"))[:40]
        if options.side:
            photos = [resized(path, options.side, Path(folder)) for path in photos]
        print("| Concurrency | Images | Images a second | Share of the possible rate | Cached, images a second |")
        print("|---|---|---|---|---|")
        for concurrency in options.concurrency:
            style = Style(examples=[Example(path, CAPTION, {}) for path in photos[:EXAMPLES]])
            count, model = concurrency * options.rounds, f"model-{concurrency}"
            # Each record differs, so that a photo that comes round again is a new request.
            questions = [Question(photos[n % len(photos)], {"number": str(n)}, [CAPTION]) for n in range(count)]
            rate = count / seconds_for(Endpoint(server.url, model, concurrency=concurrency), style, questions)
            cached = count / seconds_for(Endpoint(server.url, model, 0, concurrency), style, questions)
            print(f"| {concurrency} | {count} | {rate:.2f} | {rate / concurrency:.0%} | {cached:.0f} |", flush=True)


if __name__ == "__main__":
    main()
