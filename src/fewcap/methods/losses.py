"""The two ways in which a caption trains a captioner: as a target, or as a rewarded action."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.captioners.base import Captioner, without_dropout
from fewcap.captioners.decoding import greedy, policy, sample
from fewcap.metrics.cider import CiderD
from fewcap.text.vocabulary import Caption


def cross_entropy(
    captioner: Captioner, regions: Tensor, captions: Sequence[Caption], smoothing: float
) -> Tensor:
    """XE, as a mean over tokens."""
    predicted = captioner.teacher_force(captioner.look(regions), captions)
    return F.cross_entropy(predicted.logits, predicted.targets, label_smoothing=smoothing)


def log_likelihoods(captioner: Captioner, regions: Tensor, captions: Sequence[Caption]) -> Tensor:
    """Of captions laid out as `sample` gives them, under the distribution that it drew them from."""
    with without_dropout(captioner):
        memory = captioner.look(regions)
        rows = torch.arange(len(captions), device=memory[0].device) // (len(captions) // len(regions))
        predicted = captioner.teacher_force(captioner.reorder(memory, rows), captions)
    scores = policy(predicted.logits, predicted.positions).gather(1, predicted.targets[:, None])[:, 0]
    return scores.new_zeros(len(captions)).index_add(0, predicted.captions, scores)


def policy_gradient(likelihoods: Tensor, advantages: Tensor, captions: Sequence[Caption]) -> Tensor:
    """A loss whose gradient raises each caption's likelihood by its advantage, for each token of the batch."""
    return -(advantages.flatten().to(likelihoods) * likelihoods).sum() / sum(map(len, captions))


def self_critical(
    captioner: Captioner,
    regions: Tensor,
    images: Sequence[int],
    reward: CiderD,
    samples: int,
    max_length: int,
) -> Tensor:
    """RL: each sample's advantage is its CIDEr-D less the greedy caption's."""
    baselines = list(map(reward.score, images, greedy(captioner, regions, max_length).captions))
    captions = sample(captioner, regions, samples, max_length).captions
    advantages = [
        reward.score(images[n // samples], c) - baselines[n // samples] for n, c in enumerate(captions)
    ]
    return policy_gradient(log_likelihoods(captioner, regions, captions), torch.tensor(advantages), captions)
