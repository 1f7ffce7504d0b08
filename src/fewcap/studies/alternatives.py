"""What a user could do without fewcap. Each learns from all the described images, and is scored on the test images."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from fewcap.data.authorship.draft_files import read_drafts, write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.reading import Item
from fewcap.metrics.scores import measure
from fewcap.runs.fitting import build_pretrained, fine_tune, pretrained_settings
from fewcap.runs.job import extract, nearest_captions, prepare, read_features
from fewcap.runs.stored.folder import data_digest
from fewcap.runtime.config import Changes, override
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import progress
from fewcap.settings.run_settings import Settings
from fewcap.sources.images import Images
from fewcap.training.evaluation import SCORE
from fewcap.vision.cache import FeatureCache, backbone_for

NEAREST, PROMPTED, PEER = "Nearest", "Prompted", "Fine-tuned"
# The peer's best on the validation images, of the same schedules as were tried for the default.
PEERS_OWN: Changes = {"pretrained": {"retrieved": 0}, "schedule": {"warm_up_passes": 4, "rate": 5e-4}}


def score_alternative(name: str, images: Path, items: list[Item], settings: Settings, folder: Path) -> float:
    """Test CIDEr-D. `settings` are the default's. The captions are kept in `folder`, and written once."""
    if not (split := settings.split(items).with_held_out_described()).test:
        raise FewcapError(f"{images.parent}: the collection has no test images")
    if name != NEAREST and not settings.pool.captioner:
        raise FewcapError(f"the column {name} needs a pretrained captioner, which these settings leave out")
    key = hashlib.sha256(json.dumps([asdict(settings), data_digest(images, split)]).encode()).hexdigest()[:12]
    if not (file := folder / f"{name.lower()}-{key}.jsonl").exists():
        folder.mkdir(parents=True, exist_ok=True)
        cache = FeatureCache(
            backbone_for(settings.backbone, [images / item.name for item in split.described], settings.bands)
        )
        job = prepare(extract(images, split, settings, cache), split, settings, cache)
        test = Images(read_features(images, split.test, cache), job.reranking.image_parser).batch(
            range(len(split.test))
        )
        if name == NEAREST:
            texts = nearest_captions(job, test)
        else:
            own = override(pretrained_settings(settings), PEERS_OWN)
            captioner, texts = build_pretrained(job, own), []
            if name == PEER:
                captioner = fine_tune(captioner, job, own, file.with_suffix(".safetensors"))
            captioner.prefetch(test)
            with progress("Captioning", len(test)) as advance:
                for some in test.chunks(captioner.chunk):
                    texts += [
                        best.text
                        for best, *_ in captioner.propose(some, own.decoding.candidates if name == PEER else 1)
                    ]
                    advance(len(some))
        write_drafts(file, {item.name: Draft(text, 0.0) for item, text in zip(split.test, texts, strict=True)})
        file.with_suffix(".safetensors").unlink(missing_ok=True)
    written = {image: draft.caption for image, draft in read_drafts(file).items()}
    return measure(written, {item.name: item.captions for item in split.test})[SCORE].score
