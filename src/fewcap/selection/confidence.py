"""How far a caption can be trusted. It ranks a model's drafts, and is not a probability.

The weights are a logistic regression's, on model-labelled marks of validation images' drafts. W, the image parser's
probabilities and agreement with retrieved captions each added under 1% to these four signs.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.nodes import EmbedTexts
from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.selection.checks.checker import Checker
from fewcap.sources.images import ImageBatch

SURPRISE, NEW_PHRASES, AGREEMENT, LEAD, BIAS = 0.23, 1.1, 3.8, 21.5, 1.0
RIVALS = 5  # of the collection's images
SPREAD = 3.0  # the log-odds that give a confidence of 0.75


def confidence_of_best(
    images: ImageBatch, ranked: Candidates, checker: Checker, embed: EmbedTexts | None = None
) -> list[float]:
    """From 0 to 1, for the first of each image's candidates. Without `embed` it is quicker, and ranks less well."""
    texts = ranked.texts[:: ranked.width]
    lengths = torch.tensor([len(checker.language.words(text)) for text in texts])
    odds = BIAS - SURPRISE * lengths * ranked.mean_nll[:, 0]  # each word is another chance to be wrong
    if checker.familiarity:
        examples = checker.reranking.examples
        agreement = [examples.cosines_among(group)[0].mean() for group in chunks(ranked.texts, ranked.width)]
        new = torch.tensor(list(map(examples.new_phrases, texts)))
        odds += AGREEMENT * torch.tensor(agreement) - NEW_PHRASES * new.log1p()
        if embed:
            odds += LEAD * _lead(images.summaries()[:, 0], embed(texts, keep=False), checker.familiarity.members)
    # A sigmoid would round all of a collection's long captions to 0.
    return (0.5 + 0.5 * F.softsign(odds / SPREAD)).tolist()


def _lead(images: Tensor, texts: Tensor, collection: Tensor) -> Tensor:
    """How much better the backbone finds each text for its own image than for the collection's best matches."""
    texts = F.normalize(texts, dim=1)
    rivals = (texts @ collection.float().T).topk(min(RIVALS, len(collection))).values.mean(1)
    return (F.normalize(images, dim=1) * texts).sum(1) - rivals
