"""How badly a caption reads, by a multilingual masked language model. CIDEr-D alone would reward lists of words.

Each token is hidden in turn and guessed from the rest. Only a token that the model finds very unlikely counts, so a
long, sound sentence costs no more than a short one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import regex
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import find_folder, load_pretrained, load_tokenizer
from fewcap.selection.candidates import Candidates
from fewcap.selection.selector import Selector
from fewcap.sources.images import ImageBatch
from fewcap.vision.int8 import quantise_layers
from fewcap.vision.precision import choose_precision

KIND, FILES = "language model", ["*.json", "*.safetensors", "*.model"]
FLUENCY, WEIGHT = "fluency", 0.15
PASSES = 12  # for a caption, at most. A longer one has several tokens hidden at once, which judges less well
USUAL = 3.0  # nats. A token that is likelier than this costs nothing
MOST_JUDGED = 10  # of an image's candidates
MOST_TOKENS = 128


class LanguageModelId(NamedTuple):
    name: str
    revision: str | None  # the Hub commit; None for a folder

    @classmethod
    def find(cls, name: str) -> "LanguageModelId":
        folder, revision = find_folder(name, KIND, FILES)
        return cls(name if revision else str(folder.resolve()), revision)


class LanguageModel:
    """It loads when it is first used."""

    def __init__(self, which: LanguageModelId, hub: Mapping[str, Any] | None = None) -> None:
        self.id, self._hub = which, hub or {}
        self.faults = lru_cache(1 << 16)(self._faults)

    @torch.no_grad()
    def _faults(self, text: str) -> float:
        (tokenizer, model), text = self._loaded, regex.sub(r" (?=[.,;:!?](?: |$))", "", text)
        ids = torch.tensor(tokenizer(text, truncation=True, max_length=MOST_TOKENS).input_ids)
        if not len(places := torch.arange(1, len(ids) - 1)):
            return 0.0
        passes = (places - 1) % PASSES
        hidden = ids.repeat(min(PASSES, len(places)), 1).index_put(
            (passes, places), torch.tensor(tokenizer.mask_token_id)
        )
        states = model.base_model(hidden.to(model.device)).last_hidden_state[passes, places]
        surprise = F.cross_entropy(model.lm_head(states).float().cpu(), ids[places], reduction="none")
        return (surprise - USUAL).clamp_min(0).sum().item()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        (name, revision), device = self.id, best_device()
        folder, precision = (
            find_folder(name, KIND, FILES, revision, **self._hub)[0],
            choose_precision(None, device, "siglip"),
        )
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        model = load_pretrained("AutoModelForMaskedLM", folder, name, KIND, dtype=dtype).to(device)
        if not hasattr(model, "lm_head"):
            raise FewcapError(f"{name}: decoding.language_model must be a RoBERTa or XLM-RoBERTa model")
        if precision == "int8":
            quantise_layers(model.base_model.encoder)
        return load_tokenizer(folder, name, KIND), model


@dataclass(frozen=True)
class Fluency:
    """It is slow, so it goes down the other signals' ranking only until no later candidate could win."""

    model: LanguageModel
    others: Selector

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        totals, width = self.others.total(candidates), candidates.width
        costs = torch.empty_like(totals)
        for row, order in enumerate(totals.argsort(dim=1, stable=True).tolist()):
            judged, best = dict[int, float](), torch.inf
            for n in order[:MOST_JUDGED]:
                if judged and totals[row, n] >= best:
                    break
                judged[n] = self.model.faults(candidates.texts[row * width + n])
                best = min(best, totals[row, n].item() + WEIGHT * judged[n])
            costs[row] = torch.tensor([judged.get(n, max(judged.values())) for n in range(width)])
        return costs


def with_fluency(selector: Selector, model: LanguageModel | None) -> Selector:
    return selector.with_signal(FLUENCY, Fluency(model, selector), WEIGHT) if model else selector
