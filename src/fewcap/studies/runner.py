"""Doing a study's runs, one on each core. A finished run is never done again, and a stopped one resumes."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch

from fewcap.data.collection.reading import Item
from fewcap.report.run_page import run_page
from fewcap.runs.inputs import RunOptions
from fewcap.runs.job import extract
from fewcap.runs.run import train_into
from fewcap.runs.stored import folder
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import log
from fewcap.settings.registry import open_regions
from fewcap.studies.plan import Trial
from fewcap.vision.backbone import BackboneId
from fewcap.vision.cache import FeatureCache, backbone_for


def run_trials(
    trials: Sequence[Trial], images: Path, items: list[Item], runs: Path, jobs: int | None
) -> Iterator[Trial]:
    """Yield each trial once it has finished. If some fail, the others go on, and the error comes at the end."""
    waiting: dict[str, list[Trial]] = {}
    for trial in trials:
        if (runs / trial.folder / folder.METRICS).exists():
            with naming(Path(trial.row)):
                train_into(runs / trial.folder, images, items, trial.settings)  # only checks that the data is the same
            yield trial
        else:
            waiting.setdefault(trial.folder, []).append(trial)
    if not waiting:
        return
    _fill_cache([alike[0] for alike in waiting.values()], images, items)

    jobs = min(jobs or (torch.get_num_threads() if best_device().type == "cpu" else 1), len(waiting))
    log.info("%d runs to do, %d at a time", len(waiting), jobs)
    failures = []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
        futures = {
            pool.submit(train_into, runs / folder, images, items, alike[0].settings, RunOptions(report=run_page)): alike
            for folder, alike in waiting.items()
        }
        try:
            for done, future in enumerate(as_completed(futures), start=1):
                trial = futures[future][0]
                try:
                    future.result()
                except (FewcapError, OSError, BrokenProcessPool) as error:
                    failures.append(f"{trial.row}, seed {trial.settings.seed}: {error}")
                else:
                    log.info("%d of %d: %s, seed %d", done, len(futures), trial.row, trial.settings.seed)
                    yield from futures[future]
        finally:
            pool.shutdown(cancel_futures=True)
    if failures:
        raise FewcapError(f"{len(failures)} runs failed, and the same command tries them again. {failures[0]}")


def _fill_cache(trials: Sequence[Trial], images: Path, items: list[Item]) -> None:
    """Here, on all cores, so that runs side by side do not each put the same images through the backbone."""
    caches: dict[tuple[BackboneId, str, int], FeatureCache] = {}
    for trial in trials:
        split = trial.settings.split(items)
        backbone = backbone_for(
            trial.settings.backbone,
            [images / item.name for item in split.described or split.undescribed],
            trial.settings.bands,
        )
        regions = trial.settings.regions, trial.settings.model.regions
        if not (cache := caches.get((backbone.id, *regions))):
            cache = caches[backbone.id, *regions] = FeatureCache(backbone, source=open_regions(*regions))
        extract(images, split.with_held_out_described(), trial.settings, cache)
        cache.images([images / item.name for item in split.held_out + split.test])


def _start_worker() -> None:
    """One thread a run, so that a figure does not depend on how many ran beside it."""
    torch.set_num_threads(1)
    log.setLevel(logging.ERROR)  # which also hides the progress bars
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed study cannot stop its workers, which would go on writing in the folders that its next start resumes."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
