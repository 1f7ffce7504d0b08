"""A3VSE: Huang et al., "Annotation Efficient Cross-Modal Retrieval with Adversarial Attentive Alignment", MM 2019.

A retrieval model, which chooses each pseudo-label among the teacher's beams and the described captions.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.methods.base import Context
from fewcap.methods.losses import Term
from fewcap.methods.pseudo_labels import PseudoLabelling
from fewcap.paper.captioners.layers import AttentionPool, RegionEmbedding, hinge, padded, perceptron
from fewcap.paper.labels import LabelledInputs, Labeller
from fewcap.paper.methods.adversaries import reverse_gradient, verdict_loss
from fewcap.paper.methods.base import WordMethod, word_level
from fewcap.runtime.batching import chunks
from fewcap.runtime.fitting import descend, some_of
from fewcap.selection.writer import Writer
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.decoding import beam_search
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import masked_mean
from fewcap.sources.words.vocabulary import END, Caption

BATCH, RATE, ADVERSARIAL = 32, 2e-3, 0.1
BEAMS, MAX_CAPTIONS = 5, 20_000


class Embedding(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, sample: Inputs, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.register_buffer("centre", masked_mean(sample.features.transpose(0, 1), sample.real.T))
        deviations = (sample.features - self.centre).square().mean(2, keepdim=True)
        self.register_buffer("spread", masked_mean(deviations.transpose(0, 1), sample.real.T).sqrt() + 0.01)
        self.region_embedding = RegionEmbedding(sample.features.shape[2], width, 0.2)
        self.word_embedding, self.gru = nn.Embedding(vocabulary_size, width), nn.GRU(width, width, batch_first=True)
        self.region_pool, self.word_pool = AttentionPool(width), AttentionPool(width)
        self.is_image, self.is_described = perceptron(width, width, 1), perceptron(width, width, 1)

    def images(self, inputs: Inputs) -> Tensor:
        inputs = inputs.to(self.centre.device)
        regions = self.region_embedding((inputs.features - self.centre) / self.spread)
        return F.normalize(self.region_pool(regions, inputs.real), dim=1)

    def texts(self, captions: Sequence[Caption]) -> Tensor:
        tokens, real = padded(captions, self.centre.device)
        words = self.word_embedding(tokens)
        return F.normalize(self.word_pool(words + self.gru(words)[0], real), dim=1)

    def loss(self, described: Inputs, captions: Sequence[Caption], undescribed: LabelledInputs) -> Tensor:
        """An undescribed image's labels stand in for its caption."""
        labels = [[label for label in row if label != END] for row in undescribed.labels.tolist()]
        images, texts = [self.images(described), self.images(undescribed)], [self.texts(captions), self.texts(labels)]
        ranking = torch.stack([hinge(seen @ said.T).mean() for seen, said in zip(images, texts, strict=True)]).sum()
        sides = [
            (self.is_image, images, True),
            (self.is_image, texts, False),
            (self.is_described, [images[0], texts[0]], True),
            (self.is_described, [images[1], texts[1]], False),
        ]
        verdicts = (verdict_loss(judge(reverse_gradient(torch.cat(vectors))), truth) for judge, vectors, truth in sides)
        return ranking + ADVERSARIAL * sum(verdicts)


class A3vse(WordMethod, PseudoLabelling):
    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        pairs, undescribed, network = context.described, context.undescribed, self.captioner.network
        if not len(undescribed):
            return
        self.inputs = partial(Labeller.for_run(context, self.captioner, {}).inputs, grid=network.config.grid)
        sample = self.inputs(undescribed.batch(some_of(len(undescribed), 500)))
        self.embedding = Embedding(sample, network.config.width, len(self.vocabulary)).to(network.device)

        def loss() -> Tensor:
            texts = {pairs.owners[pair]: pairs.texts[pair] for pair in some_of(len(pairs), BATCH)}
            others = self.inputs(undescribed.batch(some_of(len(undescribed), BATCH)))
            captions = list(map(self.captioner.target, texts.values()))
            return self.embedding.loss(self.inputs(pairs.images.batch(list(texts))), captions, others)

        descend(self.embedding.parameters(), loss, 2 * context.schedule.side_steps, RATE)
        self.embedding.eval()
        self.known = [pairs.texts[pair] for pair in some_of(len(pairs), MAX_CAPTIONS)]
        self.known_vectors = torch.cat([self.embed(some) for some in chunks(self.known, 1024)])

    def embed(self, texts: Sequence[str]) -> Tensor:
        return self.embedding.texts(list(map(self.captioner.target, texts)))

    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        network, search = word_level(teacher.captioner).network, replace(self.search, beams=BEAMS)

        def choose(batch: ImageBatch) -> list[str]:
            beams = beam_search(network, self.captioner.inputs(batch), search, BEAMS).captions
            seen = self.embedding.images(self.inputs(batch))
            own = (self.embedding.texts(beams).unflatten(0, (-1, BEAMS)) @ seen[:, :, None])[:, :, 0]
            best = torch.cat([own, seen @ self.known_vectors.T], dim=1).argmax(1).tolist()
            return [
                self.vocabulary.decode(beams[row * BEAMS + n]) if n < BEAMS else self.known[n - BEAMS]
                for row, n in enumerate(best)
            ]

        self.label(images, choose)

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        return {"retrieved captions": self.targets(images)}
