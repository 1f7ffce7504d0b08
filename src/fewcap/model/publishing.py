"""`save_pretrained`, `from_pretrained` and `push_to_hub`, by the Hub's own mixin."""

import filecmp
import os
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from huggingface_hub import ModelCard, ModelHubMixin, hub_mixin

from fewcap.languages.english.language import English
from fewcap.model.fields.parts import RowParts, load_parts
from fewcap.model.fields.schema import SCHEMA
from fewcap.model.parts import DESCRIPTION, ModelParts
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
    _whole: ModelParts | RowParts
    _local_paths = True  # whether what is saved says where a backbone in a folder is

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return object.__new__(cls)  # the mixin's would copy all the weights into a config

    @property
    def _texts(self) -> Mapping[str, ModelParts]:
        """The parts of each field of free text. A model of one caption has one, with no name."""
        return self._whole.texts if isinstance(self._whole, RowParts) else {"": self._whole}

    @property
    def _parts(self) -> ModelParts:
        if not self._texts:
            raise FewcapError("this model has no field of free text, so it cannot compare a text with an image")
        return next(iter(self._texts.values()))

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> str | None:
        """The mixin's, but it refuses a folder in which it would replace another model."""
        folder = Path(save_directory)
        if folder.is_dir() and any(folder.iterdir()):
            with TemporaryDirectory() as work:
                self._save_pretrained(Path(work))
                ours = {str(path.relative_to(work)) for path in Path(work).rglob("*") if path.is_file()}
                present = sorted(name for name in {*ours, DESCRIPTION, SCHEMA} if (folder / name).exists())
                if taken := sorted({*present} - {*filecmp.cmpfiles(work, folder, present, shallow=False)[0]}):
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
        parts = load_parts(os.fspath(pretrained_model_name_or_path), base, revision=revision, **hub)
        return cls(parts, backbone, regions, hub=hub)

    def generate_model_card(self, *arguments: Any, **options: Any) -> ModelCard:
        parts, names = self._whole, (one.name for parts in self._texts.values() for one in parts.captioners)
        facts = {
            "backbone": f"`{parts.backbone.name}`" if parts.backbone.revision else "a backbone in a local folder",
            "captioner": " + ".join(dict.fromkeys(names)) or "a classifier",
            "held_out": self._parts.held_out if self._texts else None,
            "disclosure": self._disclosure(),
        }
        card = super().generate_model_card(*arguments, **facts | options)
        card.data["language"] = ["en"] if any(isinstance(p.language, English) for p in self._texts.values()) else None
        return card

    def _save_pretrained(self, save_directory: Path) -> None:
        self._whole.save(save_directory, self._local_paths)
        write_json(save_directory / "config.json", {"library": "fewcap"})  # the Hub counts downloads by it

    def _disclosure(self) -> str:
        held = ["every word of its captions"]
        if isinstance(self._whole, RowParts):
            held.append("the described rows, word for word, and embeddings of up to 2,000 of the collection's images")
        elif (reranking := self._whole.reranking).matcher:
            evidence = reranking.matcher.image_parser.evidence
            text = "their captions, word for word" if reranking.retrieval else "the base words of their captions"
            held.append(f"embeddings of {len(evidence.examples):,} described images, with {text}")
            if evidence.neighbourhood:
                held.append(f"reduced embeddings of {len(evidence.neighbourhood.members):,} of the collection's images")
        held.append("the described images' file names")
        captioners = [one for parts in self._texts.values() for one in parts.captioners]
        if any(one.name == "pretrained" for one in captioners) or self._whole.context:
            held.append("weights that were tuned on its captions and records, and can repeat them")
        if any(getattr(one.captioner, "shots", None) for one in captioners):
            return f"The model holds the described images that its prompt shows, and {'; '.join(held)}."
        return f"The model holds no pixels. It does hold {'; '.join(held)}."


def _is_public(repo_id: str, token: str | None) -> bool:
    """Asking for a private repository does not hide one that exists."""
    with suppress(Exception):  # there is none; or the Hub cannot be reached, and the upload will say so
        api = hub_mixin.HfApi(token=token)
        name = repo_id if "/" in repo_id else f"{api.whoami()['name']}/{repo_id}"
        return api.repo_info(name, timeout=PATIENCE).private is False
    return False
