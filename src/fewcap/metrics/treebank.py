"""The tokens of CoreNLP 3.4.1's Penn Treebank tokeniser, oddities included, since published scores rest on them.

At each place the rule with the longest match wins, and the earlier of two that tie. A rule's group 1, if it has one, is
the token, and the rest of its match is context that counts towards its length.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import regex

from fewcap.languages.english.tokens import SPLIT_WORDS


def _any(words: str) -> str:
    return "(?:" + "|".join(sorted(words.split(), key=len, reverse=True)) + ")"


_ABBREVIATIONS = _any(
    """adj adm adv al ala apr ariz assn asst attys aug ave bancorp bhd bldg blvd brig bros calif capt cf cie cmdr co col
    colo comdr conn corp cos cpl ct dak dec dept det dr drs elec ens esq est etc ext feb fla fri ft ga gen gov govs hon
    inc ind insp intl invt jan jos jr jul jun kan kans ky lieut lt ltd maj mar md messrs mfg mich minn mlle mme mo mon
    mont mr mrs ms msgr mt mtg natl neb nev nov oct okla penn pfc ph plc pres prof pte pty pvt rd rep reps rev rt sen
    sens sep sept seq sfc sgt spc sq sr st ste supt sys tel tenn thu thurs treas tue tues univ va vs vt wed wis wisc wm
    wyo"""
)
_IF_CAPITAL = _any("ark az del ill la mass miss ore pa tex wash")
_BEFORE_NUMBERS = _any("art ca fig figs no nos op pp prop")
_OPENERS = _any(  # after one of these, a letter's full stop ends a sentence
    """a about according additionally after an as at but earlier he her here however if in it last many more now once
    one other our she since so some such that the their then there these they this we what when while yet you"""
)
_FRACTIONS = {"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
_MARKS = (  # that Java counts as letters: accents, and the vowel signs of Hebrew, Arabic and most Indic scripts
    r"\u02c2-\u02c5\u02d2-\u02df\u02e5-\u036f\u0375\u0384\u0385\u03f6\u0483-\u0487\u055a-\u055f\u0591-\u05bd\u05bf"
    r"\u05c1\u05c2\u05c4\u05c5\u05c7\u0615-\u061a\u064b-\u065e\u0670\u06d6-\u06ed\u06fd\u06fe\u070f\u0711"
    r"\u0730-\u074a\u07a6-\u07b0\u07eb-\u07f3\u0900-\u0903\u093c\u093e-\u094e\u0951-\u0955\u0962\u0963\u0981-\u0983"
    r"\u09bc-\u09cd\u09d7\u09e2\u09e3\u0a01-\u0a03\u0a3c-\u0a4d\u0a81-\u0a83\u0abc-\u0acd\u0b82\u0bbe-\u0bcd"
    r"\u0c01-\u0c03\u0c3e-\u0c56\u0d3e-\u0d48"
)
_LETTER = rf"(?:[^\W\d_¼-¾²³¹\u2150-\u215f]|[{_MARKS}])"
_ALNUM = rf"(?:{_LETTER}|\d)"
_APOSTROPHE, _OR_QUOTE = "['\u2019]", "['\u2019\u2018`]"
_CLITIC = rf"{_APOSTROPHE}(?:[msd]|re|ve|ll)"
# Atomic groups, since a possessive repeat of a group matches wrongly before Python 3.11.5.
_WORD = rf"{_LETTER}(?>{_ALNUM}*)(?>(?:[.!?]{_LETTER}(?>{_ALNUM}*))*)"
_PIECE = rf"(?:[dol]{_OR_QUOTE}{_ALNUM})?(?>{_ALNUM}+)"
_COMPOUND = rf"{_PIECE}(?>(?:[-_\u2010\u2011]{_PIECE})*)"
_ACRONYM = r"[a-z](?>(?:\.[a-z])+)"
_HYPHENATED = rf"[a-z\d][a-z\d.,]{{0,80}}+(?>(?:-(?:{_ACRONYM}\.|[a-z\d]+))+)"
_SLASHED = r"[a-z\d]++(?:-[a-z]+){0,2}"
_CAPITALS = r"(?-i:[A-Z]++(?:[+&][A-Z]+)+)"
_QUOTES = re.compile("[`\u2018\u2019“”«»\u2039\u203a]{1,2}")
_PLAIN_QUOTES = str.maketrans(dict(zip("\u2018\u2039\u2019\u203a“«”»", "` ` ' ' `` `` '' ''".split(), strict=True)))

_RULES = [
    re.compile(rule, re.IGNORECASE)
    for rule in (
        r"(can)not|(gon|wan)na|(got)ta|(lem|gim)me",
        r"('t)(?:is|was)",
        r"</?[a-z][a-z\d:.-]*/?>",
        rf"({_WORD}){_CLITIC}",
        rf"([a-z]*[a-mo-z])n{_OR_QUOTE}t",
        _WORD,
        rf"{_APOSTROPHE}(?:n{_APOSTROPHE}|n\b|em|till?|cause|[2-9]0s)|(?:dunkin|somethin|ol|[ldj]){_APOSTROPHE}",
        rf"(?-i:[A-HJ-XZn]){_OR_QUOTE}{_LETTER}{{2,}}",
        rf"(?>{_LETTER}{{2,}})(?<=[aeiouy]){_OR_QUOTE}(?-i:[aeiouA-Z]){_LETTER}*",
        r"c'mon|e'er|s'mores|ev'ry|li'l|nat'l|nor'easter",
        rf"(y{_APOSTROPHE}){_LETTER}",
        r"""https?://[^\s"<>|()]*[^\s"<>|.!?(){},-]""",
        r"""[a-z\d][^\s"<>|()@]{0,64}@(?:[^\s"<>|().]+\.)*[^\s"<>|().]+""",
        rf"@[a-z_]\w*|#{_WORD}",
        rf"({_CLITIC}|n{_OR_QUOTE}t)(?:[^a-z]|$)",
        r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}",
        r"[-+]?(?:\d*+(?:[.:,]\d+)+|\d+)",
        r"(?-i:[A-Z]*\$)",
        rf"(?:{_ABBREVIATIONS}|(?=(?-i:[A-Z])){_IF_CAPITAL}|{_ACRONYM})\.",
        rf"({_BEFORE_NUMBERS}\.)\s?\d",
        rf"([a-z])\.\s+(?:(?=(?-i:[A-Z])){_OPENERS}\s|$)",
        r"[a-z]\.",
        *(rf"({word}\.)[,;:]" for word in (_WORD, _COMPOUND, _HYPHENATED)),
        _COMPOUND,
        _HYPHENATED,
        rf"{_SLASHED}(?:/{_SLASHED}){{1,2}}",
        _CAPITALS,
        r"((?-i:[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]))(?:[^a-z]|$)",
        r"\.{3,}|-+|[?!]+|\*+|_+|#+|@+|<<|>>|''",
        "\u2019(?:[msdn]|re|ve|ll)",
        _QUOTES.pattern,
        r"\S",
    )
]
_SPELLINGS = {
    **_FRACTIONS,
    '"': "''",
    **dict.fromkeys("\u2013\u2014\u2015", "--"),
    **{"…": "...", "£": "#", "€": "$", "¢": "cents", "{": "-lcb-", "}": "-rcb-", "[": "-lsb-", "]": "-rsb-"},
}
_ENTITIES = {"&amp;": "&", "&quot;": '"', "&nbsp;": " "}
_UNSEEN = regex.compile(  # Java drops these, and any other mark, and ends the token there
    rf"[\x00-\x08\x0e-\x1f\x7f\ufffd\ud800-\udfff\U00010000-\U0010ffff[[\p{{M}}\p{{Cf}}]--[{_MARKS}]]]", regex.V1
)
_CONTRACTION = re.compile(rf"{_CLITIC}|n{_OR_QUOTE}t")


def lex(text: str) -> Iterator[str]:
    """Lower-case tokens, punctuation included."""
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    chunks = _UNSEEN.sub(" ", text.replace("\xad", "")).split()
    for chunk, following in zip(chunks, [*chunks[1:], ""], strict=False):
        if chunk.isalpha() and chunk.lower() not in SPLIT_WORDS:
            yield chunk.lower()
        else:
            yield from _lex_chunk(chunk, following if chunk.endswith(".") else "x")


@lru_cache(maxsize=1 << 14)
def _lex_chunk(chunk: str, following: str) -> tuple[str, ...]:
    """Tokenise text that has no space in it. The next word decides whether a full stop ends the sentence."""
    text, position, tokens = f"{chunk} {following} ", 0, []
    while position < len(chunk):
        best = max(filter(None, (rule.match(text, position) for rule in _RULES)), key=re.Match.end)
        token = best[best.lastindex or 0]
        position += len(token)
        token = token.lower()
        if _CONTRACTION.fullmatch(token):
            token = re.sub(_OR_QUOTE, "'", token)
        elif _QUOTES.fullmatch(token):
            token = token.translate(_PLAIN_QUOTES)
        tokens.append(_SPELLINGS.get(token, token).replace("(", "-lrb-").replace(")", "-rrb-"))
    return tuple(tokens)
