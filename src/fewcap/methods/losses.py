"""The two ways in which a caption trains a captioner: as a target, or as a rewarded action."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap import processes
from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import greedy, replay, sample
from fewcap.captioners.inputs import Inputs
from fewcap.devices import send
from fewcap.metrics.cider import CiderD
from fewcap.text.vocabulary import Caption


class Targets(NamedTuple):
    """An XE loss that is yet to be computed."""

    inputs: Inputs
    captions: Sequence[Caption]


Term = Tensor | Targets


def compute_terms(captioner: Captioner, terms: Mapping[str, Term], smoothing: float) -> dict[str, Tensor]:
    """Each term's value. All `Targets` share one pass through the captioner, and each gives its mean XE."""
    values = {name: term for name, term in terms.items() if isinstance(term, Tensor)}
    if targets := {name: term for name, term in terms.items() if isinstance(term, Targets)}:
        inputs = Inputs.join([term.inputs for term in targets.values()])
        captions = [caption for term in targets.values() for caption in term.captions]
        predicted = captioner.teacher_force(captioner.look(inputs), captions)
        losses = F.cross_entropy(predicted.logits, predicted.targets, label_smoothing=smoothing, reduction="none")
        losses = losses + captioner.effort(predicted.outputs) + captioner.supervision(inputs, captions, predicted)
        start = 0
        for name, term in targets.items():
            stop = start + len(term.captions)
            total = losses @ ((start <= predicted.captions) & (predicted.captions < stop)).to(losses)
            values[name] = processes.part_of_mean(total, sum(map(len, term.captions)))
            start = stop
    return {name: values[name] for name in terms}


def cross_entropy(captioner: Captioner, inputs: Inputs, captions: Sequence[Caption]) -> Tensor:
    return compute_terms(captioner, {"": Targets(inputs, captions)}, 0.0)[""]


def mean(values: Tensor) -> Tensor:
    """This process's part of the mean of all the processes' values; zero if there are none."""
    return processes.part_of_mean(values.sum(), len(values))


def policy_gradient(likelihoods: Tensor, advantages: Tensor, captions: Sequence[Caption]) -> Tensor:
    """A loss whose gradient raises each caption's likelihood by its advantage, for each token of the batch."""
    weights = send(advantages.flatten().to(likelihoods.dtype), likelihoods.device)
    return processes.part_of_mean(-(weights * likelihoods).sum(), sum(map(len, captions)))


def self_critical(
    captioner: Captioner,
    inputs: Inputs,
    images: Sequence[int],
    reward: CiderD,
    samples: int,
    max_length: int,
) -> Tensor:
    """RL: each sample's advantage is its CIDEr-D less the greedy caption's."""
    baselines = greedy(captioner, inputs, max_length).captions
    captions = sample(captioner, inputs, samples, max_length).captions
    scores, predicted = replay(captioner, inputs, captions)  # a GPU works on these while the rewards are counted
    rows = [*range(len(images)), *np.repeat(range(len(images)), samples).tolist()]
    rewards = torch.from_numpy(reward.scores(baselines + captions, [images[row] for row in rows])).to(scores.dtype)
    rewards += captioner.bonus(inputs[rows], baselines + captions).to(rewards)
    advantages = send(rewards[len(images) :] - rewards[rows[len(images) :]], scores.device)
    return mean(captioner.effort(predicted.outputs) - advantages[predicted.captions] * scores)
