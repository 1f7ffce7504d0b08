"""The settings of proposing captions and reranking them."""

from dataclasses import dataclass

from fewcap.runtime.config import Config, Count, Natural, Rate, Switch, Weight
from fewcap.sources.config import SearchConfig

USUAL_PARTNER = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


@dataclass(frozen=True, kw_only=True)
class DecodingConfig(SearchConfig):
    candidates: Count = 16  # among which the graph distance and the signals below choose
    likelihood: Weight = 0.5  # the weight of a candidate's mean negative log-likelihood
    precedent: Weight = 0.6  # the weight of its agreement with the captions retrieved from similar images
    flaw_cost: Weight = 1.0  # for each fault of wording
    usage_cost: Weight = 0.2  # the weight of a noun that its preposition or verb seldom takes
    synonym_cost: Weight = 1.0  # for two names of one thing
    language_model: str = ""  # which judges how well a word-level captioner's drafts read


@dataclass(frozen=True, kw_only=True)
class PoolConfig(Config):
    captioner: str = USUAL_PARTNER  # the pretrained captioner whose candidates join the run's own; "" for none
    optional: Switch = True  # whether it is left out where cross-validation shows no gain
    judged: Count = 120  # the most described images that cross-validation holds out, while the choice is in doubt
    candidates: Count = 3  # of its own, for each image
    passes: Natural = 2  # of fine-tuning; at 0 it is prompted with a few described images instead
    rate: Rate = 1.5e-3
