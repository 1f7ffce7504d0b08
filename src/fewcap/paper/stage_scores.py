"""What the paper's tables need of a run: its XE and RL models' scores apart, and sample captions."""

from pathlib import Path
from typing import Any

from fewcap.data.collection.reading import Item
from fewcap.languages.english.parser.parser import shipped_parser
from fewcap.methods.schedule import RL, XE
from fewcap.metrics.cider import CiderD
from fewcap.metrics.scores import measure
from fewcap.metrics.tokens import tokenize
from fewcap.runs.job import Job, read_features
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.selection.writer import Writer
from fewcap.sources.images import Images
from fewcap.sources.protocol import CHUNK
from fewcap.training import history
from fewcap.vision.cache import FeatureCache, Features

SAMPLES = 4


def full_report(job: Job, folder: Path, items: list[Item], cache: FeatureCache, views: int) -> dict[str, Any]:
    """The XE model is the best before any RL. The RL model is the best if RL gave it, and otherwise RL's last."""
    state = job.state
    models = {XE: state.best}
    if state.history[-1]["stage"] == RL:
        improved = history.best_round(state.history)["stage"] == RL
        models = {XE: state.teacher, RL: state.best if improved else state.averaged}
    weight, features = history.graph_weight(state.history), read_features(folder, items, cache)

    def write(writer: Writer, features: Features, view: int = 0) -> list[str]:
        images = Images(features, job.reranking.image_parser).batch(range(len(features)), view)
        return [text for some in images.chunks(CHUNK) for [text] in writer.write_each(some, [weight])]

    chosen = list(range(0, len(items), -(-len(items) // SAMPLES)))
    some = read_features(folder, [items[n] for n in chosen], cache, views)
    each = [write(state.best, some, view) for view in range(some.views)]
    return {
        "stages": {stage: _scores(write(model, features), items) for stage, model in models.items()},
        "samples": {items[n].name: captions for n, *captions in zip(chosen, *each, strict=True)},
    }


def _scores(captions: list[str], items: list[Item]) -> dict[str, Any]:
    written, references = dict(enumerate(captions)), {n: item.captions for n, item in enumerate(items)}
    parse = shipped_parser().parse
    try:
        tallies = measure(written, references, meteor=True, parser=parse)
    except FewcapError as error:
        log.warning("METEOR is left out: %s", error)
        tallies = measure(written, references, parser=parse)
    scorer = CiderD([[tokenize(text) for text in item.captions] for item in items])
    each = (100 * scorer.scores([tokenize(caption) for caption in captions])).round(1).tolist()
    return {"scores": {name: tally.score for name, tally in tallies.items()}, "each": each}
