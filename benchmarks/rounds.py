"""A WGM round against its own network passes."""

import gc
import math
from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, overhead, stopwatch, timed
from fewcap.data.collection.splits import make_split
from fewcap.languages.english.parser.parser import SentenceParser
from fewcap.runs.job import extract, prepare
from fewcap.runtime.devices import best_device
from fewcap.settings.request import Request
from fewcap.sources.images import ImageBatch
from fewcap.sources.words import decoding, losses
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.training.evaluation import GRAPH_WEIGHT, GRAPH_WEIGHTS, SCORE
from fewcap.training.state import TrainingState
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

WARM_UP_ROUNDS = 4  # enough for a captioner to write sentences

# The captioner's passes.
PASSES = [
    (decoding, "beam_search"),
    (decoding, "sample"),
    (decoding, "replay"),
    (losses, "greedy"),
    (losses, "sample"),
    (losses, "replay"),
    (WordCaptioner, "losses_of"),
    (torch.Tensor, "backward"),
    (torch.optim.AdamW, "step"),
]
# What supervised training does too, which is reported apart. All else counts against the round.
UPKEEP = [(ImageBatch, "cells"), (torch.nn.utils, "clip_grad_norm_"), (TrainingState, "update_average")]
PARSING = [(SentenceParser, "parse")]


def rounds(materials: Materials) -> Iterator[Row]:
    cache = FeatureCache(Backbone(materials.backbone, device=best_device()))
    split = make_split(materials.training, None, False, 0).with_held_out_described()
    for captioner in ("guided", "aoanet"):
        settings = Request.of(preset=materials.preset, captioner=captioner, language="english").settings()
        job = prepare(extract(materials.collection[0], split, settings, cache), split, settings, cache)
        warm_up, *later = (stage for stage in settings.schedule.stages if stage.rounds)
        for number in range(min(warm_up.rounds, WARM_UP_ROUNDS)):
            job.trainer.run_round(job.state, warm_up, number)
        job.state.history.append(
            {"stage": warm_up.name, "undescribed": False, SCORE: 0.0, GRAPH_WEIGHT: GRAPH_WEIGHTS[0]}
        )
        job.state.averaged.draft(job.trainer.method.context.undescribed.batch([0]))  # compiles
        for stage in later:
            job.state.best.load_weights(job.state.averaged.weights())
            job.state.begin_stage(settings.schedule.fresh_student)
            gc.collect()  # or the sweep that loading the libraries has made due may fall in this round
            with stopwatch(PASSES) as passes, stopwatch(UPKEEP) as upkeep, stopwatch(PARSING) as parsing:
                whole, record = timed(partial(job.trainer.run_round, job.state, stage, 0))
            core, finite = sum(passes), math.isfinite(sum(record["losses"].values()))
            shares = f"parsing adds {sum(parsing) / core:.0%}; with upkeep the round adds {whole / core - 1:.1%}"
            check = Check(f"the mean W is {record['W inter']:.2f}; {shares}", finite)
            yield overhead(f"A WGM round, {captioner}, {stage.name}", whole - sum(upkeep), core, 0.15, check)
