"""The settings of SSIC-WGM."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from fewcap.runtime.config import Config, Count, Natural, Positive, Switch, Weight


@dataclass(frozen=True, kw_only=True)
class WgmConfig(Config):
    estimator: Literal["best-of-n", "reinforce"] = "best-of-n"
    inter: Weight = 1.0  # the paper's λ1
    intra: Weight = 0.25  # the paper's λ2
    proposals: Literal["samples", "beams"] = "beams"  # where best-of-n's candidates come from
    samples: Annotated[Count, Field(ge=2)] = 16  # candidates for each image, shared among its views
    shortlist: Natural = 3  # of those, how many best-of-n parses, having ranked them by a rough W; 0 for all
    guidance: Weight = 0.0  # how strongly the image's graph steers best-of-n's samples
    top_k: Natural = 4  # best-of-n samples from this many likeliest words; 0 for all
    temperature: Positive = 0.7  # of best-of-n's samples
    likelihood: Weight = 0.5  # best-of-n's weight on a candidate's mean negative log-likelihood
    shuffle_graphs: Switch = False  # a control: each image is given another's graph
    inter_by: Literal["graphs", "backbone"] = "graphs"  # a control: the backbone's own image-text similarity
    intra_by: Literal["graphs", "sentences"] = "graphs"  # the paper's SSL ablation

    @property
    def is_control(self) -> bool:
        return self.shuffle_graphs or self.inter_by != "graphs" or self.intra_by != "graphs"
