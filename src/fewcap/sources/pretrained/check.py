"""Making sure that an unfamiliar family gives the same numbers here as in its own forward pass."""

import torch
from PIL import Image

from fewcap.runtime.errors import FewcapError
from fewcap.sources.pretrained.base import SIDE
from fewcap.sources.pretrained.decoder import Decoder, Row
from fewcap.sources.pretrained.prompts import REQUEST, Template
from fewcap.sources.pretrained.tower import Tower

TOLERANCES = {torch.float32: 0.02, torch.bfloat16: 0.5}  # of log-probabilities; image tokens are stored in 16 bits


@torch.no_grad()
def check_fit(decoder: Decoder, tower: Tower, template: Template) -> None:
    """Some families give image tokens positions or a mask of their own, or add them at several layers."""
    base = decoder.base
    if base.family.measured:
        return
    image = Image.radial_gradient("L").resize((SIDE, SIDE)).convert("RGB")
    inputs = base.inputs(REQUEST, image).to(base.device, dtype=base.dtype)
    try:
        theirs = base.model(**inputs).logits[0, -1].float().log_softmax(0)
        row = Row(inputs["input_ids"][0].tolist(), tower.embed(image), [])
        ours = decoder.predict(decoder.read([row]).last)[0]
        fits = template.end is not None and (ours - theirs).abs().max() <= TOLERANCES[base.dtype]
    except (TypeError, ValueError, RuntimeError, AttributeError):
        fits = False
    if not fits:
        cause = "does more with an image than put its tokens in the prompt, so fewcap cannot fine-tune it"
        raise FewcapError(f"{base.id.name}: the family {base.config.model_type!r} {cause}")
