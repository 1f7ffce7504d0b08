"""Self-training: the teacher's best beams are the pseudo-labels."""

from collections.abc import Sequence

from fewcap.methods.losses import Term
from fewcap.methods.pseudo_labels import PseudoLabelling
from fewcap.selection.writer import Writer
from fewcap.sources.protocol import Captioner


class SelfTraining(PseudoLabelling):
    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        self.label(images, lambda batch: [best.text for [best] in teacher.captioner.propose(batch, 1)])

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        return {"own captions": self.targets(images)}
