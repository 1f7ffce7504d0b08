"""The frozen base: a `transformers` image-text-to-text model and its processor. Each loads when it is first used."""

import gc
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from PIL import Image

from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import find_folder, fingerprint, load_pretrained, quietly
from fewcap.sources.pretrained.pictures import SIDE
from fewcap.vision.precision import choose_precision

USUAL, USUAL_BASE = "vlm", "HuggingFaceTB/SmolVLM-256M-Instruct"
KIND = "pretrained captioner"
FILES = ["*.json", "*.jinja", "*.safetensors", "*.model", "merges.txt"]
TEXT_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids"}  # those with a value per token
NEEDS_TORCHVISION = 'its processor needs torchvision; install it with `pip install ".[vision]"` in a checkout of fewcap'


def _one_tile(images: Any) -> None:
    images.do_image_splitting, images.size = False, type(images.size)(**images.max_image_size)


class Family(NamedTuple):
    """What a family of models needs beyond its own processor and chat template. Most need nothing."""

    prepare: Callable[[Any], None] = lambda _: None  # changes its image processor
    proven: bool = False  # whether our own attention, search and quick tower are known to match `transformers` on it
    processor: str = "AutoProcessor"  # the `transformers` class
    options: Mapping[str, Any] = {}  # for its processor, where an image keeps its own shape
    bidirectional: bool = False  # whether an image's tokens attend to its later ones too


FAMILIES = {
    "idefics3": Family(_one_tile, proven=True),
    "smolvlm": Family(_one_tile, True, "Idefics3Processor"),  # SmolVLM's own only adds video, and needs torchvision
    "gemma3": Family(bidirectional=True),
    "internvl": Family(options={"max_patches": 4}),  # it would cut even a small 4:3 image into 12 tiles
}


class Shot(NamedTuple):
    """An example in a prompt: a described image, the request about it, and its caption."""

    jpeg: bytes
    request: str
    caption: str

    @property
    def picture(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg))


@dataclass(frozen=True)
class BaseId:
    """What a saved model records in order to find the same base again."""

    name: str
    revision: str | None  # the Hub commit; None for a folder
    fingerprint: str  # of the weights, the configuration and the tokeniser
    precision: str  # that it was run in
    writes_exactly: bool = True  # whether a CPU writes in float32, as every earlier release's model does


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
            found = f"a {self.config.model_type!r} model does not"
            raise FewcapError(f"{name}: a {KIND} must take images in its prompt, and {found}")
        files = sorted({path for pattern in FILES for path in self._folder.glob(pattern)})
        self.id = BaseId(
            name if revision else str(self._folder.resolve()),
            revision,
            fingerprint(files),
            choose_precision(precision, self.device, "siglip" if self.family.proven else "other"),
            writes_exactly=False,
        )

    @classmethod
    def from_id(cls, wanted: BaseId, name: str | None = None, hub: Mapping[str, Any] | None = None) -> "Base":
        """The base that a model was trained on, from its recorded location, or from `name` if it has moved."""
        base = cls(name or wanted.name, None if name else wanted.revision, wanted.precision, hub)
        if base.id.fingerprint != wanted.fingerprint:
            raise FewcapError(f"{base.id.name} is not the {KIND} that this model was trained on")
        base.id = replace(base.id, writes_exactly=wanted.writes_exactly)
        return base

    @property
    def family(self) -> Family:
        return FAMILIES.get(self.config.model_type, Family())

    @property
    def has_only_attention(self) -> bool:
        """False if it has convolution or linear-attention layers, which bypass our own attention's mask and cache."""
        kinds = getattr(self.config.get_text_config(), "layer_types", None) or []
        return set(kinds) <= {"full_attention", "sliding_attention", "chunked_attention"}

    @property
    def dtype(self) -> torch.dtype:
        """Int8 applies only to the image tower and to writing, since no gradient passes through it."""
        return torch.bfloat16 if self.id.precision == "bfloat16" else torch.float32

    @property
    def writing_dtype(self) -> torch.dtype:
        is_exact = self.id.writes_exactly and self.family.proven and self.device.type == "cpu"
        return torch.float32 if is_exact else self.dtype

    @cached_property
    def model(self) -> Any:
        from transformers import GenerationConfig

        gc.collect()  # free an earlier fold's model, which only reference cycles keep alive
        options = {"dtype": self.dtype, "attn_implementation": "sdpa", "trust_remote_code": False}
        model = load_pretrained("AutoModelForImageTextToText", self._folder, self.id.name, KIND, **options)
        model.generation_config = GenerationConfig()  # its maker's sampling and penalties are meant for chat
        return model.to(self.device)

    @cached_property
    def processor(self) -> Any:
        import transformers

        try:
            with quietly():
                processor = getattr(transformers, self.family.processor).from_pretrained(
                    self._folder, trust_remote_code=False
                )
        except (OSError, ValueError, ImportError) as error:
            said = " ".join(str(error).split())
            if "torchvision" in said.lower():
                raise FewcapError(f"{self.id.name}: {NEEDS_TORCHVISION}") from None
            raise FewcapError(f"{self.id.name}: cannot load this {KIND}'s processor ({said[:200]})") from None
        if not (hasattr(processor, "image_processor") and processor.chat_template):
            raise FewcapError(f"{self.id.name}: a {KIND} needs an image processor and a chat template")
        self.family.prepare(processor.image_processor)
        return processor

    def chat(self, *texts: str) -> str:
        """A conversation in the chat template. The texts alternate: a request about an image, then its answer."""
        turns = [
            {"role": "assistant", "content": [{"type": "text", "text": text}]}
            if number % 2
            else {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
            for number, text in enumerate(texts)
        ]
        options = {"add_generation_prompt": len(texts) % 2 == 1, "tokenize": False}
        if "enable_thinking" in self.processor.chat_template:  # `transformers` warns of a variable that is not used
            options["enable_thinking"] = False
        return str(self.processor.apply_chat_template(turns, **options))

    def inputs(self, request: str, image: Image.Image | None = None, shots: Sequence[Shot] = (), **options: Any) -> Any:
        """The arguments of the model's `forward`, for a request about an image. The default image is a blank square."""
        text = self.chat(*(part for shot in shots for part in (shot.request, shot.caption)), request)
        start = self.processor.tokenizer.bos_token
        return self.processor(
            text=[text],
            images=[[*(shot.picture for shot in shots), image or Image.new("RGB", (SIDE, SIDE))]],
            add_special_tokens=not (start and text.startswith(start)),
            return_tensors="pt",
            **options,
        )
