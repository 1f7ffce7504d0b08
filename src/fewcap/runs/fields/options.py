"""Reading `--field`, and the rules that may be given for each field."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any, get_args

from fewcap.data.authorship.edits import file_name_of
from fewcap.data.formats.tables.columns import plain
from fewcap.model.fields.field import Field, Kind
from fewcap.runtime.errors import FewcapError, choose

EVERY = ""  # in place of a field's name, for a rule that is given for all
KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}

Kinds = Mapping[str, Kind | None]  # by field, in the user's order. None is told from the values


def kinds_asked(given: str | Sequence[str] | Mapping[str, str | None] | None, captions: object = ()) -> Kinds:
    """From names such as "title" and "colour=choice", or from a dict. `captions` has any caption columns."""
    flags = [given] if isinstance(given, str) else given or []
    pairs = flags.items() if isinstance(flags, Mapping) else [(*flag.rsplit("=", 1), None)[:2] for flag in flags]
    kinds = {str(name): None if kind is None else choose("kind of field", kind, KINDS) for name, kind in pairs}
    folders = [file_name_of(name) for name in kinds]
    if kinds and captions:
        raise FewcapError("give --field or --caption-column, and not both")
    if not all(folders):
        raise FewcapError("--field needs a column's name, with a letter or a digit in it")
    if len(set(folders)) < len(flags):
        raise FewcapError("each --field must name another column, and differ in its first 30 letters")
    return kinds


def by_field(flags: Sequence[str] | None, fields: Collection[str]) -> dict[str, str]:
    """From a repeated flag, whose values are as "80" or "title=80". Only a field's name is taken for one."""
    found = {}
    for flag in flags or ():
        name, sign, value = flag.partition("=")
        is_named = sign and plain(name) in map(plain, fields)
        found[name if is_named else EVERY] = value if is_named else flag
    return found


def rules_asked(fields: Collection[str], **rules: Any) -> dict[str, dict[str, Any]]:
    """The settings for each field, and for `EVERY` one, from values that may be dicts by field."""
    found, names = defaultdict[str, dict[str, Any]](dict), {plain(name): name for name in (*fields, EVERY)}
    for rule, given in rules.items():
        for name, value in given.items() if isinstance(given, Mapping) else [(EVERY, given)] * (given is not None):
            if plain(name) not in names:
                raise FewcapError(f"--{rule.replace('_', '-')} is given for {name!r}, which is no --field")
            found[names[plain(name)]][rule] = value
    return found


def flags_of(fields: Sequence[Field]) -> list[str]:
    """Those of `fewcap train` that give these fields and their rules."""
    rules = ((rule, field.name, value) for field in fields for rule, value in asdict(field.rules).items() if value)
    kinds = [f"--field={field.name}={field.kind}" for field in fields]
    return kinds + [f"--{rule.replace('_', '-')}={name}={value}" for rule, name, value in rules]
