"""An .xmp file for each image, as photo catalogues read them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fewcap.data.authorship.authors import AttributedCaption, Author, Replaces
from fewcap.data.formats.photos.embedded import open_metadata
from fewcap.data.formats.photos.fields import ANY_DESCRIPTION, PhotoField
from fewcap.data.formats.photos.xmp import Description, read_xmp, without_description
from fewcap.data.formats.text import read_bytes
from fewcap.data.outputs.description_plans import Outcome, Plan, plan_for
from fewcap.data.outputs.places import sidecar_places
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import progress
from fewcap.runtime.storage import rewrite


def write_xmp_sidecars(
    folder: Path,
    images: Mapping[str, Path],
    captions: Mapping[str, AttributedCaption],
    replaces: Replaces,
    field: PhotoField = ANY_DESCRIPTION,
) -> Outcome:
    """Write each caption to the field, and remove fewcap's own where an image has none.

    Everything else in a sidecar is kept.
    """
    places, outcome = sidecar_places(folder, images, ".xmp", lambda name: name.lower().endswith(".xmp")), Outcome()
    described = defaultdict(list)
    for name, place in places.items():
        for path in place.present:
            described[path].append(name)

    def all_replace(names: Sequence[str], text: str, author: Author) -> bool:
        return all(replaces(name, text, author) for name in names)

    with progress("Writing sidecars", len(places)) as advance:
        for name, (target, present) in places.items():
            caption = captions.get(name)
            overall = Plan(new=caption)
            try:
                packets = {path: read_bytes(path) if path.exists() else b"" for path in (target, *present)}
                found = {path: read_xmp(data, field) for path, data in packets.items()}
                plans = {
                    path: plan_for(description, caption, partial(all_replace, described[path]))
                    for path, description in found.items()
                }
                own = _plan_for_image(images[name], found[target], caption, partial(replaces, name))
                outcome.drafts_left += [name] * own.drops_draft
                overall = _combined(list(plans.values()), own, caption)
                for path, plan in plans.items():
                    if overall.new and path == target:
                        _write(path, overall.applied_to(packets[path], field))
                    elif plan.drops_draft or (plan.removes and (overall.new or not caption)):
                        _write(path, without_description(packets[path], field))
            except (FewcapError, OSError) as error:
                outcome.failed(name, replace(overall, drops_draft=False), error)
                outcome.drafts_left += [f"the sidecar of {name}"] * overall.drops_draft
            else:
                outcome.done(name, overall, caption)
            advance(1)
    outcome.log("sidecar", field)
    return outcome


def _plan_for_image(
    image: Path, sidecar: Description, caption: AttributedCaption | None, replaces: Callable[[str, Author], bool]
) -> Plan:
    """What writing into the image would do. A catalogue may have copied the sidecar's text there without its mark."""
    with suppress(FewcapError):
        return plan_for(open_metadata(image, "latin-1").read(sidecar.field, sidecar.mark), caption, replaces)
    return Plan()


def _combined(sidecars: Sequence[Plan], own: Plan, caption: AttributedCaption | None) -> Plan:
    """Merge the plans. A sidecar hides the image's own description, so only a person's caption may cover that."""
    kept = [plan.kept for plan in sidecars]
    if not (caption and caption.author == Author.WRITTEN):
        kept.append(own.kept)
    best = next((author for author in Author if author in kept), None)
    return Plan(
        before=next((author for author in Author if author in (best, *(plan.before for plan in sidecars))), None),
        kept=best,
        new=None if best else caption,
        removes=any(plan.removes for plan in sidecars),
        drops_draft=any(plan.drops_draft for plan in sidecars),
    )


def _write(path: Path, packet: bytes | None) -> None:
    if packet is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        rewrite(path, packet)
