"""The base of the systems that learn from images and a corpus of sentences, with no image-caption pairs."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from fewcap.methods.base import Context
from fewcap.paper.captioners.rewriter import Rewriter
from fewcap.paper.labels import LabelledCaptioner, LabelledInputs, singulars
from fewcap.paper.methods.base import WordMethod
from fewcap.runtime import processes
from fewcap.runtime.fitting import any_of, some_of
from fewcap.sources.protocol import CHUNK, Captioner
from fewcap.sources.words.vocabulary import END, Caption

WRITER_BATCH, WRITER_STEPS = 64, 4  # of the model that writes the first captions; the steps are times `side_steps`


class Unpaired(WordMethod):
    """The corpus's sentences are the supervised examples, and every training image is undescribed."""

    captioner: LabelledCaptioner

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        self.sentences = [self.captioner.target(text) for text in context.corpus]
        forms, labeller = singulars(self.vocabulary), self.captioner.labeller
        # For each token, the label that it names, or END.
        self.names = forms * torch.isin(forms, torch.cat([labeller.tokens, labeller.classes]))
        names = self.names.tolist()
        self.concepts = [list(dict.fromkeys(names[t] for t in tokens if names[t] != END)) for tokens in self.sentences]

    @property
    def supervised_size(self) -> int:
        return len(self.sentences)

    @cached_property
    def labels(self) -> list[list[int]]:
        """Each image's labels, surest first."""
        images = self.context.undescribed.batch(range(len(self.context.undescribed)))
        rows = [row for some in images.chunks(CHUNK) for row in self.captioner.inputs(some).labels.tolist()]
        return processes.broadcast([[label for label in row if label != END] for row in rows])

    def inputs(self, images: Sequence[int]) -> LabelledInputs:
        """The inputs for a random view of each image, on the captioner's device."""
        return self.captioner.inputs(self.context.undescribed.any_view(images)).to(self.captioner.network.device)

    def any_images(self, count: int) -> list[int]:
        return any_of(len(self.context.undescribed), count)

    def shuffled_concepts(self, sentences: Sequence[int]) -> list[list[int]]:
        groups = (self.concepts[sentence] for sentence in sentences)
        return [[group[place] for place in some_of(len(group), len(group))] for group in groups]

    def first_captions(self) -> list[Caption]:
        """A sentence from each image's labels, by a model that learned to rebuild the corpus from its objects."""

        def draw() -> tuple[list[Caption], list[Caption]]:
            batch = any_of(self.supervised_size, WRITER_BATCH)
            return self.shuffled_concepts(batch), [self.sentences[sentence] for sentence in batch]

        rewriter = Rewriter.fit(self.captioner.network, draw, WRITER_STEPS * self.context.schedule.side_steps)
        return processes.broadcast(rewriter.rewrite(self.labels, self.search))

    def incidence(self, groups: Sequence[Sequence[int]]) -> Tensor:
        """[groups, V], sparse: 1 where the group has the label."""
        places = torch.tensor([[row, label] for row, group in enumerate(groups) for label in group]).long().view(-1, 2)
        shape = len(groups), len(self.names)
        return torch.sparse_coo_tensor(places.T, torch.ones(len(places)), shape, check_invariants=True).coalesce()

    def overlap(self, groups: Sequence[Sequence[int]]) -> Tensor:
        """[groups, groups]: how many labels each two share."""
        held = self.incidence(groups).to_dense()
        return held @ held.T
