"""How often a model's drafts state the right value of a record's field, or another, with and without guessing names.

python scripts/wrong_names.py ../shared/data/archive place test RUN

The folder holds `images/` and `records.csv`. For the split `train`, it takes the images that the run saw undescribed.
CIDEr-D is against the titles, and against the titles with all their names taken out.
"""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import fewcap
from fewcap.data.collection.reading import load_collection
from fewcap.data.formats.columns import Columns
from fewcap.languages.names.removing import without
from fewcap.languages.names.words import words_of
from fewcap.model.parts import ModelParts
from fewcap.runs.folder import settings_of
from fewcap.runs.job import read_features
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device
from fewcap.selection.signals.fields import KnownFields
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

if __name__ == "__main__":
    folder, column, part, run = Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4])
    every = load_collection(folder / "images", folder / "records.csv", Columns(captions=("title",), context=(column,)))
    model, undescribed = ModelParts.load(str(run)), {item.name for item in settings_of(run).split(every).undescribed}
    items = [item for item in every if item.split == part and (part != "train" or item.name in undescribed)]
    cache, language = FeatureCache(Backbone.from_id(model.backbone, best_device())), model.language
    fields = KnownFields(language, {column: sorted({i.context[column] for i in every if i.context})}, {})
    given = items if model.context else [replace(item, context={}) for item in items]
    batches = [model.images(read_features(folder / "images", some, cache)) for some in chunks(given, 128)]
    written = [model.drafter.draft(images) for images in batches]
    titles, finder = [item.captions[0] for item in items], model.checker.names.finder
    plain = [without(title, finder.spans(words_of(title)), language) for title in titles]
    print(
        f"The titles: distinct {len(set(titles)) / len(titles):.1%}, without names {len(set(plain)) / len(plain):.1%}"
    )
    for policy, checker in {
        "guess": replace(model.checker, policy="guess", transcribe=None),
        "supported, with nothing read in the picture": replace(model.checker, policy="supported", transcribe=None),
        "supported": replace(model.checker, policy="supported"),
    }.items():
        drafts = [draft for pair in zip(batches, written, strict=True) for draft in checker(*pair, cache.texts)]
        texts = [draft.caption for draft in drafts]
        said = [fields.read(t, column, i.context[column]) for t, i in zip(texts, items, strict=True) if i.context]
        scores = [
            fewcap.score(dict(enumerate(texts)), {n: [text] for n, text in enumerate(references)})["CIDEr-D"]
            for references in (titles, plain)
        ]
        flags = {flag: fmean(flag in draft.flags for draft in drafts) for flag in ("unfamiliar", "copied", "unsure")}
        print(
            f"{policy}: right {fmean(own for own, _ in said):.1%}, wrong {fmean(bool(more) for _, more in said):.1%}",
            f"CIDEr-D {scores[0]:.1f}, without names {scores[1]:.1f}, distinct {len(set(texts)) / len(texts):.1%}",
            *(f"{flag} {share:.1%}" for flag, share in flags.items()),
            sep=", ",
        )
