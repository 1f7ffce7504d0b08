"""Score several fields, for docs/results.md. DATA holds the collections, and OUT gets their tables and runs."""

import argparse
import csv
import json
import random
import re
import resource
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

import fewcap
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.model.fields.field import Field
from fewcap.model.fields.mentions import Mentions
from fewcap.model.fields.schema import Schema
from fewcap.runs.fields.labelling import overlap
from fewcap.runs.stored.draft_store import TEST_CAPTIONS
from fewcap.vision.cache import FeatureCache

Table = list[dict[str, str]]

PROMPTS = "a photo of {}", "{}", "{name}: {}"
DECAYS = 1.0, 0.1, 0.01, 0.001
COLOURS = """black white blue red green grey brown pink purple yellow orange beige silver gold navy maroon cream olive
    khaki charcoal tan peach teal lavender magenta mustard turquoise""".split()
GENDERS = {"men": "Men", "women": "Women", "boy": "Boys", "girl": "Girls", "unisex": "Unisex", "kid": "Kids"}
THINGS = {"dog": "hund", "man|men": "mann|männ", "woman|women": "frau", "girl": "mädchen", "boy": "jungen?\\b"}
THINGS |= {"water": "wasser", "snow": "schnee", "beach": "strand", "grass": "gras|wiese|rasen", "ball": "ball"}
THINGS |= {"black": "schwarz", "white": "weiß", "brown": "braun", "red": "rot", "blue": "blau", "two": "zwei"}
FEWEST = 3  # images that have a category or a tag, in the whole collection


def fashion_table(data: Path) -> Table:
    """With the title's last colour word, its first word for a gender, and its last word as the category."""
    with (data / "fashion/records.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    stems = [[re.sub(r"'?s$|[-']", "", word) for word in row["title"].lower().split()] for row in rows]
    spellings = Counter((words[-1], row["title"].split()[-1]) for words, row in zip(stems, rows, strict=True))
    usual, counts = dict(reversed([pair for pair, _ in spellings.most_common()])), Counter(words[-1] for words in stems)
    for row, words in zip(rows, stems, strict=True):
        row["colour"] = next((word.title() for word in reversed(words) if word in COLOURS), "")
        row["gender"] = next((GENDERS[word] for word in words if word in GENDERS), "")
        row["category"] = usual[words[-1]] if counts[words[-1]] >= FEWEST and words[-1] not in COLOURS else ""
    return rows


def textures_table(data: Path) -> Table:
    """An image's tags are the phrases of one or two words that its descriptions list between commas."""
    images = json.loads((data / "textures/dataset.json").read_bytes())["images"]
    parts = (
        [part.strip(" .") for one in image["sentences"] for part in one["raw"].lower().split(",")] for image in images
    )
    tags = [{part for part in some if 0 < len(part.split()) <= 2} for some in parts]
    counts = Counter(tag for some in tags for tag in some)
    cells = (", ".join(sorted(tag for tag in some if counts[tag] >= FEWEST)) for some in tags)
    return [
        {"image": image["filename"], "split": image["split"], "keywords": cell}
        for image, cell in zip(images, cells, strict=True)
    ]


def languages_table(data: Path) -> Table:
    """The first English and German caption of 300 training, 200 validation and 200 test photos."""
    english, german = (references(data, name) for name in ("bench", "bench-de"))
    images = json.loads((data / "flickr8k/bench-de.json").read_bytes())["images"]
    sizes = {"train": 300, "val": 200, "test": 200}
    names = {
        split: [one["filename"] for one in images if one["split"] == split][:size] for split, size in sizes.items()
    }
    return [
        {"image": n, "split": split, "en": english[n][0], "de": german[n][0]} for split in names for n in names[split]
    ]


def references(data: Path, name: str) -> dict[str, list[str]]:
    images = json.loads((data / f"flickr8k/{name}.json").read_bytes())["images"]
    return {image["filename"]: [one["raw"] for one in image["sentences"]] for image in images}


def train(images: Path, rows: Table, out: Path, *flags: str) -> float:
    """Give the command's processor time, in seconds. A finished run takes next to none."""
    with (table := out.with_suffix(".csv")).open("w", newline="", encoding="utf-8") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        writer.writerows(rows)
    command = ["train", images, "--captions", table, "--out", out, "--validation", "described", *flags]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "fewcap", *command], check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def linear_probe(field: Field, known: Tensor, truth: Tensor, images: Tensor, decay: float) -> Tensor:
    """Logistic regression on standardised features."""
    layer, mean, spread = torch.nn.Linear(known.shape[1], truth.shape[1]), known.mean(0), known.std(0)
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=100, line_search_fn="strong_wolfe")
    nll = F.cross_entropy if field.kind == "choice" else F.binary_cross_entropy_with_logits

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = nll(layer((known - mean) / spread), truth, reduction="sum") / len(truth)
        (total := total + decay * layer.weight.square().sum()).backward()
        return total.detach()

    optimizer.step(loss)
    return layer((images - mean) / spread).detach()


def pooled(cache: FeatureCache, paths: list[Path]) -> Tensor:
    return F.normalize(cache.images(paths).summaries(range(len(paths)))[:, 0], dim=1)


def compare(run: Path, images: Path, rows: Table) -> None:
    """Each alternative gets the same described images. It also gets its best setting for the images that are scored."""
    schema, cache = Schema.load(run), fewcap.load(run)._cache

    for field in (field for field in schema.fields if field.kind != "text"):
        cells = {name: row[field.name] for name, row in schema.rows.items() if field.name in row}
        truth = {row["image"]: row[field.name] for row in rows if row["split"] == "test" and row[field.name]}
        known, scored = (pooled(cache, [images / name for name in some]) for some in (cells, truth))
        values = range(len(field.values))
        labels = torch.tensor([[n in own for n in values] for own in map(field.numbers, cells.values())]).float()

        def score(logits: Tensor, field: Field = field, truth: dict[str, str] = truth) -> float:
            best = (field.written(field.values[n] for n in row) for row in logits.topk(field.count).indices.tolist())
            return overlap(field, dict(zip(truth, best, strict=True)), truth)

        nearest = [[*cells.values()][n] for n in (scored @ known.T).argmax(1).tolist()]
        prompts = ([prompt.format(value, name=field.name) for value in field.values] for prompt in PROMPTS)
        drafts = read_drafts(run / field.folder / TEST_CAPTIONS)
        ours = {name: draft.caption for name, draft in drafts.items()}
        found = {
            "nearest": overlap(field, dict(zip(truth, nearest, strict=True)), truth),
            "linear probe": max(score(linear_probe(field, known, labels, scored, decay)) for decay in DECAYS),
            "zero-shot": max(score(scored @ F.normalize(cache.texts(texts), dim=1).T) for texts in prompts),
            "fewcap": overlap(field, ours, truth),
        }
        print(f"{field.name}, {field.describe()}, on {len(truth)}:", *(f"{k} {v:.1f}," for k, v in found.items()))
        print(f"  mean confidence {fmean(draft.confidence for draft in drafts.values()):.2f}")


def fashion(data: Path, out: Path, rows: Table, flags: list[str]) -> None:
    images, flags = data / "fashion/images", [*flags, "--context-column", "brand", "--described", "200"]
    alone = train(images, rows, out / "title", *flags, "--caption-column", "title")
    fields = [f"--field={name}" for name in ("title", "colour", "gender", "category")]
    together = train(images, rows, run := out / "fashion", *flags, *fields)
    print(f"The title alone took {alone:.0f} s, and four fields {together:.0f} s")
    compare(run, images, rows)
    for label, folder in (("alone", out / "title"), ("among four fields", run / "title")):
        titles = {name: draft.caption for name, draft in read_drafts(folder / TEST_CAPTIONS).items()}
        truth = {row["image"]: [row["title"]] for row in rows if row["image"] in titles}
        print(f"The title {label}: CIDEr-D {fewcap.score(titles, truth)['CIDEr-D']:.1f}")
        for field in Schema.load(run).fields[1:]:
            mentions, drafts = Mentions(field.values), read_drafts(run / field.folder / TEST_CAPTIONS)
            said = [(mentions.stated(titles[name]), field.numbers(one.caption)[0]) for name, one in drafts.items()]
            own, other = fmean(n in stated for stated, n in said), fmean(bool(s) and n not in s for s, n in said)
            print(f"  states the {field.name} column's value in {own:.1%}, and only another in {other:.1%}")


def textures(data: Path, out: Path, rows: Table, flags: list[str]) -> None:
    train(images := data / "textures/images", rows, out / "textures", "--field", "keywords", "--described", "100")
    compare(out / "textures", images, rows)


def types(data: Path, out: Path, rows: Table, flags: list[str]) -> None:
    """The category as the only caption, with so few described that many types have no example. Plurals are ignored."""
    rows, images = [row for row in rows if row["category"]], data / "fashion/images"
    training, scored = ([row for row in rows if row["split"] == split] for split in ("train", "test"))
    random.Random(0).shuffle(training)
    described, others = training[:40], [row | {"category": ""} for row in training[40:160]]
    (photos := out / "products").mkdir(exist_ok=True)
    for row in (used := described + others + scored):
        shutil.copy(images / row["image"], photos)
    train(photos, used, run := out / "types", *flags, "--caption-column", "category")
    cache, drafts = fewcap.load(run)._cache, read_drafts(run / TEST_CAPTIONS)
    known, new = (pooled(cache, [images / row["image"] for row in some]) for some in (described, scored))
    nearest = [described[n]["category"] for n in (new @ known.T).argmax(1).tolist()]

    def singular(word: str) -> str:
        return re.sub("(e?s|e)$", "", word.lower())

    seen, truth = ([singular(row["category"]) for row in some] for some in (described, scored))
    for label, words in (("nearest", nearest), ("fewcap", [drafts[row["image"]].caption for row in scored])):
        right = [singular(word) == wanted for word, wanted in zip(words, truth, strict=True)]
        unseen = [is_right for is_right, wanted in zip(right, truth, strict=True) if wanted not in seen]
        print(f"{label}: {sum(right)} of {len(right)} right, and {sum(unseen)} of {len(unseen)} with no example")


def languages(data: Path, out: Path, rows: Table, flags: list[str]) -> None:
    """Agreement is the F1 of the things that the two drafts name, among a few that a word list can tell."""
    (images := out / "photos").mkdir(exist_ok=True)
    for row in rows:
        shutil.copy(data / "flickr8k/images" / row["image"], images)
    train(images, rows, out / "german", *flags, "--caption-column", "de")
    train(images, rows, out / "both", *flags, "--field", "en", "--field", "de")
    scored, german = [row for row in rows if row["split"] == "test"], references(data, "bench-de")
    paths, model = [images / row["image"] for row in scored], fewcap.load(out / "both")
    both, given = model.draft(paths), model.draft(paths, [{"en": row["en"]} for row in scored])
    found = {
        "a run of its own": (both, fewcap.load(out / "german").draft(paths)),
        "with drafted English": (both, [draft.fields["de"] for draft in both]),
        "with a person's English": (given, [draft.fields["de"] for draft in given]),
    }
    for label, (english, drafts) in found.items():
        texts = {row["image"]: draft.caption for row, draft in zip(scored, drafts, strict=True)}
        pairs = [
            (
                bool(re.search(rf"\b({en})s?\b", first.caption, re.I)),
                bool(re.search(rf"\b({de})", second.caption, re.I)),
            )
            for first, second in zip(english, drafts, strict=True)
            for en, de in THINGS.items()
        ]
        cider = fewcap.score(texts, {name: german[name] for name in texts})["CIDEr-D"]
        print(
            f"German, {label}: CIDEr-D {cider:.1f}, agreement {200 * sum(map(all, pairs)) / sum(map(sum, pairs)):.1f}"
        )


MEASUREMENTS = {
    "fashion": (fashion_table, fashion),
    "types": (fashion_table, types),
    "textures": (textures_table, textures),
    "languages": (languages_table, languages),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flag goes to `fewcap train`.")
    parser.add_argument("name", choices=MEASUREMENTS)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--tune", action="store_true", help="score the validation images, and leave the test ones out")
    given, flags = parser.parse_known_args(arguments)
    table, measure = MEASUREMENTS[given.name]
    splits = {"train": "train", "val" if given.tune else "test": "test"}
    rows = [row | {"split": splits.get(row["split"], "val")} for row in table(given.data)]
    given.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    measure(given.data, given.out, rows, flags)


if __name__ == "__main__":
    main()
