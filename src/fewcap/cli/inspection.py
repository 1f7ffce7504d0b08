"""What `fewcap inspect` prints."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fewcap.cli.output import printable
from fewcap.data.checks.problems import by_kind
from fewcap.data.checks.split_warnings import split_warnings
from fewcap.data.collection.reading import Collection, Item
from fewcap.data.collection.source import Source
from fewcap.data.collection.splits import make_split
from fewcap.languages.english.detection import looks_english
from fewcap.model.fields.field import Field
from fewcap.runs.fields.options import Kinds
from fewcap.runs.fields.reading import read_one_kind, read_table
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, some
from fewcap.runtime.storage import json_line

EXAMPLES, PROBLEMS_OF_A_KIND = 3, 20


def inspect(source: Source, kinds: Kinds, as_json: bool) -> None:
    table = read_table(source, kinds) if kinds else None
    found = Collection(table.rows(), table.problems) if table else read_one_kind(source)
    fields = {name: (table.field(name, kinds), table.columns[name]) for name in kinds} if table else {}
    context = {
        name: [item.context[name] for item in found.items if name in item.context] for name in source.columns.context
    }
    if as_json:
        report: dict[str, Any] = {
            "described": {item.name: item.captions for item in found.items if item.captions},
            "undescribed": [item.name for item in found.items if not item.captions],
            "problems": [{"path": problem.path, "reason": problem.reason} for problem in found.problems],
        }
        for name, (field, items) in fields.items():
            cells = {item.name: field.cell(item.captions) for item in items if item.captions}
            report.setdefault("fields", {})[name] = {"kind": field.kind, "values": field.values, "described": cells}
        report |= {"context": {item.name: item.context for item in found.items if item.context}} if context else {}
        print(json_line(report))
    else:
        print("\n".join(map(printable, _summary(found, fields, context))))
    try:
        notices = split_warnings(make_split(found.items, None, True, 0))
    except FewcapError as error:
        notices = [f"`fewcap train` would stop: {error}"]
    if not (fields or looks_english([caption for item in found.items for caption in item.captions])):
        log.info("The captions do not look like English, so `fewcap train` will use none of its rules for English")
    for notice in notices:
        log.warning("%s", notice)


def _summary(
    found: Collection, fields: Mapping[str, tuple[Field, list[Item]]], context: Mapping[str, list[str]]
) -> list[str]:
    described, lines = [item for item in found.items if item.captions], []
    for name, (field, items) in fields.items():
        cells = [f"  {item.name}: {field.cell(item.captions)}" for item in items if item.captions]
        lines += [
            f"{name}: {field.describe()}. {len(cells)} filled, {len(items) - len(cells)} empty",
            *cells[:EXAMPLES],
        ]
    if not fields:
        lines = [f"{len(described)} described images, with {sum(len(item.captions) for item in described)} captions"]
        lines += [f"  {item.name}: {item.captions[0]}" for item in described[:EXAMPLES]]
    lines.append(f"{len(found.items) - len(described)} undescribed images")
    for name, values in context.items():
        usual = some([value for value, _ in Counter(values).most_common()])
        lines.append(f"Context from {name}, for {counted(len(values), 'image')}: {usual}")
    if (splits := Counter(item.split for item in found.items)).keys() - {"train"}:
        lines.append("Splits: " + ", ".join(f"{count} {split}" for split, count in splits.most_common()))
    for kind, group in by_kind(found.problems).items():
        lines += ["", f"{kind} ({len(group)})"]
        lines += [f"  {problem.path}: {problem.reason}" for problem in group[:PROBLEMS_OF_A_KIND]]
        if len(group) > PROBLEMS_OF_A_KIND:
            lines.append(f"  and {len(group) - PROBLEMS_OF_A_KIND} more, which --json lists")
    return lines if found.problems else [*lines, "No problems"]
