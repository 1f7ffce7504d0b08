"""Warnings for a collection that has few described images, or no undescribed ones."""

from fewcap.data.collection.splits import Split

FEW_DESCRIBED = 20


def split_warnings(split: Split) -> list[str]:
    notices = []
    if 0 < len(split.described) < FEW_DESCRIBED:
        notices.append(
            f"Only {len(split.described)} described images are left to learn from, with {len(split.held_out)} held "
            "out. Training will run, but it has few sentences to imitate, so expect rough and repeated captions"
        )
    if not split.undescribed and split.unseen:
        notices.append("No undescribed image is to be trained on, so training will be supervised")
    elif not split.undescribed:
        result = "captions.jsonl will be empty; `fewcap caption` captions other images"
        notices.append(f"Every image is described, so training will be supervised, and {result}")
    return notices
