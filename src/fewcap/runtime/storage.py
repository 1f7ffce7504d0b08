"""Files that are written whole or not at all, and that say which version of their format they hold."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from fewcap.runtime.errors import FewcapError

T = TypeVar("T")


def write_atomically(path: Path, data: bytes | Iterable[bytes], like: Path | None = None) -> None:
    """Write a file whole or not at all. With `like`, copy that file's mode, owner and attributes where allowed."""
    partial = path.with_name(f"{_partial_stem(path)}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if like:
                with suppress(OSError, AttributeError):  # Windows has no owners
                    os.chown(partial, -1, like.stat().st_gid)  # which a user may set without being the owner
                    os.chown(partial, like.stat().st_uid, -1)
                shutil.copystat(like, partial)
                os.utime(partial)
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise FewcapError(f"{path}: cannot write this file ({error.strerror})") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def rewrite(path: Path, data: bytes, keep_times: bool = False) -> None:
    """Replace the contents of a user's file, keeping its permissions, extended attributes and links."""
    real = path.resolve()
    if not real.exists():
        return write_atomically(real, data)
    before = real.stat()
    # Only on Linux does Python copy extended attributes. Elsewhere a file that must look untouched stays the same file.
    if before.st_nlink == 1 and (sys.platform == "linux" or not keep_times):
        write_atomically(real, data, like=real)
    else:
        _write_in_place(real, data)
    if keep_times:
        with suppress(PermissionError):  # only its owner may set them
            os.utime(real, ns=(before.st_atime_ns, before.st_mtime_ns))


def _write_in_place(path: Path, data: bytes) -> None:
    """Overwrite the file itself. A complete copy stays beside it until the writing ends, in case of a crash."""
    with path.open("r+b") as file:
        write_atomically(spare := beside(path, "saved"), data, like=path)
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())
    spare.unlink()


def beside(path: Path, ending: str) -> Path:
    """A hidden path beside this file, for temporary work on it."""
    return path.with_name(f"{_partial_stem(path)}.{ending}")


def discard_partial(path: Path) -> None:
    """Delete the partial copies of this file that killed processes left. No process may be writing it now."""
    for partial in path.parent.glob(f"{_partial_stem(path)}.*.partial"):
        partial.unlink()


def _partial_stem(path: Path) -> str:
    return f".{path.name[:50]}"  # which leaves room for an ending, however long the name is


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=1) + "\n").encode())


def json_line(record: Mapping[str, Any]) -> str:
    """One line, with accents as they are. Bytes of a file name that are not UTF-8 become JSON escapes."""
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode()


def write_json_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    write_atomically(path, "".join(json_line(record) + "\n" for record in records).encode())


def parse_versioned(data: bytes | str, source: Path, newest: int, oldest: int = 1) -> dict[str, Any]:
    """One of fewcap's own JSON documents, whose `format_version` must be from `oldest` to `newest`."""
    try:
        content = json.loads(data)
        too_new = content["format_version"] > newest
    except (ValueError, KeyError, TypeError):
        raise FewcapError(f"{source}: damaged, or not written by fewcap") from None
    if too_new:
        raise FewcapError(f"{source}: written by a newer fewcap, in format {content['format_version']}; upgrade")
    if content["format_version"] < oldest:
        raise FewcapError(f"{source}: in format {content['format_version']}, which no release wrote; train it again")
    return dict(content)


def prefixed(prefix: str, entries: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": value for name, value in entries.items()}


def section(entries: Mapping[str, T], prefix: str) -> dict[str, T]:
    """The entries that `prefixed` named with this prefix."""
    return {k.removeprefix(f"{prefix}."): value for k, value in entries.items() if k.startswith(f"{prefix}.")}
