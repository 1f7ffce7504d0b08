"""Self-training: the captioner's own beam captions, as it was when the stage began, are its targets."""

from collections.abc import Sequence

from fewcap.batching import chunks
from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import beam_search
from fewcap.methods.base import CHUNK, Method
from fewcap.methods.losses import Term
from fewcap.text.vocabulary import Caption


class SelfTraining(Method):
    uses_undescribed = True

    def begin_round(self, teacher: Captioner, images: Sequence[int]) -> None:
        self.targets: dict[int, Caption] = {}
        for chunk in chunks(images, CHUNK):
            regions = self.context.undescribed.regions(chunk, teacher.config.grid)
            self.targets.update(zip(chunk, beam_search(teacher, regions, self.context.decoding).captions, strict=True))

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        return {"own captions": self.imitate(captioner, images, self.targets)}
