"""WebDataset's shards: tar files in which the files of a sample share their name, up to its first dot."""

import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fewcap.data.checks.limits import MAX_CAPTION_BYTES, MAX_IMAGE_BYTES, check_limit
from fewcap.data.collection.folders import DESKTOP_FOLDERS, is_image_name
from fewcap.data.formats.sidecar_layout import LINES, WHOLE, are_whole, lines_of, tidied
from fewcap.data.formats.sidecars import decode_all, is_sidecar_name
from fewcap.data.formats.tables.columns import Columns, is_auxiliary, plain
from fewcap.data.formats.text import load_json
from fewcap.runtime.errors import FewcapError, naming

SUFFIXES = (".tar", ".tar.gz", ".tgz")
_KEY = re.compile(r"(?:.*/)?[^./]*", re.DOTALL)


def samples(path: Path, columns: Columns) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Each image's name in the shard, its bytes, and its JSON's fields. A text file's lines are its "caption"."""
    try:
        with tarfile.open(path) as shard:
            members = [member for member in shard if member.isfile() and not _is_hidden(member.name)]
            records = _records(shard, members, path, columns)
            for member in members:
                key, stem = _key(member.name), member.name.rpartition(".")[0]
                if is_image_name(member.name) and not is_auxiliary(stem[len(key) :]):
                    check_limit(member.size, MAX_IMAGE_BYTES, "bytes", member.name)
                    yield (
                        member.name,
                        _read(shard, member),
                        records.get(member.name) or records.get(stem) or records[key],
                    )
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise FewcapError(f"it is damaged, or is not a tar file ({str(error).splitlines()[0]})") from None


def _records(shard: tarfile.TarFile, members: list[tarfile.TarInfo], path: Path, columns: Columns) -> dict[str, Any]:
    members = [member for member in members if is_sidecar_name(member.name) or member.name.lower().endswith(".json")]
    check_limit(sum(member.size for member in members), MAX_CAPTION_BYTES, "bytes of text")
    texts = decode_all({Path(member.name): _read(shard, member) for member in members}, path, columns.encoding)
    is_whole = are_whole((tidied(text) for at, text in texts.items() if is_sidecar_name(at.name)), columns, path)
    records: dict[str, dict[str, Any]] = defaultdict(dict)
    for member in sorted(members, key=lambda member: is_sidecar_name(member.name)):  # a text file has the last word
        stem, _, suffix = member.name.rpartition(".")
        text, field = texts[Path(member.name)], stem[len(_key(stem)) + 1 :]
        if not is_sidecar_name(member.name):
            with naming(Path(member.name)):
                fields = load_json(text) if text.strip() else {}
            fields = fields if isinstance(fields, dict) else {}
        else:
            captions = [tidied(text)] if is_whole else lines_of(text)
            named = {name: captions for name in columns.captions if plain(name) in (LINES, WHOLE)}
            fields = {suffix: captions} | named | ({"caption": captions} if text.strip() else {})
        records[stem] |= fields
        if field and is_sidecar_name(member.name):  # as "0001.caption.txt"
            records[_key(stem)][field] = captions
    return records


def _key(name: str) -> str:
    return _KEY.match(name)[0]  # type: ignore[index]


def _is_hidden(name: str) -> bool:
    return any((part.startswith(".") and part.strip(".")) or part in DESKTOP_FOLDERS for part in name.split("/"))


def _read(shard: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = shard.extractfile(member)
    assert file
    return file.read()
