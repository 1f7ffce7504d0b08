"""Measure what docs/results.md says of a finished run, beyond the scores that `fewcap study` gives.

FILE is the collection's caption file. It must have a test split, and its images must be in `images/` beside it.
"""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path
from statistics import fmean, quantiles

import numpy as np
from scipy.stats import kendalltau, mannwhitneyu

import fewcap
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.reading import Item, list_collection, load_collection
from fewcap.data.formats import read_captions
from fewcap.data.formats.tables.columns import Columns
from fewcap.graphs.judgement import judgements
from fewcap.languages.names.removing import without
from fewcap.languages.names.words import words_of
from fewcap.metrics.scores import measure
from fewcap.model.parts import ModelParts
from fewcap.runs.auditing.bound import cuts
from fewcap.runs.job import read_features
from fewcap.runs.stored.draft_store import TEST_CAPTIONS
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device
from fewcap.selection.proposals import scorer_of
from fewcap.selection.signals.fields import KnownFields
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

AUDITS = 1000


def names(run: Path, file: Path, column: str) -> None:
    """How often drafts state the right value of a column, or a wrong one, with names guessed and with names checked."""
    images = file.parent / "images"
    every = load_collection(images, file, Columns(captions=("title",), context=(column,)))
    items, (model, cache) = [item for item in every if item.split == "test"], load(run)
    fields = KnownFields(model.language, {column: sorted({item.context[column] for item in every if item.context})}, {})
    given = items if model.context else [replace(item, context={}) for item in items]
    titles, finder = [item.captions[0] for item in items], model.checker.names.finder
    plain = [without(title, finder.spans(words_of(title)), model.language) for title in titles]
    print(f"Distinct true titles: {distinct(titles)} with their names, {distinct(plain)} without")
    for policy in ("guess", "supported"):
        drafter = replace(model, checker=replace(model.checker, policy=policy))
        batches = (read_features(images, some, cache) for some in chunks(given, drafter.drafter.chunk))
        texts = [draft.caption for features in batches for draft in drafter.draft(features, cache.texts)]
        said = [fields.read(t, column, i.context[column]) for t, i in zip(texts, items, strict=True) if i.context]
        right, wrong = fmean(own for own, _ in said), fmean(bool(others) for _, others in said)
        scores = f"CIDEr-D {cider(texts, titles):.1f}, or {cider(texts, plain):.1f} against titles without names"
        print(f"--names {policy}: right {right:.1%}, wrong {wrong:.1%}, distinct {distinct(texts)}, {scores}")


def audit(run: Path, file: Path) -> None:
    """How often the audit's bound holds. A draft counts as wrong if its ROUGE-L is in the lowest 30%."""
    drafts, references = test_drafts(run, file)
    scores = {name: measure({0: d.caption}, {0: references[name]})["ROUGE-L"].score for name, d in drafts.items()}
    least, draw = quantiles(scores.values(), n=10)[2], random.Random(0)
    right = {name: score > least for name, score in scores.items()}
    ranked = sorted(drafts, key=lambda name: -drafts[name].confidence)
    samples = (draw.sample(ranked, len(ranked) // 3) for _ in range(AUDITS))
    audits = [cuts(ranked, {name: right[name] for name in sample}, len(sample)) for sample in samples]
    for rate in (0.2, 0.3, 0.4):
        chosen = [next((cut.unchecked for cut in found if cut.bound <= rate), []) for found in audits]
        held = fmean(sum(not right[name] for name in some) <= rate * len(some) for some in chosen)
        print(f"{rate:.0%} holds in {held:.1%} of draws, publishing {fmean(map(len, chosen)):.0f} of {len(ranked)}")


def confidence(run: Path, file: Path, folder: Path) -> None:
    """How well confidence and flags find the guided captioner's bad drafts. FILE is a marks.jsonl, beside captions.csv.

    The run's model judges each marked draft as if it had chosen it.
    """
    marks = [mark for mark in map(json.loads, file.read_text("utf-8").splitlines()) if mark["by"] == "guided"]
    model, cache = load(run)
    items = {
        i.name: i for i in list_collection(folder, file.with_name("captions.csv"), Columns(context=model.context)).items
    }
    images = model.images(read_features(folder, [items[mark["image"]] for mark in marks], cache))
    drafter = model.drafter
    candidates, known = drafter.edited_candidates(images)
    scored = scorer_of(drafter.sources).source.propose_and_score(images, 1, [[mark["caption"]] for mark in marks])
    texts, nlls = list(candidates.texts), candidates.mean_nll.clone()
    for row, (mark, (own, [nll])) in enumerate(zip(marks, scored, strict=True)):
        texts[row * candidates.width], nlls[row, 0] = mark["caption"], own[0].mean_nll if nll is None else nll
    drafts = drafter.describe(images, replace(candidates, texts=texts, mean_nll=nlls), known, cache.texts)

    is_ok, confidence = np.array([mark["mark"] == "ok" for mark in marks]), np.array([d.confidence for d in drafts])
    area = mannwhitneyu(confidence[is_ok], confidence[~is_ok]).statistic / is_ok.sum() / (~is_ok).sum()
    print(f"{is_ok.sum()} of {len(marks)} are ok. The AUROC of the confidence is {area:.3f}")
    for flag in sorted({flag for draft in drafts for flag in draft.flags}):
        has = np.array([flag in draft.flags for draft in drafts])
        counts = (f"{(~is_ok[some]).sum()} of {some.sum()}" for some in (has, ~has))
        print("{}: {} flagged drafts are wrong, and {} others".format(flag, *counts))


def unfamiliar(run: Path, file: Path) -> None:
    """The share of a collection's test images that the run's model flags as unfamiliar."""
    items = [Item(entry.image) for entry in read_captions(file).entries if entry.split == "test"]
    model, cache = load(run)
    images = model.images(read_features(file.parent / "images", items, cache))
    print(f"{fmean(model.checker.familiarity.unfamiliar(images)):.1%} of {len(items)} images")


def match(run: Path, file: Path) -> None:
    """Kendall's tau-c between `fewcap match` and Flickr8k's ratings. FILE is its ExpertAnnotations.txt."""
    lines = (file.parent / "Flickr8k.token.txt").read_text("utf-8").splitlines()
    captions, rows = dict(line.split("\t") for line in lines), map(str.split, file.read_text("utf-8").splitlines())
    # The published figures leave out ratings of an image's own captions.
    rows = [row for row in rows if row[1].partition("#")[0] != row[0]]
    ratings, (model, cache), found = [int(rating) for row in rows for rating in row[2:]], load(run), []
    for part in chunks(rows, 1024):
        summaries = cache.images([file.parent / "images" / row[0] for row in part]).summaries(range(len(part)))
        texts = [captions[row[1]] for row in part]
        distances = model.matcher.distances(summaries, texts, cache.texts)
        found += judgements(model.matcher, summaries, texts, distances, cache.texts)
    scores, distances = np.repeat(found, 3, axis=0).T
    by_score, by_distance = (100 * kendalltau(values, ratings, variant="c")[0] for values in (scores, -distances))
    print(f"The score: {by_score:.1f}. The distance: {by_distance:.1f}. Ratings: {len(ratings)}")


def load(run: Path) -> tuple[ModelParts, FeatureCache]:
    model = ModelParts.load(str(run))
    return model, FeatureCache(Backbone.from_id(model.backbone, best_device()))


def test_drafts(run: Path, file: Path) -> tuple[dict[str, Draft], dict[str, list[str]]]:
    """The run's drafts for its test images, and people's captions."""
    return read_drafts(run / TEST_CAPTIONS), {entry.image: entry.captions for entry in read_captions(file).entries}


def cider(texts: list[str], references: list[str]) -> float:
    return fewcap.score(dict(enumerate(texts)), {n: [text] for n, text in enumerate(references)})["CIDEr-D"]


def distinct(texts: list[str]) -> str:
    return f"{len(set(texts)) / len(texts):.1%}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for measurement in (names, audit, confidence, unfamiliar, match):
        command = commands.add_parser(measurement.__name__, help=measurement.__doc__.replace("%", "%%"))
        command.set_defaults(measurement=measurement)
        command.add_argument("run", type=Path, metavar="RUN")
        command.add_argument("file", type=Path, metavar="FILE")
        if measurement is confidence:
            command.add_argument("folder", type=Path, metavar="IMAGES")
        if measurement is names:
            command.add_argument("column", metavar="COLUMN", help="the captions are in the column `title`")
    given = vars(parser.parse_args(arguments))
    given.pop("measurement")(**given)


if __name__ == "__main__":
    main()
