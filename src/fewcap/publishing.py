"""`save_pretrained`, `from_pretrained` and `push_to_hub`, by the Hub's own mixin."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from huggingface_hub import ModelCard, ModelHubMixin

from fewcap.languages.english.language import English
from fewcap.progress import log
from fewcap.storage import write_json
from fewcap.training.parts import ModelParts


class Publishable(
    ModelHubMixin,
    library_name="fewcap",
    pipeline_tag="image-to-text",
    tags=["image-captioning"],
    model_card_template=files("fewcap").joinpath("model_card.md").read_text("utf-8"),
):
    _parts: ModelParts

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return object.__new__(cls)  # the mixin's would copy all the weights into a config

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """The mixin's, after a warning of what the model reveals. Give `private=True` to keep that to yourself."""
        log.warning("Publishing to %s. %s", repo_id, self._disclosure())
        return super().push_to_hub(repo_id, **options)

    def generate_model_card(self, *arguments: Any, **options: Any) -> ModelCard:
        parts = self._parts
        facts = {
            "backbone": f"`{parts.backbone.name}`" if parts.backbone.revision else "a backbone in a local folder",
            "captioner": parts.captioner_name,
            "held_out": parts.held_out,
            "disclosure": self._disclosure(),
        }
        card = super().generate_model_card(*arguments, **facts | options)
        card.data["language"] = ["en"] if isinstance(parts.language, English) else None
        return card

    def _save_pretrained(self, save_directory: Path) -> None:
        self._parts.save(save_directory)
        write_json(save_directory / "config.json", {"library": "fewcap"})  # the mixin looks for one

    @classmethod
    def _from_pretrained(
        cls, *, model_id: str, backbone: str | None = None, regions: str | None = None, **hub_options: Any
    ) -> Self:
        places = (None if place is None else os.fspath(place) for place in (backbone, regions))
        return cls(ModelParts.load(model_id, **hub_options), *places)

    def _disclosure(self) -> str:
        reranking, held = self._parts.reranking, ["every word of its captions"]
        if reranking.matcher:
            evidence = reranking.matcher.image_parser.evidence
            text = "their captions, word for word" if reranking.retrieval else "the base words of their captions"
            held.append(f"embeddings of {len(evidence.examples):,} described images, with {text}")
            if evidence.neighbourhood:
                held.append(f"reduced embeddings of {len(evidence.neighbourhood.members):,} of the collection's images")
        if not all(part.revision for part in (self._parts.backbone, self._parts.regions) if part):
            held.append("the local path of its backbone or regions")
        return f"The model holds no pixels. It does hold {'; '.join(held)}."
