"""What `fewcap inspect` prints."""

from collections import Counter

from fewcap.cli.output import printable
from fewcap.data.checks.problems import by_kind
from fewcap.data.checks.split_warnings import split_warnings
from fewcap.data.collection.reading import Collection
from fewcap.data.collection.splits import make_split
from fewcap.languages.english.detection import looks_english
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.runtime.storage import json_line

EXAMPLES, PROBLEMS_OF_A_KIND = 3, 20


def inspect(found: Collection, as_json: bool) -> None:
    if as_json:
        report = {
            "described": {item.name: item.captions for item in found.items if item.captions},
            "undescribed": [item.name for item in found.items if not item.captions],
            "problems": [{"path": problem.path, "reason": problem.reason} for problem in found.problems],
        }
        print(json_line(report))
    else:
        print("\n".join(map(printable, _summary(found))))
    try:
        notices = split_warnings(make_split(found.items, None, True, 0))
    except FewcapError as error:
        notices = [f"`fewcap train` would stop: {error}"]
    if not looks_english([caption for item in found.items for caption in item.captions]):
        log.info("The captions do not look like English, so `fewcap train` will use none of its rules for English")
    for notice in notices:
        log.warning("%s", notice)


def _summary(found: Collection) -> list[str]:
    described = [item for item in found.items if item.captions]
    lines = [f"{len(described)} described images, with {sum(len(item.captions) for item in described)} captions"]
    lines += [f"  {item.name}: {item.captions[0]}" for item in described[:EXAMPLES]]
    lines.append(f"{len(found.items) - len(described)} undescribed images")
    if (splits := Counter(item.split for item in found.items)).keys() - {"train"}:
        lines.append("Splits: " + ", ".join(f"{count} {split}" for split, count in splits.most_common()))
    for kind, group in by_kind(found.problems).items():
        lines += ["", f"{kind} ({len(group)})"]
        lines += [f"  {problem.path}: {problem.reason}" for problem in group[:PROBLEMS_OF_A_KIND]]
        if len(group) > PROBLEMS_OF_A_KIND:
            lines.append(f"  and {len(group) - PROBLEMS_OF_A_KIND} more, which --json lists")
    return lines if found.problems else [*lines, "No problems"]
