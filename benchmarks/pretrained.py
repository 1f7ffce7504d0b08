"""The pretrained captioner against `transformers` and `peft`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, Trainer, TrainingArguments

import fewcap
from benchmarks.library import Library
from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, faster, race, timed
from fewcap.data.collection.splits import Split
from fewcap.runs.fitting import build_pretrained, fine_tune, pretrained_settings
from fewcap.runs.job import extract, prepare
from fewcap.runtime.batching import chunks
from fewcap.settings.request import Request
from fewcap.sources.images import ImageBatch, Images
from fewcap.training.loop import RAMP_STEPS
from fewcap.vision.cache import FeatureCache, Features, Original, backbone_for

BATCH, LEAST_COSINE, MOST_LOSS = 8, 0.98, 1.03
MOST_BEAM_LOSS = 1.15  # times the loss of `generate`'s beams, which are lower when they repeat themselves


def tower(materials: Materials) -> Iterator[Row]:
    """Both sides start from the image files. Each lap gets a new batch, since the tower caches its last one."""
    (ours, theirs), paths = _pair(materials), _new_images(materials, 4)
    with materials.empty_cache():
        quick, exact = race([lambda: ours.tower.tokens(_batch(paths)), partial(theirs.tokens, paths)], 2)
    cosine = torch.cosine_similarity(quick.result.float(), exact.result.cpu(), dim=2).mean().item()
    check = Check(f"the tokens' mean cosine is {cosine:.3f}", cosine >= LEAST_COSINE)
    stage = f"The image tower in {ours.base.id.precision}, an image"
    yield faster(stage, quick.seconds / len(paths), exact.seconds / len(paths), check)


def candidates(materials: Materials) -> Iterator[Row]:
    """Eight beams. Both start from the tower's tokens."""
    (ours, theirs), paths = _pair(materials), _new_images(materials, BATCH)
    ours.prefetch(images := _batch(paths, cached=True))
    generate = partial(theirs.generate, theirs.with_tokens(paths, ours.tower.tokens(images)), ours.limits.length, 8)
    ours.propose(_batch(paths[:1], cached=True), 1)
    quick, exact = race([partial(ours.propose, images, 8), generate], 1)
    with torch.no_grad():
        texts = [[one.text for group in quick.result for one in group], exact.result]
        mine, peers = (-ours.log_probs(images, some).values.mean().item() for some in texts)
    check = Check(f"their tokens' losses are {mine:.2f} and {peers:.2f}", mine <= MOST_BEAM_LOSS * peers)
    yield faster("Eight candidates, an image", quick.seconds / len(paths), exact.seconds / len(paths), check)


def folder(materials: Materials) -> Iterator[Row]:
    """From loading the model to the last caption. Ours ranks ten candidates and checks the best; the peer is greedy."""
    run, paths, known = materials.default, _new_images(materials, 32), _pair(materials)[0]

    def peer() -> list[str]:
        theirs = Library(known.base, known.rank, known.network.state_dict())
        return [t for some in chunks(paths, BATCH) for t in theirs.generate(theirs.inputs(some), known.limits.length)]

    files = [path.read_bytes() for path in paths]  # as bytes, so that no cached features are used
    ours, theirs = race([lambda: fewcap.load(run).caption(files), peer], 1)
    check = Check("every image has a caption", all(ours.result + theirs.result))
    yield faster(f"Captioning {len(paths)} new images", ours.seconds, theirs.seconds, check)


def fine_tuning(materials: Materials) -> Iterator[Row]:
    """With the same rates, steps and first weights, from the files. One caption an image is our worst case."""
    items = [
        replace(item, captions=item.captions[:1]) for item in materials.items("train", max(8, materials.count(52)))
    ]
    unseen, items = items[: (cut := len(items) // 4 - 1 or 1)], items[cut:]
    asked = Request.of({"pool": {"captioner": materials.base}}, preset=materials.preset, backbone=materials.backbone)
    settings, split = asked.for_collection(items), Split(items, [], [], [], [])
    cache = FeatureCache(backbone_for(settings.backbone, paths := materials.paths(items)))
    job = prepare(extract(materials.collection[0], split, settings, cache), split, settings, cache)
    job = replace(job, reranking=replace(job.reranking, retrieval=None, has_formulas=False))
    with materials.empty_cache():
        ours = build_pretrained(job, settings := pretrained_settings(settings))
        theirs = Library(ours.base, ours.rank, ours.network.state_dict(), merged=False)
        quick = timed(partial(fine_tune, ours, job, settings, materials.work / "adapter.safetensors"))
    examples = [theirs.example(p, ours.template.encode(i.captions[0])) for p, i in zip(paths, items, strict=True)]
    slow = timed(partial(_train, theirs, examples, settings.schedule, materials.work))
    images, texts = _batch(materials.paths(unseen), cached=True), [item.captions[0] for item in unseen]
    with torch.no_grad():
        ours.network.load_state_dict({n: w for n, w in theirs.model.get_decoder().state_dict().items() if "lora_" in n})
        mine, peers = (-one.log_probs(images, texts).values.mean().item() for one in (quick.result, ours))
    check = Check(f"the validation losses are {mine:.2f} and {peers:.2f}", mine <= MOST_LOSS * peers)
    yield faster(f"Fine-tuning on {len(items)} images", quick.seconds, slow.seconds, check)


def _train(theirs: Library, examples: list[dict[str, Tensor]], schedule: Any, work: Path) -> None:
    def collate(batch: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {name: pad_sequence([one[name] for one in batch], True, -100 * (name == "labels")) for name in batch[0]}

    steps = schedule.warm_up_passes * schedule.steps(schedule.stages[0], len(examples), 0)
    weights = [weight for weight in theirs.model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, schedule.rate, (0.9, 0.98), weight_decay=schedule.weight_decay)
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min(1, (n + 1) / RAMP_STEPS) * (1 - n / steps))
    arguments = TrainingArguments(
        str(work),
        per_device_train_batch_size=schedule.batch_size,
        max_steps=steps,
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    trainer = Trainer(theirs.model, arguments, collate, examples, optimizers=(optimiser, rates))
    trainer.remove_callback(PrinterCallback)
    trainer.train()


def _pair(materials: Materials) -> tuple[Any, Library]:
    ours: Any = fewcap.load(materials.default)._parts.captioners[0].captioner
    ours.requests = replace(ours.requests, retrieved=0)
    return ours, Library(ours.base, ours.rank, ours.network.state_dict())


def _new_images(materials: Materials, count: int) -> list[Path]:
    return materials.paths(materials.items("train", 100_000)[-materials.count(count) :])


def _batch(paths: Sequence[Path], cached: bool = False) -> ImageBatch:
    rows, originals = np.arange(len(paths)), [Original(path, cached=cached) for path in paths]
    return Images(Features(np.zeros((len(paths), 2, 2)), rows[:, None], None, originals), None).batch(rows.tolist())
