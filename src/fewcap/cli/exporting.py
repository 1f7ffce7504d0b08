"""What `fewcap export` gathers."""

from pathlib import Path

import fewcap
from fewcap.auditing.audit import Audit
from fewcap.data.drafts import Draft
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.data.problems import warn_of
from fewcap.data.source import Source
from fewcap.data.survey import look_at
from fewcap.errors import FewcapError
from fewcap.progress import log


def whole_collection(
    run: Path, source: Source, drafts: dict[str, Draft], backbone: str | None, base: str | None
) -> Catalogue:
    """The run's model is loaded only if some image has neither a person's caption nor a draft."""
    catalogue = Catalogue(source)
    wrong = [name for name, right in Audit(run).marks().items() if not right and name not in catalogue.captions]
    if wrong:
        log.info("%d drafts that the audit marks wrong are left blank", len(wrong))
    catalogue.add({name: draft for name, draft in drafts.items() if name not in wrong})
    new = {
        name: path for name, path in catalogue.images.items() if name not in catalogue.captions and name not in drafts
    }
    sound, problems = look_at(new, source.columns.bands)
    warn_of([*catalogue.listed.problems, *problems])
    if sound:
        log.info("Captioning %d images that the run has no draft for", len(sound))
        context = [item.context for item in catalogue.listed.items if item.name in sound]
        model = fewcap.load(run, backbone=backbone, base=base)
        catalogue.add(dict(zip(sound, model.draft([new[name] for name in sound], context), strict=True)))
    return catalogue


def audited_collection(run: Path, source: Source, max_error: float) -> Catalogue:
    """With only the drafts that the audit allows, or marks right. It says nothing of an image that came later."""
    catalogue, audit = Catalogue(source), Audit(run)
    settled = [name for name in audit.drafts if name in catalogue.captions or name not in catalogue.images]
    if not (finding := audit.finding(max_error, settled)).marked:
        raise FewcapError(f"{run}: --max-error needs a marked sample; `fewcap audit` draws one. {finding}")
    allowed = {*finding.unchecked, *(name for name, right in audit.marks().items() if right)}
    catalogue.add({name: draft for name, draft in audit.drafts.items() if name in allowed})
    warn_of(catalogue.listed.problems)
    log.info("%s %d drafts are left blank", finding, len(audit.drafts.keys() - allowed - set(settled)))
    return catalogue
