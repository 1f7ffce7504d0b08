"""A control: an undescribed image's pseudo-label is a caption of the described image that is most like it."""

from collections.abc import Sequence

import torch

from fewcap.methods.base import Method
from fewcap.methods.losses import Term
from fewcap.sources.protocol import Captioner, Targets


class Nearest(Method):
    uses_undescribed = True

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        context = self.context
        groups = [context.examples[n] for n in context.undescribed.reading(images).similarity.argmax(1).tolist()]
        drawn = [group[int(torch.randint(len(group), ()))] for group in groups]
        return {"nearest captions": Targets(context.undescribed.any_view(images), drawn)}
