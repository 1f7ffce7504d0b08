"""UIC: Feng et al., "Unsupervised Image Captioning", CVPR 2019.

The warm-up imitates captions written from the images' labels. The RL stage adds the adversarial game.

Axes: B images, T positions, L labels.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.paper.captioners.coded import Coded
from fewcap.paper.captioners.layers import padded
from fewcap.paper.labels import LabelledCaptioner, LabelledInputs
from fewcap.paper.methods.adversaries import SentenceCritic
from fewcap.paper.methods.base import cross_entropy
from fewcap.paper.methods.unpaired import Unpaired
from fewcap.paper.presets import published, with_corpus, without_pairs
from fewcap.runtime.config import Changes, merge
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.decoding import greedy, replay, sample
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.vocabulary import END, Caption

CONCEPT, DISCOUNT, CLIP = 10.0, 0.9, 5.0
RECONSTRUCTION = 100 / 512  # of a squared distance; the authors weigh its mean over 512 dimensions by 100
DROPPED, SHUFFLE = 0.1, 3.0  # the noise: a share of the words, and how far one may move


class Generator(Coded):
    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size, config.width)
        self.projection, self.critic = (
            nn.Linear(feature_width, config.width),
            SentenceCritic(config.width, vocabulary_size),
        )
        self.reconstruction = nn.Linear(config.width, config.width)

    def code(self, inputs: Inputs) -> Tensor:
        return self._sized(self.projection(inputs.features[:, 0]))

    def reconstruct(self, captions: Sequence[Caption]) -> Tensor:
        """The code that the critic reads from each caption."""
        return self._sized(self.reconstruction(self.critic(captions)[2]))

    def error(self, inputs: Inputs, captions: Sequence[Caption]) -> Tensor:
        """[B]: the squared distance between the unit vectors of each image and of its caption."""
        return (self.code(self.standardise(inputs)).detach() - self.reconstruct(captions)).square().mean(1)

    def _sized(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=1) * self.config.width**0.5


def concept_rewards(named: Tensor, inputs: LabelledInputs) -> Tensor:
    """[B, T], given the label that each word names: its confidence, at its first mention."""
    mentions = (named[:, :, None] == inputs.labels[:, None]) & (named != END)[:, :, None]
    return CONCEPT * ((mentions & (mentions.cumsum(1) == 1)) * inputs.confidence[:, None]).sum(2)


def noisy(sentence: Caption) -> Caption:
    words = [token for token in sentence if token != END]
    order = (torch.arange(len(words)) + SHUFFLE * torch.rand(len(words))).argsort()
    return [words[place] for place in order[torch.rand(len(words)) >= DROPPED].tolist()] + [END]


class UicCaptioner(LabelledCaptioner):
    architecture = Generator


class Uic(Unpaired):
    @classmethod
    def defaults(cls) -> Changes:
        return with_corpus(warm_up_rounds=3, rl_rounds=2)

    @classmethod
    def preset(cls, name: str) -> Changes:
        return merge(
            published(512, 1, 0.2, batch_size=512, rate=1e-3, rl_rate=1e-4) if name == "paper" else {},
            without_pairs(xe_rounds=0),
        )

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        self.first = self.first_captions()

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        model, sentences = cast(Generator, captioner.network), [self.sentences[sentence] for sentence in batch]
        codes = Inputs.of(model.reconstruct([noisy(sentence) for sentence in sentences]))
        terms: dict[str, Term] = {
            "denoising": cross_entropy(model.decoder, codes, sentences),
            "critic on the corpus": model.critic.loss(sentences, True),
        }
        # In the game too, or denoising would pull the decoder away from the images' codes.
        images = self.any_images(len(batch))
        inputs, first = self.inputs(images), [self.first[image] for image in images]
        terms["first captions"] = cross_entropy(model, inputs, first, self.context.schedule.label_smoothing)
        return terms if self.stage.undescribed else terms | self._criticise(model, inputs, first)

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        model, limit = cast(Generator, captioner.network), self.search.max_length
        inputs = self.inputs(images)
        captions, baselines = sample(model, inputs, 1, limit).captions, greedy(model, inputs, limit).captions
        own, baseline = self.returns(model, inputs[[*range(len(images))] * 2], captions + baselines).chunk(2)
        scores, predicted = replay(model, inputs, captions)
        advantages = (own - baseline).clamp(-CLIP, CLIP)[predicted.captions, predicted.positions]
        return {"rewards": mean(-advantages * scores), **self._criticise(model, inputs, captions)}

    @torch.no_grad()
    def returns(self, model: Generator, inputs: LabelledInputs, captions: Sequence[Caption]) -> Tensor:
        """[B, T]: each word's discounted future rewards, minus the error of reconstructing the image.

        A word's reward is the critic's probability. The authors use its logarithm, which is about -4 for every word
        here, and so swamps the object rewards and favours short captions. To favour no length, the critic's last
        verdict is repeated for ever after the end.
        """
        logits, real, _ = model.critic(captions)
        named = self.names.to(model.device)[padded(captions, model.device)[0]]
        last = logits.gather(1, real.sum(1, keepdim=True) - 1).sigmoid()
        rewards = torch.where(real, logits.sigmoid() + concept_rewards(named, inputs), last)
        steps = torch.arange(real.shape[1], device=model.device)
        discounts = (DISCOUNT ** (steps[:, None] - steps)).tril()
        afterwards = last * DISCOUNT ** (len(steps) - steps) / (1 - DISCOUNT)
        return rewards @ discounts + afterwards - RECONSTRUCTION * model.error(inputs, captions)[:, None]

    def _criticise(self, model: Generator, inputs: Inputs, captions: Sequence[Caption]) -> dict[str, Term]:
        return {
            "critic on captions": model.critic.loss(captions, False),
            "reconstruction": RECONSTRUCTION * mean(model.error(inputs, captions)),
        }
