"""`--teacher`: distilling a slow model into a quick one, which takes its drafts for the undescribed images' captions.

The teacher has seen the held-out images' captions, so its drafts stay out of the trial.
"""

from pathlib import Path

from fewcap.data.authorship.audit_files import AuditFiles
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.collection.source import Source
from fewcap.data.collection.splits import Split
from fewcap.model.parts import read_files
from fewcap.runs.stored import folder
from fewcap.runs.stored.pictures import Pictures
from fewcap.runs.stored.run_json import record_of
from fewcap.runtime.config import merge
from fewcap.runtime.errors import FewcapError
from fewcap.settings.registry import is_pretrained
from fewcap.settings.request import Request
from fewcap.settings.run_settings import Settings
from fewcap.sources.pretrained.base import Base
from fewcap.training.evaluation import SCORE

GRID = 4  # of a pretrained student, which so reads 16 tokens of an image where its tower would give 64


def students_request(request: Request, teacher: Path, out: Path) -> Request:
    """The student is the quick form of whichever of the teacher's captioners wrote better, unless one was chosen."""
    if request.chooses_captioner or request.asked.get("regions"):
        return Request({"captioner": "guided", **request.asked})
    name = began.captioner if (began := folder.settings_of(out)) else _better_captioner(teacher)
    quick: dict[str, object] = {"pretrained": {"grid": GRID}} if is_pretrained(name) else {}
    # A teacher repeats itself, so its drafts would make retrieval look trustworthy even where people's captions do not.
    if quick and not _prompts_with_similar_captions(teacher):
        quick["decoding"] = {"precedent": 0.0}
    return Request(merge({"captioner": name, **quick}, request.asked))


def _prompts_with_similar_captions(teacher: Path) -> bool:
    sources = read_files(teacher, str(teacher))[0]["sources"]
    return any(source["requests"]["retrieved"] for source in sources if "requests" in source)


def _better_captioner(teacher: Path) -> str:
    """Only the usual family of pretrained models has a quick form."""
    settings, pool = folder.settings_of(teacher), record_of(teacher, folder.METRICS).get("pool")
    name = settings.pool.captioner or settings.captioner if settings else ""
    is_better = not pool or (pool["used"] and pool[SCORE]["pretrained"] > pool[SCORE]["own"])
    return name if is_pretrained(name) and is_better and Base(name).family.proven else "guided"


def teachers_drafts(
    teacher: Path, images: Path, split: Split, settings: Settings, source: Source | None
) -> dict[str, str]:
    """Its drafts of the undescribed images, by name, without those that were rejected or are of another picture."""
    if settings.pool.captioner or settings.method not in ("wgm", "supervised"):
        raise FewcapError("--teacher trains one captioner, with no pool, and under the method wgm or supervised")
    drafts, pictures, audit = read_drafts(teacher / CAPTIONS), Pictures(teacher, images), AuditFiles(teacher)
    wrong = {name for name, verdict in audit.verdicts(audit.groups()).items() if verdict.right is False}
    names = (item.name for item in split.undescribed if item.name in drafts and item.name not in wrong)
    found = {name: drafts[name].caption for name in names if name in pictures and not pictures.has_changed(name)}
    record = source.open_record() if source else None
    found = {name: text for name, text in found.items() if text and not (record and record.is_rejected(name, text))}
    if not found:
        raise FewcapError(f"{teacher}: --teacher needs a run that has captioned some of these undescribed images")
    return found


def tell(taught: dict[str, object]) -> str:
    """For the user."""
    return (
        f"The model also learned from {taught['drafts']} drafts of {taught['run']}. "
        "The held-out score is without them, since that run had seen those images' captions"
    )
