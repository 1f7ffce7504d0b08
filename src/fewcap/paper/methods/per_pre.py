"""Per-Pre: Jain et al., "Perturb, Predict & Paraphrase: Semi-Supervised Learning using Noisy Student", IJCAI 2021."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fewcap.methods.base import Context
from fewcap.methods.losses import Term, mean
from fewcap.methods.pseudo_labels import PseudoLabelling
from fewcap.paper.captioners.rewriter import Rewriter
from fewcap.paper.methods.base import WordMethod, word_level
from fewcap.runtime.config import Changes
from fewcap.runtime.fitting import any_of, descend
from fewcap.selection.writer import Writer
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import CHUNK, Captioner, Targets
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.decoding import beam_search
from fewcap.sources.words.vocabulary import Caption

BEAMS, FOLDS, BATCH = 5, 2, 32
DROPPED = 0.3  # of the student's regions


class PerPre(WordMethod, PseudoLabelling):
    def __init__(self, context: Context, captioner: Captioner) -> None:
        """The paraphraser learns to turn a draft, or another person's caption of the image, into a person's caption."""
        super().__init__(context, captioner)
        pairs, target, drafts = context.described, self.captioner.target, {}
        for fold in range(FOLDS):
            drafts.update(self._drafts(self.captioner.copy(), fold))

        def draw() -> tuple[list[Caption], list[Caption]]:
            batch, sources = any_of(len(pairs), BATCH), []
            for image in (pairs.owners[pair] for pair in batch):
                group = pairs.references[image]
                sources.append(drafts[image] if torch.rand(()) < 0.5 else target(group[any_of(len(group), 1)[0]]))
            return sources, [target(pairs.texts[pair]) for pair in batch]

        self.paraphraser = Rewriter.fit(self.captioner.network, draw, context.schedule.side_steps)

    @classmethod
    def preset(cls, name: str) -> Changes:
        sizes = {"label_smoothing": 0.1, "batch_size": 16} if name == "paper" else {}
        return {"schedule": {**sizes, "fresh_student": True}}

    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        def write(batch: ImageBatch) -> list[str]:
            drafts = self._decode(word_level(teacher.captioner), batch)
            return list(map(self.vocabulary.decode, self.paraphraser.rewrite(drafts, self.search)))

        self.label(images, write)

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        batch, texts = self.targets(images)
        inputs, smoothing = self.captioner.inputs(batch), self.context.schedule.label_smoothing
        kept = torch.rand(inputs.real.shape) >= DROPPED
        kept[:, 0] = True
        perturbed, captions = replace(inputs, real=inputs.real & kept), list(map(self.captioner.target, texts))
        return {"paraphrases": mean(word_level(captioner).losses_of(perturbed, captions, smoothing).values)}

    def _drafts(self, captioner: WordCaptioner, fold: int) -> dict[int, Caption]:
        """Draft one fold's images with a captioner trained on the other folds, since the teacher has memorised them."""
        pairs = self.context.described
        others = [pair for pair, image in enumerate(pairs.owners) if image % FOLDS != fold] or range(len(pairs))

        def loss() -> Tensor:
            targets = Targets(*pairs.select([others[n] for n in any_of(len(others), BATCH)]))
            return mean(captioner.token_losses([targets], 0.0).values)

        descend(captioner.trainable().values(), loss, self.context.schedule.side_steps)
        images = pairs.images.batch(range(fold, len(pairs.images), FOLDS))
        drafts = [draft for some in images.chunks(CHUNK) for draft in self._decode(captioner, some)]
        return dict(zip(images.rows, drafts, strict=True))

    def _decode(self, captioner: WordCaptioner, images: ImageBatch) -> list[Caption]:
        return beam_search(captioner.network, captioner.inputs(images), replace(self.search, beams=BEAMS)).captions
