"""An .xmp file for each image, as photo catalogues read them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fewcap.data.authors import Author, Credited, may_replace
from fewcap.data.formats.embedded import best_of, read_embedded
from fewcap.data.formats.xmp import Description, read_xmp, with_description
from fewcap.data.outputs.places import sidecar_places
from fewcap.data.text import read_bytes
from fewcap.errors import FewcapError
from fewcap.progress import log, progress
from fewcap.storage import rewrite


def write_xmp_sidecars(folder: Path, images: Mapping[str, Path], captions: Mapping[str, Credited]) -> list[str]:
    """What else a sidecar holds is kept. Give the names of the images that were left as they are."""
    places, kept = sidecar_places(folder, images, ".xmp", lambda name: name.lower().endswith(".xmp")), []
    with progress("Writing sidecars", len(places)) as advance:
        for name, (target, present) in places.items():
            caption = captions[name]
            try:
                packets = {path: packet for path in present if (packet := read_bytes(path)).strip()}
                found = list(map(read_xmp, packets.values()))
                if caption.author != Author.WRITTEN:  # a sidecar hides the image's own description
                    with suppress(FewcapError):
                        found.append(read_embedded(images[name], "latin-1"))
                if all(gives_way(description, caption) for description in found):
                    merged = with_description(packets.get(target), caption.texts[0], caption.author, caption.confidence)
                else:
                    merged = None
            except FewcapError as error:
                log.warning("The sidecar of %s is left as it is: %s", name, error)
                merged = None
            if merged:
                target.parent.mkdir(parents=True, exist_ok=True)
                rewrite(target, merged)
            else:
                kept.append(name)
            advance(1)
    return kept


def gives_way(present: Description, new: Credited) -> bool:
    """Whether it has no description, or one that fewcap wrote and the new one may replace."""
    best = best_of(present)
    return not best or (present.is_ours(best[0]) and may_replace(new.author, best[1]))
