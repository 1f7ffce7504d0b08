"""Steering best-of-N's samples toward the nodes of the image's graph.

A captioner trained on a few images seldom samples the rarer things that the image parser sees, and W can only
choose among what was sampled. So each word is made likelier by its node's lift in the image. Two limits keep
the samples grammatical: only words that the captioner finds plausible are raised, and words compete mostly with
others of their kind, so that "pool" takes the place of "lake" and not of "in".
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.languages.graph import Kind
from fewcap.sources.protocol import Guidance
from fewcap.sources.words.decoding import Steer
from fewcap.sources.words.vocabulary import Vocabulary

PLAUSIBLE = 0.02  # of the likeliest word's probability
KIND_BALANCE = 0.5  # 1 would keep each kind's total probability as it was; 0 would let it go


def steer_toward(guidance: Guidance, vocabulary: Vocabulary, device: torch.device) -> Steer:
    """A `steer` function for `decoding.sample`, for the images in `guidance`."""
    parser = guidance.matcher.image_parser
    nodes = [guidance.matcher.node_of(form) for form in vocabulary.forms]  # -1 selects the padding added below
    kinds = F.pad(parser.evidence.kinds, (0, 1), value=len(Kind))[nodes]
    kinds = F.one_hot(kinds, len(Kind) + 1).float().to(device)  # [V, kinds]
    boosts = (guidance.strength * F.pad(parser.lift(guidance.reading), (0, 1)))[:, nodes].exp().to(device)

    def steer(probabilities: Tensor, images: Tensor, said: Tensor) -> Tensor:
        boost = boosts[images]
        boost.scatter_(1, said, boost.gather(1, said).clamp_max(1))  # a node needs naming only once
        plausible = probabilities >= PLAUSIBLE * probabilities.amax(1, keepdim=True)
        raised = probabilities * boost * plausible
        return raised * (((probabilities @ kinds) / (raised @ kinds + 1e-20)) ** KIND_BALANCE @ kinds.T)

    return steer
