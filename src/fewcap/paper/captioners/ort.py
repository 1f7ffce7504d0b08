"""ORT: Herdade et al., "Image Captioning: Transforming Objects into Words", NeurIPS 2019."""

from torch import Tensor

from fewcap.paper.captioners.parallel import Parallel
from fewcap.paper.captioners.standard import Standard, StandardCaptioner
from fewcap.paper.captioners.transformer import Decoder, Encoder
from fewcap.paper.presets import published
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import State


class ORT(Standard, Parallel):
    """A Transformer whose encoder's attention also uses the relative position of each pair of boxes."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.encoder, self.decoder = Encoder(config, geometric=True), Decoder(config)

    def encode(self, inputs: Inputs) -> State:
        regions = self.encoder(self.region_embedding(inputs.features), inputs.real, inputs.boxes)
        return self.decoder.remember(regions), inputs.real

    def start(self, memory: State) -> State:
        return (self.decoder.start(len(memory[0])),)

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        outputs, past = self.decoder(self.dropout(self.word_embedding(tokens)), *state, *memory)
        return outputs, (past,)


class ORTCaptioner(StandardCaptioner):
    architecture = ORT
    paper_sizes = published(512, 6, 0.1, warm_up_rounds=30, batch_size=15, rate=4e-4)
