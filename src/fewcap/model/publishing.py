"""`save_pretrained`, `from_pretrained` and `push_to_hub`, by the Hub's own mixin."""

import filecmp
import os
from contextlib import suppress
from copy import copy
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from huggingface_hub import ModelCard, ModelHubMixin, hub_mixin

from fewcap.languages.english.language import English
from fewcap.model.parts import ModelParts
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import PATIENCE
from fewcap.runtime.progress import log, some
from fewcap.runtime.storage import write_json

HUB_OPTIONS = {"token", "cache_dir", "local_files_only", "force_download"}


class Publishable(
    ModelHubMixin,
    library_name="fewcap",
    pipeline_tag="image-to-text",
    tags=["image-captioning"],
    model_card_template=files("fewcap.model").joinpath("model_card.md").read_text("utf-8"),
):
    _parts: ModelParts
    _local_paths = True  # whether what is saved says where a backbone in a folder is

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return object.__new__(cls)  # the mixin's would copy all the weights into a config

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> str | None:
        """The mixin's, but it refuses a folder in which it would replace another model."""
        folder = Path(save_directory)
        if folder.is_dir() and any(folder.iterdir()):
            with TemporaryDirectory() as work:
                self._save_pretrained(Path(work))
                present = [path for path in sorted(Path(work).iterdir()) if (folder / path.name).exists()]
                if taken := [path.name for path in present if not filecmp.cmp(path, folder / path.name, shallow=False)]:
                    raise FewcapError(f"{folder}: holds another model's {some(taken)}; choose another folder")
        return super().save_pretrained(folder, **options)

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, **options: Any) -> str:
        """The mixin's, but private unless `private=False` is given, and with no path of this machine."""
        if private is not False and _is_public(repo_id, options.get("token")):
            raise FewcapError(f"{repo_id} is public, and the model holds your captions; give private=False to go on")
        reach = "Publishing to" if private is False else "Uploading, in private, to"
        log.warning("%s %s. %s", reach, repo_id, self._disclosure())
        (shared := copy(self))._local_paths = False
        return ModelHubMixin.push_to_hub(shared, repo_id, private=private is not False, **options)

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: str | os.PathLike[str],
        *,
        backbone: str | os.PathLike[str] | None = None,
        regions: str | os.PathLike[str] | None = None,
        base: str | os.PathLike[str] | None = None,
        revision: str | None = None,
        **hub: Any,
    ) -> Self:
        """The Hub's options, such as `token` and `cache_dir`, reach the backbone too.

        The mixin's own would first fetch a config.json, which a model does not need and a cache may lack.
        """
        if unknown := sorted(hub.keys() - HUB_OPTIONS):
            raise TypeError(f"from_pretrained() got an unexpected keyword argument {unknown[0]!r}")
        backbone, regions, base = (os.fspath(place) if place else None for place in (backbone, regions, base))
        parts = ModelParts.load(os.fspath(pretrained_model_name_or_path), base, revision=revision, **hub)
        return cls(parts, backbone, regions, hub=hub)

    def generate_model_card(self, *arguments: Any, **options: Any) -> ModelCard:
        parts = self._parts
        facts = {
            "backbone": f"`{parts.backbone.name}`" if parts.backbone.revision else "a backbone in a local folder",
            "captioner": " + ".join(one.name for one in parts.captioners),
            "held_out": parts.held_out,
            "disclosure": self._disclosure(),
        }
        card = super().generate_model_card(*arguments, **facts | options)
        card.data["language"] = ["en"] if isinstance(parts.language, English) else None
        return card

    def _save_pretrained(self, save_directory: Path) -> None:
        self._parts.save(save_directory, self._local_paths)
        write_json(save_directory / "config.json", {"library": "fewcap"})  # the Hub counts downloads by it

    def _disclosure(self) -> str:
        reranking, held = self._parts.reranking, ["every word of its captions"]
        if reranking.matcher:
            evidence = reranking.matcher.image_parser.evidence
            text = "their captions, word for word" if reranking.retrieval else "the base words of their captions"
            held.append(f"embeddings of {len(evidence.examples):,} described images, with {text}")
            if evidence.neighbourhood:
                held.append(f"reduced embeddings of {len(evidence.neighbourhood.members):,} of the collection's images")
        held.append("the described images' file names")
        if any(one.name == "pretrained" for one in self._parts.captioners) or self._parts.context:
            held.append("weights that were tuned on its captions and records, and can repeat them")
        if any(getattr(one.captioner, "shots", None) for one in self._parts.captioners):
            return f"The model holds the described images that its prompt shows, and {'; '.join(held)}."
        return f"The model holds no pixels. It does hold {'; '.join(held)}."


def _is_public(repo_id: str, token: str | None) -> bool:
    """Asking for a private repository does not hide one that exists."""
    with suppress(Exception):  # there is none; or the Hub cannot be reached, and the upload will say so
        api = hub_mixin.HfApi(token=token)
        name = repo_id if "/" in repo_id else f"{api.whoami()['name']}/{repo_id}"
        return api.repo_info(name, timeout=PATIENCE).private is False
    return False
