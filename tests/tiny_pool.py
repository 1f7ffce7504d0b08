"""Settings that put a tiny pretrained captioner in the pool, which the debug preset would leave empty.

The base is `tiny_pretrained`'s Idefics3 after a short training on captions of drawn scenes. Unlike a random one, it
writes whole sentences, so its candidates are sometimes chosen.
"""

from pathlib import Path

BASE = Path(__file__).parent / "fixtures" / "released-b3a93a7" / "base"
POOL = {"pool": {"captioner": str(BASE), "judged": 6, "candidates": 2, "passes": 1}}
# For tests in which the model's quality does not matter.
SHORT_POOL = POOL | {"graphs": {"fit_steps": 5}, "decoding": {"max_length": 12}, "schedule": {"max_steps": 2}}
ONE_FOLD = SHORT_POOL | {"pool": POOL["pool"] | {"judged": 2}}
