"""Turning a folder or a Hugging Face Hub name into a local folder, and loading the model that it holds."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fewcap.runtime.errors import FewcapError

PATIENCE = 10  # seconds to wait for the Hub before using a cached copy


def find_folder(
    name: str, kind: str, patterns: list[str], revision: str | None = None, **options: Any
) -> tuple[Path, str | None]:
    """The local folder, and the Hub commit if `name` is a Hub name. A cached copy needs no network.

    `options` are `hf_hub_download`'s.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        return path, None
    # A mistyped path must not download a stranger's model. But a local folder may share a publisher's name.
    is_mistyped = kind == "model" and path.parent.is_dir()
    if len(path.parts) != 2 or name.startswith((".", "/", "~")) or name.endswith("/") or is_mistyped:
        raise FewcapError(f"{name}: no such {kind} folder")

    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import RepositoryNotFoundError

    reason, forced = None, options.pop("force_download", False)
    try:
        if not options.get("local_files_only"):
            reason = _download(name, patterns, revision, options | {"force_download": forced})
        if reason and forced:
            raise reason
        options["local_files_only"] = True
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, **options))
    except Exception as error:  # the client's network errors have no one base class
        if path.parent.is_dir() and isinstance(reason, RepositoryNotFoundError):  # it was probably meant as a folder
            raise FewcapError(f"{name}: no such {kind} folder") from None
        said = " ".join(str(reason or error).split())  # the cause, such as a gate, comes after the status line
        raise FewcapError(f"{name}: not a {kind} folder, and cannot be downloaded from the Hub ({said})") from None
    return folder, folder.name


def _download(name: str, patterns: list[str], revision: str | None, options: dict[str, Any]) -> Exception | None:
    """Bring the cache up to date, or give the reason why the Hub cannot be asked.

    File by file, since `snapshot_download` needs a listing of the tree, which a mirror may not serve.
    """
    from huggingface_hub import HfApi, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import filter_repo_objects

    try:
        found: Any = HfApi().repo_info(name, revision=revision, token=options.get("token"), timeout=PATIENCE)
    except Exception as error:
        return error
    for file in filter_repo_objects([file.rfilename for file in found.siblings or []], allow_patterns=patterns):
        held = try_to_load_from_cache(name, file, options.get("cache_dir"), revision)
        if options["force_download"] or not (isinstance(held, str) and found.sha in Path(held).parts):
            hf_hub_download(name, file, revision=revision, **options)
    return None


def fingerprint(files: Iterable[Path]) -> str:
    """A digest of a model's files."""
    return hashlib.sha256("".join(map(_file_digest, files)).encode()).hexdigest()[:24]


def _file_digest(path: Path) -> str:
    """The Hub's cache names a large file by its SHA-256, which saves reading gigabytes at every start."""
    stored = path.resolve()
    if stored.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name) and stored.is_file():
        return stored.name
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise FewcapError(f"{path}: {error.strerror}") from None


def load_pretrained(class_name: str, folder: Path, name: str, kind: str, **options: Any) -> Any:
    """A frozen `transformers` model."""
    import torch
    import transformers
    from safetensors import SafetensorError

    try:
        with quietly(), torch.random.fork_rng([]):  # a run must not depend on what the cache already held
            model, report = getattr(transformers, class_name).from_pretrained(
                folder, output_loading_info=True, **options
            )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise FewcapError(f"{name}: cannot load this {kind} ({str(error).splitlines()[0]})") from None
    if missing := sorted(report["missing_keys"]):
        raise FewcapError(f"{name}: the {kind} lacks {len(missing)} weights, such as {missing[0]}")
    return model.eval().requires_grad_(False)


def load_tokenizer(folder: Path, name: str, kind: str) -> Any:
    from transformers import AutoTokenizer

    try:
        with quietly():
            tokenizer = AutoTokenizer.from_pretrained(folder)
    except (OSError, RuntimeError, ValueError, KeyError, TypeError):
        tokenizer = None
    # Given none of CLIP's files, `transformers` makes a tokeniser that knows no word.
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise FewcapError(f"{name}: the {kind}'s tokeniser is missing or damaged; fetch its files again, to {folder}")
    return tokenizer


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `transformers`, which lists the other tower's weights as unexpected when one tower is loaded."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
