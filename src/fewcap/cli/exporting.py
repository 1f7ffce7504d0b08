"""What `fewcap export` gathers."""

from pathlib import Path

import fewcap
from fewcap.data.drafts import Draft
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.data.problems import warn_of
from fewcap.data.source import Source
from fewcap.data.survey import look_at
from fewcap.progress import log


def whole_collection(
    run: Path, source: Source, drafts: dict[str, Draft], backbone: str | None, base: str | None
) -> Catalogue:
    """The run's model is loaded only if some image has neither a person's caption nor a draft."""
    catalogue = Catalogue(source)
    catalogue.add(drafts)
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
