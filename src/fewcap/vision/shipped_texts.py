"""The default backbone's vectors of the general words, which are the same for every user and slow to compute.

`scripts/general_vectors.py` writes the file.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from fewcap.vision.backbone import BackboneId

FILE = Path(__file__).with_name("general_vectors.safetensors")


@cache
def shipped_vectors(fingerprint: str, tokeniser: str) -> dict[str, np.ndarray]:
    """By text. Any other backbone has none."""
    with safe_open(FILE, "np") as file:
        about = json.loads(file.metadata()["fewcap"])
        is_same = [fingerprint, tokeniser] == about["backbone"]
        return dict(zip(about["texts"], file.get_tensor("vectors"), strict=True)) if is_same else {}


def shipped_for(backbone: BackboneId) -> dict[str, np.ndarray]:
    return shipped_vectors(backbone.fingerprint, backbone.tokeniser)
