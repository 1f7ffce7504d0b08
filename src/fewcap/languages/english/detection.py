"""Whether captions are in English."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files

import regex

LEXICON = "languages/english/weights/lexicon.json"
ONLY_ENGLISH = frozenset("the and with are from this that there its their some many".split())
SAMPLE, MIN_WORDS = 2000, 5  # captions to read; distinct words under which only the script can tell
KNOWN_SHARE, ONLY_ENGLISH_SHARE = 0.35, 0.06


def looks_english(captions: Sequence[str]) -> bool:
    """True if the sentence parser knows many of the words, or if they are joined in English, as a specialist's are."""
    text = " ".join(captions[:: len(captions) // SAMPLE + 1]).lower()
    words = re.findall(r"[\u2e80-\ud7af]|[^\W\d_]{3,}|[\u0900-\u0eff]+", text)  # shorter ones are in many languages
    if len(set(words)) < MIN_WORDS:
        return 2 * len(regex.findall(r"\p{Latin}", text)) >= len(regex.findall(r"\p{L}", text))
    known = set(json.loads(files("fewcap").joinpath(LEXICON).read_bytes())["words"])
    shares = [sum(word in group for word in words) / len(words) for group in (known, ONLY_ENGLISH)]
    return shares[0] >= KNOWN_SHARE or shares[1] >= ONLY_ENGLISH_SHARE
