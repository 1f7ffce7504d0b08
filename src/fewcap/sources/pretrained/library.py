"""Running a model of any family through its own `transformers` processor, `forward` and `generate`.

Each call takes one image, so nothing is padded and no result depends on the rest of the batch.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from fewcap.sources.pretrained.adapters import Lora
from fewcap.sources.pretrained.base import TEXT_INPUTS, Base, Shot
from fewcap.sources.pretrained.limits import Ids, Limits
from fewcap.sources.pretrained.pictures import fitted
from fewcap.sources.pretrained.prompts import Template
from fewcap.sources.pretrained.runner import Hypothesis, Queries
from fewcap.sources.protocol import Sampling


class LibraryRunner:
    chunk = 4

    def __init__(self, base: Base, template: Template, lora: Lora) -> None:
        self._base, self._template, self._lora = base, template, lora

    def log_probs(self, queries: Queries) -> Tensor:
        """Activations are recomputed in the backward pass, so that memory holds one caption's at a time."""
        each = zip(self._inputs(queries), queries.captions, strict=True)
        return torch.cat([self._lora.checkpointed(self._score, inputs, one) for inputs, some in each for one in some])

    def writing(self) -> AbstractContextManager[object]:
        """The adapter is not merged, which would take a second copy of a large model's weights."""
        return torch.no_grad()

    def write(
        self, queries: Queries, count: int, how: Sampling | None, limits: Limits
    ) -> tuple[list[list[Hypothesis]], Tensor]:
        written, scores = [], [torch.empty(0, device=self._base.device)]
        for inputs, captions in zip(self._inputs(queries), queries.captions, strict=True):
            written.append(self._generate(inputs, count, how, limits))
            scores += [self._score(inputs, caption) for caption in captions]
        return written, torch.cat(scores)

    def _inputs(self, queries: Queries) -> Iterator[Any]:
        base, escape, images = self._base, self._template.escape, queries.images
        shots = [Shot(one.jpeg, escape(one.request), escape(one.caption)) for one in queries.shots]
        for original, view, request in zip(images.originals, images.views, queries.requests, strict=True):
            inputs = base.inputs(escape(request), fitted((original, view)), shots, **base.family.options)
            yield inputs.to(base.device, dtype=base.dtype)

    def _score(self, inputs: Any, caption: Ids) -> Tensor:
        """The caption's tokens get the same mask and type as the prompt's last token, which is text too."""
        tokens = inputs["input_ids"].new_tensor([caption])
        added = {name: inputs[name][:, -1:].expand(1, len(caption) - 1) for name in TEXT_INPUTS & inputs.keys()}
        added["input_ids"] = tokens[:, :-1]
        longer = {**inputs} | {name: torch.cat([inputs[name], more], dim=1) for name, more in added.items()}
        logits = self._base.model(**longer, logits_to_keep=len(caption), use_cache=False).logits
        return logits[0, -len(caption) :].log_softmax(1, dtype=torch.float32).gather(1, tokens.T)[:, 0]

    def _generate(self, inputs: Any, count: int, how: Sampling | None, limits: Limits) -> list[Hypothesis]:
        model, end, start = self._base.model, self._template.end, inputs["input_ids"].shape[1]

        def without_loops(sequences: Tensor, scores: Tensor) -> Tensor:
            """`no_repeat_ngram_size` would also forbid copying a known field or a phrase from the prompt."""
            scores = scores.clone()
            for row, tokens in zip(scores, sequences[:, start:].tolist(), strict=True):
                row[list(limits.looping(tokens))] = -torch.inf
            return scores

        search: dict[str, Any] = {"num_beams": count, "early_stopping": count > 1}
        if how:
            search = {"do_sample": True, "top_k": how.top_k, "temperature": float(how.temperature)}
        output = model.generate(
            **inputs,
            **search,
            num_return_sequences=count,
            max_new_tokens=limits.length,
            eos_token_id=end,
            pad_token_id=end,
            suppress_tokens=self._template.never,
            begin_suppress_tokens=[end],
            logits_processor=[without_loops],
            output_logits=True,
            return_dict_in_generate=True,
        )
        log_probs = model.compute_transition_scores(
            output.sequences, output.logits, output.get("beam_indices"), normalize_logits=True
        )
        written = []
        for tokens, values in zip(output.sequences[:, start:].tolist(), log_probs.tolist(), strict=True):
            length = tokens.index(end) + 1 if end in tokens else len(tokens)
            written.append(Hypothesis(tuple(tokens[:length]), sum(values[:length])))
        return written
