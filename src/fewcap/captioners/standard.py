"""The two ends that most of the paper's captioners share: embeddings of regions and words, and the words' logits."""

from torch import Tensor, nn

from fewcap.captioners.base import Captioner, CaptionerConfig
from fewcap.captioners.layers import RegionEmbedding


class Standard(Captioner):
    """An output begins with the state that predicts the next word. What follows that is the architecture's own."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.dropout = nn.Dropout(config.dropout)
        self.region_embedding = RegionEmbedding(feature_width, config.width, config.dropout)
        self.word_embedding = nn.Embedding(vocabulary_size, config.width)
        self.output = nn.Linear(config.width, vocabulary_size)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(self.dropout(outputs[:, : self.config.width]))
