"""What the systems that learn from images and a corpus, with no pair, have in common."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from fewcap import processes
from fewcap.batching import chunks
from fewcap.captioners.base import Captioner
from fewcap.captioners.inputs import Inputs
from fewcap.captioners.labels import singulars
from fewcap.captioners.rewriter import Rewriter
from fewcap.captioners.writer import CHUNK
from fewcap.fitting import any_of, some_of
from fewcap.methods.base import Context, Method
from fewcap.text.vocabulary import END, Caption

WRITER_BATCH, WRITER_STEPS = 64, 4  # of the model that writes the first captions; the steps are times `side_steps`


class Unpaired(Method):
    """Its lessons are the corpus's sentences. Every training image is undescribed."""

    paired, uses_undescribed, uses_corpus, reads_labels = False, True, True, True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        writer = context.writer
        assert writer.labeller
        self.sentences = [writer.vocabulary.encode(text, writer.decoding.max_length) for text in context.corpus]
        forms = singulars(writer.vocabulary)
        # For each token, the label that it names, or END.
        self.names = forms * torch.isin(forms, torch.cat([writer.labeller.tokens, writer.labeller.classes]))
        names = self.names.tolist()
        self.concepts = [list(dict.fromkeys(names[t] for t in tokens if names[t] != END)) for tokens in self.sentences]

    @property
    def lessons(self) -> int:
        return len(self.sentences)

    @cached_property
    def labels(self) -> list[list[int]]:
        """Each image's, surest first."""
        images, config = self.context.undescribed, self.context.model
        rows = [
            row for some in chunks(range(len(images)), CHUNK) for row in images.regions(config, some).labels.tolist()
        ]
        return processes.first_one([[label for label in row if label != END] for row in rows])

    def see(self, captioner: Captioner, images: Sequence[int]) -> Inputs:
        return self.context.undescribed.any_view(captioner, images).to(captioner.device)

    def any_images(self, count: int) -> list[int]:
        return any_of(len(self.context.undescribed), count)

    def shuffled_concepts(self, sentences: Sequence[int]) -> list[list[int]]:
        groups = (self.concepts[sentence] for sentence in sentences)
        return [[group[place] for place in some_of(len(group), len(group))] for group in groups]

    def first_captions(self, captioner: Captioner) -> list[Caption]:
        """A sentence from each image's labels, by a model that learned to rebuild the corpus from its objects."""

        def draw() -> tuple[list[Caption], list[Caption]]:
            batch = any_of(self.lessons, WRITER_BATCH)
            return self.shuffled_concepts(batch), [self.sentences[sentence] for sentence in batch]

        rewriter = Rewriter.fit(captioner, draw, WRITER_STEPS * self.context.schedule.side_steps)
        return processes.first_one(rewriter.rewrite(self.labels, self.context.writer.decoding))

    def incidence(self, groups: Sequence[Sequence[int]]) -> Tensor:
        """[groups, V], sparse: 1 where the group has the label."""
        places = torch.tensor([[row, label] for row, group in enumerate(groups) for label in group]).long().view(-1, 2)
        shape = len(groups), len(self.names)
        return torch.sparse_coo_tensor(places.T, torch.ones(len(places)), shape, check_invariants=True).coalesce()

    def overlap(self, groups: Sequence[Sequence[int]]) -> Tensor:
        """[groups, groups]: how many labels each two share."""
        held = self.incidence(groups).to_dense()
        return held @ held.T
