"""Self-Dis: Chen et al., "Self-Distillation for Few-Shot Image Captioning", WACV 2021.

The students are an ensemble's members, and their teachers are the loop's moving average of it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import cast

import torch
from torch import Tensor, nn

from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.paper.captioners.coded import CodeDecoder
from fewcap.paper.captioners.parallel import Parallel
from fewcap.paper.methods.base import WordMethod, cross_entropy
from fewcap.paper.presets import LONG_WARM_UP, published
from fewcap.runtime import processes
from fewcap.runtime.batching import chunks
from fewcap.runtime.config import Changes, merge
from fewcap.runtime.fitting import any_of, descend, some_of
from fewcap.selection.writer import Writer
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.decoding import beam_search
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import State
from fewcap.sources.words.vocabulary import Caption

MEMBERS, BEAMS, BATCH = 3, 5, 32
IMAGE_WEIGHT, TEXT_WEIGHT = 0.1, 1.0
INVERSION_STEPS, NOISE, INVERTED = 100, 0.1, 512  # the last is how many sentences a round inverts


class Ensemble(Parallel):
    """LSTMs that are each fed the whole image's vector. It predicts the mean of their probabilities."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.members = [CodeDecoder(config, feature_width, vocabulary_size) for _ in range(MEMBERS)]
        self.registered = nn.ModuleList(self.members)

    def encode(self, inputs: Inputs) -> State:
        whole = Inputs.of(inputs.features[:, 0])
        return tuple(member.encode(whole)[0] for member in self.members)

    def start(self, memory: State) -> State:
        return (torch.zeros_like(memory[0]),) * 2 * MEMBERS

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        steps = [m.advance(memory[n : n + 1], state[2 * n : 2 * n + 2], tokens) for n, m in enumerate(self.members)]
        return torch.stack([outputs for outputs, _ in steps], dim=2), tuple(part for _, own in steps for part in own)

    def logits(self, outputs: Tensor) -> Tensor:
        each = [member.logits(outputs[:, n]).log_softmax(1) for n, member in enumerate(self.members)]
        return torch.stack(each).logsumexp(0) - math.log(MEMBERS)

    def whole(self, inputs: Inputs) -> Inputs:
        """The input of an ensemble member: the standardised vector of the whole image."""
        return Inputs.of(self.standardise(inputs).features[:, 0])


@torch.enable_grad()
def invert(teachers: Ensemble, sentences: Sequence[Caption], steps: int) -> Tensor:
    """For each sentence, a made-up image vector under which the teachers find it likely."""
    vectors = (NOISE * torch.randn(len(sentences), teachers.feature_width)).to(teachers.device).requires_grad_()
    optimizer = torch.optim.Adagrad([vectors], lr=1.0)
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN's LSTM has no gradient outside training
        for teacher in islice(cycle(teachers.members), steps):
            predicted = teacher.teacher_force(teacher.encode_inputs(Inputs.of(vectors)), sentences)
            loss = nn.functional.cross_entropy(predicted.logits, predicted.targets, reduction="sum")
            (vectors.grad,) = torch.autograd.grad(loss, vectors)
            optimizer.step()
    return vectors.detach()


class SelfDisCaptioner(WordCaptioner):
    architecture = Ensemble


class SelfDis(WordMethod):
    @classmethod
    def defaults(cls) -> Changes:
        return merge(merge(super().defaults(), LONG_WARM_UP), {"min_word_count": 5, "schedule": {"passes": 2}})

    @classmethod
    def preset(cls, name: str) -> Changes:
        sizes = published(512, 1, 0.5, batch_size=50, rate=2.5e-3, xe_rounds=100, weight_decay=5e-4)
        return merge(sizes if name == "paper" else {}, {"schedule": {"averaging": 0.99}})

    def __init__(self, context: Context, captioner: Captioner) -> None:
        """Trains the captioner on the corpus, with no image."""
        super().__init__(context, captioner)
        ensemble = cast(Ensemble, captioner.network)
        members, self.sentences = ensemble.members, [self.captioner.target(text) for text in context.corpus]
        blank = Inputs.of(torch.zeros(BATCH, ensemble.feature_width))

        def loss() -> Tensor:
            batches = ([self.sentences[n] for n in any_of(len(self.sentences), BATCH)] for _ in members)
            return torch.stack(
                [cross_entropy(m, blank, batch) for m, batch in zip(members, batches, strict=True)]
            ).sum()

        descend(ensemble.parameters(), loss, 3 * self.context.schedule.side_steps)
        ensemble.requires_grad_()

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        if self.stage.rewarded:
            return super().supervised_losses(captioner, batch)
        ensemble = cast(Ensemble, captioner.network)
        images, texts = self.context.described.select(batch)
        whole, captions = ensemble.whole(self.captioner.inputs(images)), list(map(self.captioner.target, texts))
        return {"caption": torch.stack([cross_entropy(member, whole, captions) for member in ensemble.members]).sum()}

    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        self.teachers, steps = (
            cast(Ensemble, student.captioner.network),
            min(INVERSION_STEPS, self.context.schedule.side_steps),
        )
        count = max(processes.count, min(INVERTED, len(self.sentences)))
        order = some_of(len(self.sentences), count) * processes.count
        self.inverted = [self.sentences[n] for n in processes.share(order[:count])]
        self.vectors = torch.cat([invert(self.teachers, some, steps) for some in chunks(self.inverted, 128)])

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        ensemble, rise = (
            cast(Ensemble, captioner.network),
            1 if self.stage.rewarded else (self.round + 1) / self.stage.rounds,
        )
        student, batch = ensemble.members[any_of(MEMBERS, 1)[0]], any_of(len(self.inverted), len(images))
        text = cross_entropy(student, Inputs.of(self.vectors[batch]), [self.inverted[n] for n in batch])
        image = self._distil(student, self.captioner.inputs(self.context.undescribed.any_view(images)))
        return {
            "distillation": MEMBERS * rise * IMAGE_WEIGHT * image,
            "inverted text": MEMBERS * rise * TEXT_WEIGHT * text,
        }

    def _distil(self, student: CodeDecoder, inputs: Inputs) -> Tensor:
        teachers = self.teachers
        beams, totals = beam_search(teachers, inputs, replace(self.search, beams=BEAMS), BEAMS)
        inputs = inputs[torch.arange(len(inputs)).repeat_interleave(BEAMS)]
        with torch.no_grad():
            taught = teachers.teacher_force(teachers.encode_inputs(inputs), beams)
        gaps = student.teacher_force(student.encode_inputs(teachers.whole(inputs)), beams).logits - taught.logits
        weights = BEAMS * totals.view(-1, BEAMS).softmax(1).flatten().to(gaps)
        return mean(gaps.var(1, correction=0) / 2 * weights[taught.captions])  # a variance is of centred values
