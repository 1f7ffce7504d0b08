"""English inflection by rule. A set of known words settles what the rules leave open."""

import re
from collections.abc import Container


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split(">") for pair in text.split())


_PLURALS = _pairs(
    "children>child people>person feet>foot teeth>tooth geese>goose mice>mouse oxen>ox leaves>leaf "
    "knives>knife shelves>shelf wolves>wolf calves>calf loaves>loaf scarves>scarf halves>half "
    "hooves>hoof wives>wife buses>bus skis>ski taxis>taxi"
)
_VERBS = _pairs(
    "has>have had>have lying>lay lies>lay lie>lay laid>lay sat>sit stood>stand held>hold worn>wear "
    "wore>wear made>make hung>hang built>build ran>run rode>ride ridden>ride threw>throw thrown>throw "
    "caught>catch flew>fly flown>fly ate>eat eaten>eat took>take taken>take drove>drive driven>drive "
    "drawn>draw written>write grown>grow seen>see shown>show stuck>stick swam>swim fell>fall led>lead "
    "fed>feed dug>dig bent>bend kept>keep hidden>hide lit>light goes>go going>go does>do doing>do "
    "tying>tie tied>tie using>use used>use skiing>ski skis>ski being>be seated>seat seeing>see"
)
_DOUBLED = re.compile(r"([bdgmnpt])\1$")
_SHORT = re.compile(r"^[^aeiou]*[aeiou][^aeiouwxy]$")  # one closed syllable: sit, run
_SILENT_E = re.compile(r"([cuvz]|[^aeiourlw]l|[^s]s|[dr]g|[^aeiou](at|id|ur|ar|in|ap|ut|ak))$")


def singular(word: str, known: Container[str] = ()) -> str:
    """A noun's singular; also the base of a verb that ends in -s."""
    if word in _PLURALS:
        return _PLURALS[word]
    if word.endswith("men") and word not in ("specimen", "abdomen", "ramen", "omen"):
        return word[:-3] + "man"
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith(("sses", "shes", "ches", "xes")):
        return word[:-2]
    if word.endswith("ies") and word[:-1] not in known and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith("oes") and word[:-2] in known else word[:-1]


def verb_base(word: str, known: Container[str] = ()) -> str:
    """A verb's base form: "sitting" gives "sit", and "rides" gives "ride"."""
    if word in _VERBS:
        return _VERBS[word]
    if word.endswith("ied"):
        return word[:-3] + "y"
    stem = re.sub(r"(ing|(?<!e)ed)$", "", word)
    if stem == word or not re.search("[aeiouy]", stem):
        return singular(word, known)
    if _DOUBLED.search(stem) and len(stem) > 3:
        return stem[:-1]
    if _SHORT.match(stem):
        return stem + "e"
    if stem in known:
        return stem
    return stem + "e" if stem + "e" in known or _SILENT_E.search(stem) else stem


def third_person(base: str) -> str:
    if base == "have":
        return "has"
    if re.search(r"[^aeiou]y$", base):
        return base[:-1] + "ies"
    return base + ("es" if base.endswith(("s", "sh", "ch", "x", "o")) else "s")
