"""Embed the general words with the default backbone, in float32, into the file that fewcap ships.

python scripts/general_vectors.py
"""

import json

import torch
from safetensors.torch import save_file

from fewcap.graphs.nodes import prompts
from fewcap.languages.english.general import general_nodes
from fewcap.vision.backbone import DEFAULT_BACKBONE, Backbone
from fewcap.vision.shipped_texts import FILE

if __name__ == "__main__":
    backbone, texts = Backbone(DEFAULT_BACKBONE, precision="float32"), prompts(list(general_nodes(True)))
    about = {"backbone": [backbone.id.fingerprint, backbone.id.tokeniser], "texts": texts}
    save_file({"vectors": torch.stack(list(backbone.embed_each_text(texts)))}, FILE, {"fewcap": json.dumps(about)})
