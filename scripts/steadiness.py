"""How many of 40 captions change with a corner pixel, or with the batch.

python scripts/steadiness.py RUN IMAGES [RECORDS]
"""

import sys
from pathlib import Path

from PIL import Image

import fewcap
from fewcap.cli.files import known_fields
from fewcap.data.collection.folders import list_folder

COUNT = 40


def with_corner(image: Image.Image, black: bool) -> Image.Image:
    (changed := image.copy()).putpixel((0, 0), tuple(0 if black else level ^ 1 for level in image.getpixel((0, 0))))
    return changed


def main(run: str, folder: str, records: str | None = None) -> None:
    model, names = fewcap.load(run), list_folder(Path(folder)).images()
    paths = {name: Path(folder, name) for name in names}
    known = known_fields(Path(records) if records else None, None, model.context_columns, paths)
    names = names[:: len(names) // COUNT][:COUNT]
    images, context = [Image.open(paths[name]).convert("RGB") for name in names], [known.get(n, {}) for n in names]
    usual = model.caption(images, context)
    others = {
        "A corner pixel one level off": lambda: model.caption([with_corner(one, False) for one in images], context),
        "A black corner pixel": lambda: model.caption([with_corner(one, True) for one in images], context),
        "One at a time": lambda: [model.caption([i], [c])[0] for i, c in zip(images, context, strict=True)],
    }
    for name, caption in others.items():
        changed = [(old, new) for old, new in zip(usual, caption(), strict=True) if old != new]
        print(f"{name}: {len(changed)} of {COUNT}", *(f"    {old} -> {new}" for old, new in changed), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
