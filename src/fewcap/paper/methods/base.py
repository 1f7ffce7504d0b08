"""What the paper's methods have in common: they work on a word-level captioner's tokens."""

from collections.abc import Sequence

from torch import Tensor

from fewcap.methods.base import Context, Method
from fewcap.methods.losses import mean
from fewcap.runtime.errors import FewcapError
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.losses import cross_entropies
from fewcap.sources.words.network import WordNetwork
from fewcap.sources.words.vocabulary import Caption


class WordMethod(Method):
    uses_undescribed = True

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        self.captioner = word_level(captioner)
        self.vocabulary, self.search = self.captioner.vocabulary, self.captioner.search


def word_level(captioner: Captioner) -> WordCaptioner:
    if not isinstance(captioner, WordCaptioner):
        raise FewcapError("this method needs a word-level captioner, such as aoanet")
    return captioner


def cross_entropy(network: WordNetwork, inputs: Inputs, captions: Sequence[Caption], smoothing: float = 0.0) -> Tensor:
    return mean(cross_entropies(network, inputs, captions, smoothing)[0])
