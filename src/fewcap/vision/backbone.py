"""A frozen SigLIP or CLIP model. Each tower loads when it is first used."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.data.images.decoding import ImageSource, open_image
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import find_folder, fingerprint, load_pretrained, load_tokenizer
from fewcap.vision.kernels import quicken
from fewcap.vision.pipeline import run_through
from fewcap.vision.precision import EXACT, choose_precision
from fewcap.vision.preprocessing import configuration_files, fit, longest_side, normalise, read_configuration, squashes

T = TypeVar("T")

DEFAULT_BACKBONE = "google/siglip-base-patch16-224"
GRID = 7  # patches are averaged into GRID x GRID cells
OVERSAMPLING = 2  # a large JPEG is decoded at no less than this many times the backbone's input size
TOKENISER_FILES = ("*token*.json", "vocab*", "merges.txt", "*.model")

# The `transformers` classes of each family's vision and text towers.
TOWERS = {
    "siglip": ("SiglipVisionModel", "SiglipTextModel"),
    "clip": ("CLIPVisionModelWithProjection", "CLIPTextModelWithProjection"),
}


@dataclass(frozen=True)
class BackboneId:
    """What a saved model records in order to find the same backbone again."""

    name: str
    revision: str | None  # the Hub commit; None for a folder
    fingerprint: str  # a digest of the weights and the preprocessing
    precision: str
    tokeniser: str = field(default="", compare=False)  # a digest of its files; older models did not record one
    bands: str = ""  # the raster bands to use as red, green and blue, such as "4,3,2"


class Backbone:
    def __init__(
        self,
        name: str,
        revision: str | None = None,
        device: torch.device | str = "cpu",
        precision: str | None = None,
        hub: Mapping[str, Any] | None = None,
        bands: str = "",
    ) -> None:
        """`precision` is a preference; see `choose_precision`. `hub` has the options of `hf_hub_download`."""
        self.device = torch.device(device)
        patterns = ["*.json", "*.safetensors", "*.model", "merges.txt"]
        self._folder, revision = find_folder(name, "backbone", patterns, revision, **hub or {})
        weights = sorted(self._folder.glob("*.safetensors")) or [self._folder / "model.safetensors"]
        digest = fingerprint(configuration_files(self._folder) + weights)
        self._config, self._preprocessing = read_configuration(self._folder, name, "backbone")
        self.tokeniser_files = sorted({path for pattern in TOKENISER_FILES for path in self._folder.glob(pattern)})
        self._family = self._config.get("model_type", "")
        if self._family not in TOWERS:
            raise FewcapError(f"{name}: a backbone must be a SigLIP or CLIP model, not {self._family!r}")
        self._towers = TOWERS[self._family]
        self.id = BackboneId(
            name if revision else str(self._folder.resolve()),
            revision,
            digest,
            choose_precision(precision, self.device, self._family),
            fingerprint(self.tokeniser_files) if self.tokeniser_files else "",
            bands,
        )

    @classmethod
    def from_id(
        cls,
        wanted: BackboneId,
        device: torch.device | str,
        name: str | None = None,
        hub: Mapping[str, Any] | None = None,
    ) -> "Backbone":
        """Open the backbone that a model was trained on, from its recorded place or from `name`."""
        revision = None if name else wanted.revision
        backbone = cls(name or wanted.name, revision, device, wanted.precision, hub, wanted.bands)
        if not backbone.is_still(wanted):
            raise FewcapError(f"{backbone.id.name} is not the backbone that this model was trained on")
        return backbone

    def is_still(self, then: BackboneId) -> bool:
        """Whether the weights, the preprocessing and any recorded tokeniser are unchanged."""
        tokenisers = {self.id.tokeniser, then.tokeniser} - {""}
        return self.id.fingerprint == then.fingerprint and len(tokenisers) < 2

    @property
    def pixels_version(self) -> str:
        """A suffix for the cache's folder, where an earlier release preprocessed this backbone's images otherwise."""
        return "-2" if self._family == "clip" and squashes(self._preprocessing) else ""

    @property
    def width(self) -> int:
        """The size of an image, cell or text vector. The fallbacks are `transformers`' defaults."""
        if self._family == "clip":
            return int(self._config.get("projection_dim", 512))
        return int(self._config["vision_config"].get("hidden_size", 768))

    def pixels(self, source: ImageSource) -> np.ndarray:
        """An image at the backbone's size, as uint8 [H, W, 3]."""
        side = None if self.id.precision == EXACT else OVERSAMPLING * longest_side(self._preprocessing)
        return fit(open_image(source, side, self.id.bands), self._preprocessing, crops=self._family == "clip")

    def embed_each_image(self, pixels: Callable[[T], np.ndarray], images: Sequence[T]) -> Generator[Tensor, None, None]:
        """Yield each image's row of `embed_pixels`. `pixels` is called from worker threads."""
        if images:
            _ = self._vision  # Load it before any thread needs it.
            yield from run_through(self.embed_pixels, pixels, images, self.device)

    def embed_each_text(self, texts: Sequence[str]) -> Generator[Tensor, None, None]:
        """Yield each text's vector, [D] in float16, in the same space as the pooled image vectors."""
        if texts:
            # SigLIP reads the last position, and was trained on full-length padding with no mask.
            length = self._text.config.max_position_embeddings
            encoded = self._tokenizer(list(texts), padding="max_length", truncation=True, max_length=length)
            yield from run_through(self._embed_tokens, torch.tensor, encoded["input_ids"], self.device)

    @torch.no_grad()
    def embed_pixels(self, pixels: Sequence[np.ndarray]) -> Tensor:
        """[B, 1 + GRID², D] in float16: each image's pooled vector, then its cells in reading order."""
        output = self._vision(pixel_values=normalise(pixels, self._preprocessing, self.device).to(self._dtype))
        if self._family == "clip":
            patches = self._vision.vision_model.post_layernorm(output.last_hidden_state[:, 1:])
            pooled, patches = output.image_embeds, self._vision.visual_projection(patches)
        else:
            pooled, patches = output.pooler_output, output.last_hidden_state
        return pool_cells(torch.cat([pooled[:, None], patches], dim=1).float(), GRID).half().cpu()

    @torch.no_grad()
    def _embed_tokens(self, texts: Sequence[Tensor]) -> Tensor:
        output = self._text(input_ids=torch.stack(list(texts)).to(self.device))
        return (output.pooler_output if self._family == "siglip" else output.text_embeds).half().cpu()

    def unload(self) -> None:
        """Free both towers. They load again if they are needed."""
        for tower in ("_vision", "_text"):
            self.__dict__.pop(tower, None)

    @property
    def _dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.id.precision == "bfloat16" else torch.float32

    @cached_property
    def _vision(self) -> Any:
        return self._load(self._towers[0])

    @cached_property
    def _text(self) -> Any:
        return self._load(self._towers[1])

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self._folder, self.id.name, "backbone")

    def _load(self, class_name: str) -> Any:
        options: dict[str, Any] = {"dtype": self._dtype, "attn_implementation": "sdpa"}
        options |= {"projection_dim": self.width} if self._family == "clip" else {}
        tower = load_pretrained(class_name, self._folder, self.id.name, "backbone", **options).to(self.device)
        quicken(next(module for name, module in tower.named_modules() if name.endswith("encoder")), self.id.precision)
        return tower


def pool_cells(features: Tensor, grid: int) -> Tensor:
    """Average the square of cells in [B, 1 + S², D] to [B, 1 + grid², D], keeping the pooled vector."""
    side = round((features.shape[1] - 1) ** 0.5)
    if side == grid:
        return features
    if features.device.type != "cpu":
        # MPS cannot pool unless `grid` divides the side, so multiply by the matrix that takes the same averages.
        return pool_cells(torch.eye(features.shape[1])[None], grid)[0].to(features) @ features
    cells = features[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return torch.cat([features[:, :1], F.adaptive_avg_pool2d(cells, grid).flatten(2).transpose(1, 2)], dim=1)
