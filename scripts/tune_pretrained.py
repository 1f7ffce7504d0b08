"""Validation CIDEr-D of the suite's peer and of the pool, for some passes, rates and bases.

python scripts/tune_pretrained.py DATA ROW PASSES:RATE[:BASE]...

The pool's weights are fitted without the image scored.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fewcap.data.collection.reading import load_collection
from fewcap.runs import cross_validation
from fewcap.runs.job import extract, prepare, read_features
from fewcap.runtime.config import override
from fewcap.selection.pool import pool_of
from fewcap.selection.selector import Selector
from fewcap.selection.weights import WeightFitter
from fewcap.selection.writer import Writer
from fewcap.settings.request import Request
from fewcap.sources.images import Images
from fewcap.studies.suite import ROWS, SETTINGS
from fewcap.training.evaluation import GRAPH_WEIGHT, SCORE
from fewcap.vision.cache import FeatureCache, backbone_for

IMAGES = 160


def main(data: Path, name: str, grid: list[str], work: Path) -> None:
    row = ROWS[name]
    folder = (data / row.file).parent / "images"
    items = load_collection(folder, data / row.file, row.columns)
    asked = {**SETTINGS, "described": row.described, "context": list(row.columns.context)}
    settings = Request.of(asked).for_collection(items)
    split = settings.split(items).with_held_out_described()
    judged = [item for item in items if item.split == "validation"][:IMAGES]
    cache = FeatureCache(backbone_for(settings.backbone, [folder / item.name for item in split.described]))
    job = prepare(extract(folder, split, settings, cache), split, settings, cache)
    rounds = [
        {"stage": stage.name, "undescribed": stage.undescribed, SCORE: 0.0, GRAPH_WEIGHT: 2.0}
        for stage in settings.schedule.stages
        if stage.rounds
    ]
    job.trainer.repeat(job.state, work / "own.safetensors", rounds)
    partner = replace(job.state.best, selector=job.state.best.selector.weighted(graph=2.0))
    images = Images(read_features(folder, judged, cache), job.reranking.image_parser).batch(range(len(judged)))

    for number, given in enumerate(grid):
        passes, rate, base, *_ = *given.split(":", 2), settings.pool.captioner
        started, point = time.monotonic(), {"pool": {"passes": int(passes), "rate": float(rate), "captioner": base}}
        own = cross_validation.pretrained_settings(override(settings, point))
        captioner = cross_validation.fine_tune(
            cross_validation.build_pretrained(job, own), job, own, work / f"{number}"
        )
        seconds = time.monotonic() - started
        pool = pool_of(captioner, own.decoding.candidates, partner, job.reranking.examples, {})
        candidates = cross_validation.propose(pool, images)
        scores = cross_validation.candidate_scores(candidates, judged, split.described)
        chosen = scores.gather(1, WeightFitter(candidates, scores, pool.candidates).order()[:, :1]).mean()
        guided = scores[:, pool.candidates].mean()
        if job.reranking.trusts_retrieval:  # or the pool's pretrained captioner is the peer
            own = override(own, {"pretrained": {"retrieved": 0}})
            captioner = cross_validation.fine_tune(
                cross_validation.build_pretrained(job, own), job, own, work / f"{number}-peer"
            )
            candidates = cross_validation.propose(Writer(captioner, Selector({}, {}), pool.candidates), images)
            scores = cross_validation.candidate_scores(candidates, judged, split.described)
        found = f"guided {guided:.1f}, peer {scores[:, 0].mean():.1f}, pool {chosen:.1f}"
        print(f"{name}; {base}, {passes} passes at {rate}, in {seconds:.0f} s: {found}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as work:
        main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:], Path(work))
