"""Resizing and normalising images as a pretrained model's `transformers` configuration says."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewcap.runtime.errors import FewcapError

OWN, NESTED = "preprocessor_config.json", "processor_config.json"  # a processor of `transformers` 5 saves the second


def configuration_files(folder: Path) -> list[Path]:
    """The paths of the model's configuration and of its preprocessing configuration."""
    nested = (folder / NESTED).exists() and not (folder / OWN).exists()
    return [folder / "config.json", folder / (NESTED if nested else OWN)]


def read_configuration(folder: Path, name: str, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    files = configuration_files(folder)
    try:
        config, preprocessing = (json.loads(path.read_bytes()) for path in files)
    except ValueError as error:
        raise FewcapError(f"{name}: the {kind}'s configuration is not valid JSON ({error})") from None
    if files[1].name == NESTED and "image_processor" not in preprocessing:
        raise FewcapError(f"{name}: the {kind} has no {OWN}, and no image processor in its {NESTED}")
    return config, preprocessing.get("image_processor", preprocessing)


def longest_side(preprocessing: Mapping[str, Any]) -> int:
    size = preprocessing["size"]
    return size if isinstance(size, int) else int(max(filter(None, size.values())))


def squashes(preprocessing: Mapping[str, Any]) -> bool:
    """Whether images are resized to a fixed height and width, ignoring their aspect ratio."""
    return isinstance(size := preprocessing["size"], dict) and bool(size.get("height"))


def fit(image: Image.Image, preprocessing: Mapping[str, Any], crops: bool) -> np.ndarray:
    """Resize the image, centre-crop it if `crops`, and return it as uint8 [H, W, 3]."""
    side, size = longest_side(preprocessing), preprocessing["size"]
    if squashes(preprocessing):
        wanted = shape = size["width"], size["height"]
    else:
        wanted = side, side
        shape = (
            (int(side * image.width / min(image.size)), int(side * image.height / min(image.size))) if crops else wanted
        )
    if crops and preprocessing.get("do_center_crop", True) and (crop := preprocessing.get("crop_size")):
        wanted = (crop, crop) if isinstance(crop, int) else (crop["width"], crop["height"])
    left, top = (shape[0] - wanted[0]) // 2, (shape[1] - wanted[1]) // 2
    resized = image.resize(shape, preprocessing.get("resample", 3))
    return np.asarray(resized.crop((left, top, left + wanted[0], top + wanted[1])))


def normalise(pixels: Sequence[np.ndarray], preprocessing: Mapping[str, Any], device: torch.device) -> Tensor:
    """From uint8 images [H, W, 3] to the batch [B, 3, H, W] that a model with this preprocessing takes."""
    mean, std = (torch.tensor(preprocessing[key], device=device) for key in ("image_mean", "image_std"))
    return ((torch.from_numpy(np.stack(pixels)).to(device) / 255 - mean) / std).permute(0, 3, 1, 2)
