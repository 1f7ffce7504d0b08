"""SCS: Ben et al., "Unpaired Image Captioning With Semantic-Constrained Self-Learning", IEEE TMM 2022.

The warm-up imitates captions written from the images' labels. Each XE round imitates the captioner's own constrained
captions. The RL stage rewards naming the labels and fooling a critic.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.methods.pseudo_labels import choose_for_each
from fewcap.paper.captioners.constrained import constrained_search
from fewcap.paper.captioners.layers import padded
from fewcap.paper.captioners.up_down import UpDown
from fewcap.paper.labels import LabelledCaptioner, LabelledInputs
from fewcap.paper.methods.adversaries import SentenceCritic
from fewcap.paper.methods.base import cross_entropy, word_level
from fewcap.paper.methods.unpaired import Unpaired
from fewcap.paper.presets import with_corpus, without_pairs
from fewcap.runtime.config import Changes
from fewcap.selection.writer import Writer
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.decoding import greedy, replay, sample
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import WordNetwork
from fewcap.sources.words.vocabulary import END, Caption

REQUIRED, BEAMS, MARGIN, CHUNK = 2, 2, 0.2, 32
ABSENT = 0.01  # the tagger's confidence under which an object may not be named


class CriticisedUpDown(UpDown):
    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.critic = SentenceCritic(config.width, vocabulary_size)


class ScsCaptioner(LabelledCaptioner):
    architecture = CriticisedUpDown


class Scs(Unpaired):
    @classmethod
    def defaults(cls) -> Changes:
        return with_corpus(warm_up_rounds=3)

    @classmethod
    def preset(cls, name: str) -> Changes:
        return without_pairs()

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        self.first = self.first_captions()

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        if self.stage.undescribed:
            sentences = [self.sentences[sentence] for sentence in batch]
            return {"critic on the corpus": cast(CriticisedUpDown, captioner.network).critic.loss(sentences, True)}
        images = self.any_images(len(batch))
        first, smoothing = [self.first[image] for image in images], self.context.schedule.label_smoothing
        return {"first captions": cross_entropy(self.captioner.network, self.inputs(images), first, smoothing)}

    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        if not self.stage.rewarded:
            constrain = partial(self._constrain, word_level(student.captioner).network)
            self.targets = choose_for_each(self.context.undescribed, images, constrain, CHUNK)

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        model, limit = cast(CriticisedUpDown, captioner.network), self.search.max_length
        inputs = self.inputs(images)
        if self.stage.rewarded:
            captions, baselines = sample(model, inputs, 1, limit).captions, greedy(model, inputs, limit).captions
            advantages = self._earned(model, inputs, captions) - self._earned(model, inputs, baselines)
            scores, predicted = replay(model, inputs, captions)
            terms = {"rewards": mean(-advantages[predicted.captions] * scores)}
        else:
            captions = [self.targets[image] for image in images]
            terms = self._imitate(model, inputs, images, captions)
        return {**terms, "critic on captions": model.critic.loss(captions, False)}

    def _constrain(self, teacher: WordNetwork, images: ImageBatch) -> list[Caption]:
        inputs, labeller = self.captioner.inputs(images), self.captioner.labeller
        named = (self.names == inputs.labels[:, :, None]) & (self.names != END)
        absent = torch.zeros_like(named[:, 0])
        absent[:, labeller.tokens] = labeller.confidence(images.summaries()[:, 0]) < ABSENT
        banned = absent[:, self.names] & ~named.any(1)
        return constrained_search(teacher, inputs, named[:, :REQUIRED], banned, replace(self.search, beams=BEAMS))

    def _imitate(
        self, model: UpDown, inputs: Inputs, images: Sequence[int], captions: list[Caption]
    ) -> dict[str, Tensor]:
        """The triplet loss asks that the more labels two images share, the more alike the decoder's states be."""
        predicted, width = model.teacher_force(model.encode_inputs(inputs), captions), model.config.width
        sums = predicted.outputs.new_zeros(len(images), width).index_add(
            0, predicted.captions, predicted.outputs[:, :width]
        )
        similarity = F.normalize(sums, dim=1) @ F.normalize(sums, dim=1).T
        shared = self.overlap([self.labels[image] for image in images]).to(similarity)
        ordered = (shared[:, :, None] > shared[:, None]) & (torch.eye(len(images)).to(shared) == 0)[:, :, None]
        return {
            "constrained captions": mean(F.cross_entropy(predicted.logits, predicted.targets, reduction="none")),
            "triplet": mean((MARGIN - similarity[:, :, None] + similarity[:, None])[ordered].relu()),
        }

    @torch.no_grad()
    def _earned(self, model: CriticisedUpDown, inputs: LabelledInputs, captions: Sequence[Caption]) -> Tensor:
        named, offered = self.names.to(model.device)[padded(captions, model.device)[0]], inputs.labels != END
        included = ((named[:, None] == inputs.labels[:, :, None]).any(2) & offered).sum(1) / offered.sum(1).clamp_min(1)
        logits, real, _ = model.critic(captions)
        return included + logits[torch.arange(len(captions)), real.sum(1) - 1].sigmoid()
