"""Captioners that can read a whole caption in one call, which makes training quicker."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from fewcap.paper.captioners.layers import padded
from fewcap.sources.words.network import Predictions, State, WordNetwork
from fewcap.sources.words.vocabulary import END, Caption


class Parallel(WordNetwork):
    @abstractmethod
    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """`step` for tokens [B, T], with outputs [B, T, ...]. None may depend on a later token."""

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        outputs, state = self.advance(memory, state, tokens[:, None])
        return outputs[:, 0], state

    def teacher_force(self, memory: State, captions: Sequence[Caption]) -> Predictions:
        targets, real = padded(captions, self.device)
        outputs, _ = self.advance(memory, self.start(memory), F.pad(targets[:, :-1], (1, 0), value=END))
        rows, positions = real.nonzero(as_tuple=True)
        outputs = outputs[rows, positions]
        return Predictions(self.logits(outputs), targets[rows, positions], rows, positions, outputs)
