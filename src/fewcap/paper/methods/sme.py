"""SME: Laina et al., "Towards Unsupervised Image Captioning with Shared Multimodal Embeddings", ICCV 2019.

The warm-up fits the sentences' space. The XE stage holds it still, and maps images into it.

Axes: B batch, K weakly paired sentences of an image, W width.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.paper.captioners.coded import Coded
from fewcap.paper.captioners.layers import padded, perceptron
from fewcap.paper.labels import LabelledCaptioner
from fewcap.paper.methods.adversaries import unmoved
from fewcap.paper.methods.base import cross_entropy
from fewcap.paper.methods.unpaired import Unpaired
from fewcap.paper.presets import published, with_corpus, without_pairs
from fewcap.runtime.config import Changes, merge
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.fitting import any_of
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import masked_mean
from fewcap.sources.words.vocabulary import END, Caption

CANDIDATES = 10
TRIPLET, MARGIN, ADVERSARIAL, PENALTY = 0.1, 0.2, 0.1, 10.0


class SharedSpace(Coded):
    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size, width := config.width)
        self.word_embedding = nn.Embedding(vocabulary_size, width)
        self.gru, self.mapper = nn.GRU(width, width, batch_first=True), perceptron(feature_width, 2 * width, width)
        self.critic = perceptron(2 * width, width, 1)

    def code(self, inputs: Inputs) -> Tensor:
        return self.mapper(inputs.features[:, 0])

    def embed(self, sentences: Sequence[Caption]) -> Tensor:
        tokens, real = padded(sentences, self.device)
        return nn.functional.layer_norm(
            masked_mean(self.gru(self.word_embedding(tokens))[0], real), [self.config.width]
        )


def nearest(codes: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """The mean squared difference from each code [B, W] to the nearest of its candidates [B, K, W], and which it is."""
    distances, which = (codes[:, None] - candidates).square().mean(2).min(1)
    return distances, which


class SmeCaptioner(LabelledCaptioner):
    architecture = SharedSpace


class Sme(Unpaired):
    @classmethod
    def defaults(cls) -> Changes:
        return with_corpus(warm_up_rounds=1, warm_up_passes=4, xe_rounds=4)

    @classmethod
    def preset(cls, name: str) -> Changes:
        """The warm-up is one round, since there is no held-out score yet by which to choose among rounds."""
        return merge(
            published(256, 1, 0.2, warm_up_passes=10) if name == "paper" else {},
            without_pairs(warm_up_rounds=1, rl_rounds=0),
        )

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        self.mentions = self.incidence(self.concepts)
        named = set(self.mentions.indices()[1].tolist())
        self.matched = [image for image, labels in enumerate(self.labels) if named.intersection(labels)]
        if not self.matched:
            raise FewcapError("no sentence of the corpus names an object that is seen in any image")

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        if self.stage.undescribed:
            return {}
        model, sentences = cast(SharedSpace, captioner.network), [self.sentences[sentence] for sentence in batch]
        codes, shared = model.embed(sentences), self.overlap([self.concepts[n] for n in batch]).to(model.device)
        distances, near = (codes[:, None] - codes).square().mean(2), (shared >= 2).fill_diagonal_(False)
        triplets = (MARGIN + distances[:, :, None] - distances[:, None])[near[:, :, None] & (shared == 0)[:, None]]
        return {
            "sentence": cross_entropy(model.decoder, Inputs.of(codes), sentences),
            "triplet": TRIPLET * mean(triplets.relu()),
        }

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        model = cast(SharedSpace, captioner.network)
        images = [self.matched[n] for n in any_of(len(self.matched), len(images))]
        inputs = self.inputs(images)
        shared = torch.sparse.mm(self.mentions, self.incidence([self.labels[n] for n in images]).to_dense().T).T
        drawn = (shared + 1e-12).multinomial(CANDIDATES, replacement=True)
        with torch.no_grad():
            candidates = model.embed([self.sentences[n] for n in drawn.flatten().tolist()]).unflatten(0, drawn.shape)
            concepts = masked_mean(model.word_embedding(inputs.labels), inputs.labels != END)
        codes = model.code(model.standardise(inputs))
        distances, which = nearest(codes, candidates)
        sentences = [self.sentences[n] for n in drawn.gather(1, which.cpu()[:, None])[:, 0].tolist()]
        real, made = torch.cat([candidates[:, 0], concepts], dim=1), torch.cat([codes, concepts], dim=1)
        return {
            "alignment": mean(distances),
            "weak pairs": cross_entropy(model.decoder, Inputs.of(codes), sentences),
            "adversarial": -ADVERSARIAL * mean(unmoved(model.critic, made)[:, 0]),
            "critic": _critic_loss(model.critic, real, made.detach()),
        }


def _critic_loss(critic: nn.Module, real: Tensor, made: Tensor) -> Tensor:
    """The Wasserstein critic's loss, with a gradient penalty."""
    between = torch.lerp(real, made, torch.rand(len(real), 1, device=real.device)).requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return mean((critic(made) - critic(real))[:, 0] + PENALTY * (slopes.norm(dim=1) - 1).square())
