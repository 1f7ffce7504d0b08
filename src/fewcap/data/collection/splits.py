"""Splitting a collection into described, undescribed, held-out and test images."""

import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.reading import Item
from fewcap.runtime.errors import FewcapError

HELD_OUT_SHARE = 0.2
COPY_CONFIDENCE = 0.99  # 1 would mark a person's caption of that very image
MIN_HELD_OUT, MAX_HELD_OUT = 2, 500  # CIDEr-D needs two images


class TooFewDescribed(FewcapError):
    """There are too few captions to hold any out."""


@dataclass(frozen=True)
class Split:
    """A caption that `--described` hides is in none of these lists, so training cannot reach it."""

    described: list[Item]
    undescribed: list[Item]
    held_out: list[Item]  # scored during training, to choose the best model
    test: list[Item]  # scored once, at the end
    unseen: list[Item]  # images with no caption that training leaves alone: they are only captioned
    taught: frozenset[str] = frozenset()  # described images whose caption is a teacher model's draft

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in ("described", "undescribed", "held_out", "test")}

    def with_held_out_described(self) -> "Split":
        """The split of the final fit, which learns from the described images that were held out too."""
        returned = [item for item in self.held_out if item.split == "train"]
        return replace(self, described=sorted(self.described + returned, key=lambda item: item.name), held_out=[])

    def with_drafts(self, drafts: Mapping[str, list[str]]) -> "Split":
        """A split in which these undescribed images are described by another model's drafts."""
        taught = [replace(item, captions=drafts[item.name]) for item in self.undescribed if item.name in drafts]
        rest = [item for item in self.undescribed if item.name not in drafts]
        return replace(
            self,
            described=self.described + taught,
            undescribed=rest,
            taught=self.taught | {item.name for item in taught},
        )

    def copied_drafts(self) -> dict[str, Draft]:
        """For each undescribed copy of a described image, that image's caption.

        A placeholder is also the same picture in many places, so captions or known fields that differ rule it out.
        """
        originals, drafts = defaultdict[str, list[Item]](list), {}
        for item in self.described + self.held_out:
            originals[item.picture] += [item] * (item.name not in self.taught)
        for item in self.undescribed + self.unseen:
            if len({other.captions[0] for other in originals[item.picture]}) == 1:
                first = originals[item.picture][0]
                if item.context.items() <= first.context.items():
                    drafts[item.name] = Draft(first.captions[0], COPY_CONFIDENCE, copied_from=first.name)
        return drafts

    def unpaired(self) -> "Split":
        """A split in which every training image is undescribed."""
        images = sorted((item.undescribed() for item in self.described + self.undescribed), key=lambda item: item.name)
        return replace(self, described=[], undescribed=images)

    def thinned(self, captions: int | None, undescribed: int | float | None, seed: int) -> "Split":
        """For experiments: keep at most `captions` captions of each training image, and `undescribed` such images."""

        def fewer(item: Item) -> Item:
            if captions is None or item.split != "train" or len(item.captions) <= captions:
                return item
            return replace(item, captions=random.Random(f"{seed}:{item.name}").sample(item.captions, captions))

        names = [item.name for item in self.undescribed]
        random.Random(seed).shuffle(names)
        used = set(names[: round(undescribed * len(names)) if isinstance(undescribed, float) else undescribed])
        return Split(
            described=[fewer(item) for item in self.described],
            undescribed=[item for item in self.undescribed if item.name in used],
            held_out=[fewer(item) for item in self.held_out],
            test=self.test,
            unseen=[item for item in self.undescribed if item.name not in used] + self.unseen,
        )


def make_split(items: list[Item], described: int | float | None, use_validation: bool, seed: int) -> Split:
    """`described` keeps the captions of that many training images, or of that share, drawn by `seed`."""
    training = [item for item in items if item.split == "train"]
    captioned = [item for item in training if item.captions]
    random.Random(seed).shuffle(captioned)
    if described is not None:
        count = described if isinstance(described, int) else round(described * len(captioned))
        if count > len(captioned):
            raise FewcapError(
                f"{count} described images were asked for, but only {len(captioned)} training images have captions"
            )
        captioned = captioned[:count]
    shown = {item.name for item in captioned}

    held_out = [item for item in items if item.split == "validation" and item.captions and use_validation]
    if len(held_out) == 1:
        raise FewcapError("the validation split has one image, and CIDEr-D needs two; try --validation described")
    test = [item for item in items if item.split == "test" and item.captions]
    judged = {item.picture for item in held_out + test}  # copies of these are kept out of training
    captioned = [item for item in captioned if item.picture not in judged]
    written = [item for item in captioned if not item.accepted]
    count = 0 if held_out else min(max(round(HELD_OUT_SHARE * len(written)), MIN_HELD_OUT), MAX_HELD_OUT)
    if len(written) < count <= len(captioned):
        raise TooFewDescribed(
            f"the score needs {count} captions that a person wrote; accepted drafts cannot judge a model"
        )
    judged |= {item.picture for item in written[:count]}
    captioned.sort(key=lambda item: item.name)
    if not (learned := [item for item in captioned if item.picture not in judged]):
        distinct = len({item.picture for item in captioned})
        advice = "`fewcap review` on the image folder gives a page to describe some"
        raise TooFewDescribed(f"training needs at least {count + 1} described images, and has {distinct}; {advice}")
    rest = [item for item in training if item.name not in shown]
    return Split(
        described=learned,
        undescribed=[item.undescribed() for item in rest if item.picture not in judged],
        held_out=held_out or [item for item in captioned if item.picture in judged and not item.accepted],
        test=test,
        unseen=[item.undescribed() for item in rest if item.picture in judged]
        + [item for item in items if item.split != "train" and not item.captions],
    )
