"""The two losses of a word-level network: cross-entropy, and the self-critical policy gradient."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.runtime.devices import send
from fewcap.sources.words.decoding import greedy, replay, sample
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import Predictions, WordNetwork
from fewcap.sources.words.vocabulary import Caption

TokenReward = Callable[[list[Caption], list[int]], np.ndarray]  # of captions, given each one's row of the inputs


def cross_entropies(
    network: WordNetwork, inputs: Inputs, captions: Sequence[Caption], smoothing: float = 0.0
) -> tuple[Tensor, Predictions]:
    """The cross-entropy of each token."""
    predicted = network.teacher_force(network.encode_inputs(inputs), captions)
    return F.cross_entropy(predicted.logits, predicted.targets, label_smoothing=smoothing, reduction="none"), predicted


def self_critical_losses(
    network: WordNetwork, inputs: Inputs, reward: TokenReward, samples: int, max_length: int
) -> tuple[Tensor, Predictions]:
    """The loss of each sampled token. A sample's advantage is its reward minus the greedy caption's."""
    baselines = greedy(network, inputs, max_length).captions
    captions = sample(network, inputs, samples, max_length).captions
    scores, predicted = replay(network, inputs, captions)  # a GPU works on these while the rewards are counted
    rows = [*range(len(inputs)), *np.repeat(range(len(inputs)), samples).tolist()]
    rewards = torch.from_numpy(reward(baselines + captions, rows)).to(scores.dtype)
    advantages = send(rewards[len(inputs) :] - rewards[rows[len(inputs) :]], scores.device)
    return -advantages[predicted.captions] * scores, predicted
