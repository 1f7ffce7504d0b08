"""Per-Pre: Jain et al., "Perturb, Predict & Paraphrase: Semi-Supervised Learning using Noisy Student", IJCAI 2021."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fewcap.batching import by_chunks
from fewcap.captioners.base import Captioner, copy_of
from fewcap.captioners.decoding import beam_search
from fewcap.captioners.images import Images
from fewcap.captioners.rewriter import Rewriter
from fewcap.captioners.writer import CHUNK
from fewcap.fitting import any_of, descend
from fewcap.methods.base import Method
from fewcap.methods.losses import Targets, Term, cross_entropy
from fewcap.text.vocabulary import Caption

BEAMS, FOLDS, BATCH = 5, 2, 32
DROPPED = 0.3  # of the student's regions


class PerPre(Method):
    uses_undescribed = True

    def pretrain(self, captioner: Captioner) -> None:
        """The paraphraser learns to turn a draft, or another person's caption of the image, into a person's caption."""
        pairs, drafts = self.context.described, {}
        for fold in range(FOLDS):
            drafts.update(self._drafts(copy_of(captioner), fold))

        def draw() -> tuple[list[Caption], list[Caption]]:
            batch, sources = any_of(len(pairs), BATCH), []
            for image in (pairs.owners[pair] for pair in batch):
                group = pairs.references[image]
                sources.append(drafts[image] if torch.rand(()) < 0.5 else group[any_of(len(group), 1)[0]])
            return sources, [pairs.captions[pair] for pair in batch]

        self.paraphraser = Rewriter.fit(captioner, draw, self.context.schedule.side_steps)

    def begin_round(self, teacher: Captioner, images: Sequence[int], graph_weight: float = 1.0) -> None:
        def write(some: Sequence[int]) -> list[Caption]:
            drafts = self._decode(teacher, self.context.undescribed, some)
            return self.paraphraser.rewrite(drafts, self.context.writer.decoding)

        self.choose_targets(write, images)

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        inputs, captions = self.imitate(captioner, images, self.targets)
        kept = torch.rand(inputs.real.shape) >= DROPPED
        kept[:, 0] = True
        return {"paraphrases": Targets(replace(inputs, real=inputs.real & kept), captions)}

    def _drafts(self, captioner: Captioner, fold: int) -> dict[int, Caption]:
        """Of one fold's images, by a captioner trained on the others': the teacher has memorised its own."""
        pairs = self.context.described
        others = [pair for pair, image in enumerate(pairs.owners) if image % FOLDS != fold] or range(len(pairs))
        descend(
            [weight for weight in captioner.parameters() if weight.requires_grad],
            lambda: cross_entropy(captioner, *pairs.select(captioner, [others[n] for n in any_of(len(others), BATCH)])),
            self.context.schedule.side_steps,
        )
        images = range(fold, len(pairs.images), FOLDS)
        return dict(zip(images, self._decode(captioner, pairs.images, images), strict=True))

    def _decode(self, captioner: Captioner, seen: Images, images: Sequence[int]) -> list[Caption]:
        decoding = replace(self.context.writer.decoding, beams=BEAMS)

        def decode(some: Sequence[int]) -> list[Caption]:
            return beam_search(captioner, seen.inputs(captioner, some), decoding).captions

        return by_chunks(decode, CHUNK)(images)
