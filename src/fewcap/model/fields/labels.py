"""Choosing a field's value, or its tags, from an image's pooled features.

Ridge regression on the described images and the backbone's zero-shot score each judge the image, and then the mean of
its nearest neighbours in the collection, described or not. A few weights combine the four with each value's frequency.
They are fitted on the described images, each judged as if it were not one.

Axes: N images, D width, L values.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path, PurePath
from statistics import fmean

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional as F

from fewcap.data.authorship.drafts import Draft
from fewcap.graphs.neighbourhood import SAME
from fewcap.graphs.nodes import EmbedTexts, embed_nodes
from fewcap.model.fields.field import Field
from fewcap.model.fields.hints import Hints
from fewcap.model.fields.schema import Row
from fewcap.runtime.storage import write_atomically
from fewcap.selection.checks.familiarity import Familiarity
from fewcap.selection.drafter import ALTERNATIVES, UNFAMILIAR
from fewcap.sources.endpoint.replies import Answer
from fewcap.sources.images import Images
from fewcap.sources.large_model import LARGE
from fewcap.vision.backbone import BackboneId
from fewcap.vision.cache import Features

LABELS, CLASSIFIER = "labels.safetensors", "classifier"
NEIGHBOURS, RIDGE, SCALE = 8, 0.5, 5.0
# Where the weights start: regression and zero-shot for the image and for its neighbours, the frequency, and a constant.
USUAL_WEIGHTS, USUAL_HINTS, PULL = (1.0, 1.0, 0.3, 0.0, 0.7, 0.0), (2.0, 0.0), 5.0
HINT_PULL = 0.2  # weaker, since a cell that names the value can be all but certain
MOST_TERMS = 500_000  # images times values, on which the weights are fitted
UNSURE = {"choice": 0.5, "tags": 0.2}  # a value that is less likely is flagged


@dataclass(frozen=True)
class Labeller:
    backbone: BackboneId
    familiarity: Familiarity  # its members are a sample of the collection
    probes: Tensor  # [2, D, L], for an image and for its neighbours
    bias: Tensor  # [L]
    hints: Hints
    hint_weights: Mapping[str, list[float]]  # by column

    @classmethod
    def fit(
        cls,
        field: Field,
        rows: Sequence[Row],
        pooled: Tensor,
        familiarity: Familiarity,
        backbone: BackboneId,
        embed: EmbedTexts,
        written: int,
    ) -> tuple["Labeller", Tensor]:
        """From rows that have the field, and their images [N, D]. The first `written` are people's.

        Also give those rows' logits [written, L], each from a fit without it and with no hint.
        """
        numbers, members = [field.numbers(row[field.name]) for row in rows], familiarity.members.float()
        truth = torch.stack(
            [torch.zeros(len(field.values)).index_fill(0, torch.tensor(own).long(), 1) for own in numbers]
        )
        names = embed_nodes([" ".join(reversed(value.split(" > "))) for value in field.values], embed)
        names, sample, probes, left_out = (names - names.mean(0)).T, _views(members, members), [], []
        for images, others in zip(_views(pooled, members), sample, strict=True):
            solver = torch.linalg.solve(images.T @ images + RIDGE * torch.eye(images.shape[1]), images.T)
            centred, leverage = truth - truth.mean(0), (images * solver.T).sum(1, keepdim=True)
            probes += [SCALE * solver @ centred, names / (others @ names).std().clamp_min(1e-6)]
            left_out += [(images @ probes[-2] - SCALE * leverage * centred) / (1 - leverage), images @ probes[-1]]
        frequency = ((truth.sum(0) + 0.5) / len(truth)).log()
        left_out += [((truth.sum(0) - truth + 0.5) / len(truth)).log(), torch.ones_like(truth)]
        some = slice(0, written, 1 + written * len(field.values) // MOST_TERMS)
        weights = _weights(field, torch.stack([one[some] for one in left_out], 2), truth[some], USUAL_WEIGHTS, PULL)
        logits = sum((weight * one[:written] for weight, one in zip(weights, left_out, strict=True)), torch.tensor(0))
        hints, hint_weights = Hints(field, rows[:written]), {}
        for column in sorted({column for row in rows[:written] for column in row} - {field.name}):
            found = hints.of(rows[some], column, numbers[some])
            hint_weights[column] = _weights(field, found, truth[some], USUAL_HINTS, HINT_PULL, logits[some]).tolist()
        combined = (weights[:4, None, None] * torch.stack(probes)).unflatten(0, (2, 2)).sum(1)
        return cls(backbone, familiarity, combined, weights[4] * frequency + weights[5], hints, hint_weights), logits

    def draft(self, field: Field, features: Features, answers: Sequence[Answer] = ()) -> list[Draft]:
        """A large model's answer stands, if it is one of the choices or has any tag that may be said."""
        rows, known = range(len(features)), [original.context for original in features.originals]
        logits = (_views(features.summaries(rows)[:, 0], self.familiarity.members.float()) @ self.probes).sum(
            0
        ) + self.bias
        for column, weights in self.hint_weights.items():
            logits += self.hints.of(known, column) @ torch.tensor(weights)
        drafts, strange = [], self.familiarity.unfamiliar(Images(features, None).batch(rows))
        for n, chances in enumerate(logits.softmax(1) if field.kind == "choice" else logits.sigmoid()):
            likeliest = (field.values[m] for m in chances.argsort(descending=True, stable=True).tolist())
            best = list(islice((value for value in likeliest if field.written([value])), field.count + ALTERNATIVES))
            said = answers[n].captions[0] if answers and answers[n].captions else ""
            answer = field.written(
                field.parts(said)[: 2 * field.count + 1] if field.kind == "tags" or field.numbers(said) else []
            )
            text = answer or field.written(best[: field.count])
            sure = {part: sum(chances[field.numbers(part)].tolist()) for part in field.parts(text)}
            # Its answers are right more often than the classifier knows, and more so where the two agree.
            sure = {part: (1 + chance) / 2 if answer else chance for part, chance in sure.items()}
            confidence = fmean(sure.values() or [0]) * (UNFAMILIAR if strange[n] and not answer else 1)
            drafts.append(
                Draft(
                    text,
                    min(round(confidence, 3), 0.999),  # 1 marks a person's
                    tuple(value for value in best if value != text and field.kind == "choice")[:ALTERNATIVES],
                    strange[n],
                    unsure_words=tuple(part for part, chance in sure.items() if chance < UNSURE[field.kind]),
                    written_by=LARGE if answer else CLASSIFIER,
                    unanswered=bool(answers) and not answer and (bool(said) or answers[n].has_failed),
                )
            )
        return drafts

    def save(self, folder: Path, local_paths: bool = True) -> None:
        backbone = self.backbone
        backbone = (
            backbone if local_paths or backbone.revision else replace(backbone, name=PurePath(backbone.name).name)
        )
        tensors = {"members": self.familiarity.members, "probes": self.probes, "bias": self.bias}
        facts = json.dumps({"backbone": asdict(backbone), "hints": self.hint_weights})
        write_atomically(folder / LABELS, save({k: v.contiguous() for k, v in tensors.items()}, {"fewcap": facts}))

    @classmethod
    def load(cls, folder: Path, hints: Hints) -> "Labeller":
        with safe_open(folder / LABELS, "pt") as file:
            facts, tensors = json.loads(file.metadata()["fewcap"]), load_file(folder / LABELS)
        backbone, familiarity = BackboneId(**facts["backbone"]), Familiarity(tensors["members"])
        return cls(backbone, familiarity, tensors["probes"], tensors["bias"], hints, facts["hints"])


def _views(pooled: Tensor, members: Tensor) -> Tensor:
    """[2, N, D]: each image's direction from the collection's centre, and the mean of its nearest others'."""
    images, others = (F.normalize(F.normalize(one, dim=1) - members.mean(0), dim=1) for one in (pooled, members))
    cosines = images @ others.T
    nearest = cosines.masked_fill(cosines > SAME, -1).topk(min(NEIGHBOURS, len(others))).indices
    return torch.stack([images, F.normalize(others[nearest].mean(1), dim=1)])


@torch.enable_grad()
def _weights(
    field: Field, scores: Tensor, truth: Tensor, usual: Sequence[float], pull: float, base: Tensor | float = 0
) -> Tensor:
    """The likeliest for `scores` [N, L, weights], added to the `base` logits, with a pull towards the usual ones."""
    start = torch.tensor(usual)
    optimizer = torch.optim.LBFGS(
        [weights := start.clone().requires_grad_()], max_iter=40, line_search_fn="strong_wolfe"
    )
    nll = F.cross_entropy if field.kind == "choice" else F.binary_cross_entropy_with_logits

    def loss() -> Tensor:
        optimizer.zero_grad()
        (
            total := nll(base + scores @ weights, truth, reduction="sum") + pull * (weights - start).square().sum()
        ).backward()
        return total.detach()

    optimizer.step(loss)
    return weights.detach()
