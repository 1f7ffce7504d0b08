"""The frozen base: a `transformers` image-text-to-text model and its processor. Each loads when it is first used."""

import gc
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from PIL import Image

from fewcap.data.images.decoding import content_digest
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import find_folder, load_pretrained, quietly
from fewcap.vision.precision import choose_precision

USUAL, USUAL_BASE = "vlm", "HuggingFaceTB/SmolVLM-256M-Instruct"
KIND = "pretrained captioner"
FILES = ["*.json", "*.jinja", "*.safetensors", "*.model", "merges.txt"]
SIDE = 512  # every image is made a square of this size, so that all give as many tokens


def _one_tile(images: Any) -> None:
    images.do_image_splitting, images.size = False, type(images.size)(**images.max_image_size)


class Family(NamedTuple):
    """What one needs beyond its own processor and template. A family that needs nothing has no entry."""

    prepare: Callable[[Any], None] = lambda _: None  # changes its image processor
    measured: bool = False  # whether its tower is known to do well in int8, and our passes to agree with its own
    processor: str = "AutoProcessor"  # the `transformers` class
    mutual: bool = False  # whether image tokens attend to later ones too


FAMILIES = {
    "idefics3": Family(_one_tile, measured=True),
    "smolvlm": Family(_one_tile, True, "Idefics3Processor"),  # its own adds only video, for which it needs torchvision
    "gemma3": Family(mutual=True),
}


@dataclass(frozen=True)
class BaseId:
    """What a saved model records in order to find the same base again."""

    name: str
    revision: str | None  # the Hub commit; None for a folder
    fingerprint: str  # of the weights, the configuration and the tokeniser
    precision: str  # of the tower


class Base:
    def __init__(
        self, name: str, revision: str | None = None, precision: str | None = None, hub: Mapping[str, Any] | None = None
    ) -> None:
        from transformers import AutoConfig

        name, self.device = USUAL_BASE if name == USUAL else name, best_device()
        try:
            self._folder, revision = find_folder(name, KIND, FILES, revision, **hub or {})
        except FewcapError as error:
            advice = "give --base with its folder" if precision else "--captioner guided trains without one"
            raise FewcapError(f"{error}; {advice}") from None
        try:
            self.config = AutoConfig.from_pretrained(self._folder, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise FewcapError(f"{name}: cannot load this {KIND} ({str(error).splitlines()[0]})") from None
        if getattr(self.config, "image_token_id", None) is None:
            raise FewcapError(
                f"{name}: a {KIND} must take images among its text, and {self.config.model_type!r} does not"
            )
        files = sorted({path for pattern in FILES for path in self._folder.glob(pattern)})
        self.id = BaseId(
            name if revision else str(self._folder.resolve()),
            revision,
            hashlib.sha256("".join(map(content_digest, files)).encode()).hexdigest()[:24],
            choose_precision(precision, self.device, "siglip" if self.family.measured else "other"),
        )

    @classmethod
    def from_id(cls, wanted: BaseId, name: str | None = None, hub: Mapping[str, Any] | None = None) -> "Base":
        """The base that a model was trained on, from where it was then or from `name`."""
        base = cls(name or wanted.name, None if name else wanted.revision, wanted.precision, hub)
        if base.id.fingerprint != wanted.fingerprint:
            raise FewcapError(f"{base.id.name} is not the {KIND} that this model was trained on")
        return base

    @property
    def family(self) -> Family:
        return FAMILIES.get(self.config.model_type, Family())

    @property
    def dtype(self) -> torch.dtype:
        """Int8 is only for the tower's products, since the decoder is trained through."""
        return torch.bfloat16 if self.id.precision == "bfloat16" else torch.float32

    @property
    def writing_dtype(self) -> torch.dtype:
        """Beams nearly tie so often that, in bfloat16, rounding chooses one caption in twelve."""
        return torch.float32 if self.family.measured and self.device.type == "cpu" else self.dtype

    @cached_property
    def model(self) -> Any:
        gc.collect()  # any earlier fold's, which only its own cycles hold
        options = {"dtype": self.dtype, "attn_implementation": "sdpa", "trust_remote_code": False}
        return load_pretrained("AutoModelForImageTextToText", self._folder, self.id.name, KIND, **options).to(
            self.device
        )

    @cached_property
    def processor(self) -> Any:
        import transformers

        try:
            with quietly():
                processor = getattr(transformers, self.family.processor).from_pretrained(
                    self._folder, trust_remote_code=False
                )
        except (OSError, ValueError, ImportError) as error:
            said = " ".join(str(error).split())[:200]
            raise FewcapError(f"{self.id.name}: cannot load this {KIND}'s processor ({said})") from None
        if not (hasattr(processor, "image_processor") and processor.chat_template):
            raise FewcapError(f"{self.id.name}: a {KIND} needs an image processor and a chat template")
        self.family.prepare(processor.image_processor)
        return processor

    def chat(self, request: str, answer: str | None = None) -> str:
        """A request about one image, in the model's own template."""
        turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": request}]}]
        turns += [{"role": "assistant", "content": [{"type": "text", "text": answer}]}] if answer else []
        return str(self.processor.apply_chat_template(turns, add_generation_prompt=not answer, tokenize=False))

    def inputs(self, request: str, image: Image.Image | None = None) -> Any:
        """What the model's own forward pass takes. The image must be `SIDE` square, and is blank by default."""
        text, start = self.chat(request), self.processor.tokenizer.bos_token
        return self.processor(
            text=[text],
            images=[[image or Image.new("RGB", (SIDE, SIDE))]],
            add_special_tokens=not (start and text.startswith(start)),
            return_tensors="pt",
        )
