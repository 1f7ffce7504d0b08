"""The pretrained model as a user of `transformers` and `peft` would run it: in float32, with one tile."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText

from fewcap.sources.pretrained.base import Base
from fewcap.sources.pretrained.prompts import REQUEST


class Library:
    def __init__(self, base: Base, rank: int, adapter: Mapping[str, Tensor], merged: bool = True) -> None:
        """To write, the adapter is merged into the weights, as `peft` advises."""
        self.base = base
        self.model = AutoModelForImageTextToText.from_pretrained(base._folder, dtype=torch.float32)
        decoder = self.model.requires_grad_(False).get_decoder()
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=r".*_proj"), decoder)
        decoder.load_state_dict(adapter, strict=False)
        for layer in decoder.modules():
            if merged and hasattr(layer, "lora_A"):
                layer.merge()
        self.model.to(base.device).eval()

    def inputs(self, paths: Sequence[Path]) -> Any:
        images = [[Image.open(path).convert("RGB")] for path in paths]
        text = [self.base.chat(REQUEST)] * len(paths)
        return self.base.processor(text=text, images=images, return_tensors="pt").to(self.base.device)

    @torch.inference_mode()
    def tokens(self, paths: Sequence[Path]) -> Tensor:
        inputs = self.inputs(paths)
        found = self.model.get_image_features(inputs.pixel_values, inputs.pixel_attention_mask, return_dict=True)
        return torch.stack([one.flatten(0, -2) for one in found.pooler_output])

    def with_tokens(self, paths: Sequence[Path], tokens: Tensor) -> dict[str, Tensor]:
        """`inputs`, with the tower's work done."""
        return self.embedded(self.inputs(paths).input_ids, tokens)

    def embedded(self, ids: Tensor, tokens: Tensor) -> dict[str, Tensor]:
        embeddings = self.model.get_input_embeddings()(ids)
        embeddings[ids == self.model.config.image_token_id] = tokens.flatten(0, 1).to(embeddings)
        return {"input_ids": ids, "inputs_embeds": embeddings, "attention_mask": torch.ones_like(ids)}

    @torch.inference_mode()
    def generate(self, inputs: Mapping[str, Tensor], length: int, count: int = 1) -> list[str]:
        found = self.model.generate(**inputs, max_new_tokens=length, num_beams=count, num_return_sequences=count)
        texts = self.base.processor.batch_decode(found[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [text.strip() for text in texts]

    def example(self, path: Path, caption: Sequence[int]) -> dict[str, Tensor]:
        """For `Trainer`, with a loss on the caption's tokens alone."""
        inputs, added = self.inputs([path]).to("cpu"), torch.tensor(caption)
        prompt = inputs.input_ids[0]
        return {
            "input_ids": torch.cat([prompt, added]),
            "labels": torch.cat([torch.full_like(prompt, -100), added]),
            "pixel_values": inputs.pixel_values[0],
        }
