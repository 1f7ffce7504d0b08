"""Which words of a caption are names. What a capital means is learned from the described captions.

- In sentences, a capital marks a name, except at the start of one.
- In title case, every word has one. A name is then a word that is neither everyday nor, in a shop's titles, used of
  many makers' goods. Such titles open with their maker, whatever its words.
- In German, every noun has one. A name is then a noun that takes no article, and stands where a place or person would.

Codes and dates are names under any of them, and in scripts with no capitals.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import regex

from fewcap.languages.generic import Language
from fewcap.languages.names.words import Word, words_of

Habit = Literal["sentences", "titles", "makers", "nouns", "none"]

TITLE_CASE = 0.7  # captions are in title case if this share of longer words inside a sentence have a capital
MAKERS = 3  # a word that follows this many different first words is not part of a brand
LONGEST_MAKER = 5  # words
NAMED = 0.25  # below this share of German captions with a name, bare nouns such as "in Jeans" explain them
BRANDS = 8  # different ones, from which such a word is taken for a brand and not a kind
YEARS = range(1600, 2100)
UNITS = frozenset(
    "ml cl l g kg lb lbs oz mm cm m km ft feet inch mile miles w watt v mah gb rpm piece pieces pcs".split()
)
BEFORE_NAMES = frozenset("in at near from by to outside vicinity".split())
JOINERS = frozenset("of and & de la du del von van der y".split())
ORDINALS = frozenset("first second third fourth fifth".split())
ARTICLES = frozenset(
    "der die das den dem des ein eine einen einem einer eines im am zum zur vom ins beim zwei drei".split()
)
BEFORE_PLACES = frozenset("in bei nach aus von nahe".split())
GERMAN = ARTICLES | {"und", "mit", "auf", "bei"}


@dataclass(frozen=True)
class NameFinder:
    language: Language
    habit: Habit
    ordinary: Sequence[str]  # words that the captions show to be no names
    proper: Sequence[str]  # words that they show to be names, even at the start of a sentence
    after_makers: Sequence[str] = ()  # words that follow several makers' names directly, as "Men" does
    has_brands: bool = False  # whether many different capitalised words stand before nouns, as in "a Nike shirt"

    @classmethod
    def fit(cls, language: Language, texts: Sequence[str]) -> "NameFinder":
        captions = [words for text in texts if (words := words_of(text))]
        inner = [word for words in captions for word in words if not word.opens]
        lower = {word.key for word in inner if word.text.islower()}
        if sum(word.key in GERMAN for word in inner) > 0.08 * len(inner):
            nouns = {word.key for words in captions for n, word in enumerate(words) if _has_article(words, n)}
            finder = cls(language, "nouns", sorted(lower | nouns), [])
            named = sum(any(finder._marks(words)) for words in captions) >= NAMED * len(captions)
            return finder if named else replace(finder, habit="none", ordinary=[])
        cased = [word.is_capital for word in inner if len(word.text) > 3 and word.text.lower() != word.text.upper()]
        if sum(cased) > TITLE_CASE * len(cased):
            return cls._for_titles(language, captions)
        finder = cls(language, "sentences", sorted(lower), sorted({w.key for w in inner if w.is_capital} - lower))
        pairs = ((words[span.start], span, words) for words in captions for span in finder.spans(words))
        brands = {
            w.key for w, span, words in pairs if len(span) == 1 and w.text.istitle() and finder.is_unclear(words, span)
        }
        return replace(finder, has_brands=len(brands) >= BRANDS)

    @classmethod
    def _for_titles(cls, language: Language, captions: list[list[Word]]) -> "NameFinder":
        openings, firsts = defaultdict(set), Counter(words[0].key for words in captions)
        seconds = Counter(second for _, second in {(words[0].key, words[1].key) for words in captions if words[1:]})
        for first, *rest in captions:
            for word in rest:
                openings[word.key].add(first.key)
        everyday = sum(count for word, count in firsts.items() if language.is_everyday(word) or word in openings)
        shared = sorted(word for word, makers in openings.items() if len(makers) >= MAKERS and word not in JOINERS)
        if 2 * everyday > len(captions) or not shared:
            return cls(language, "titles" if language.everyday_words else "none", [], [])
        return cls(language, "makers", shared, [], [word for word in shared if seconds[word] >= MAKERS])

    def spans(self, words: Sequence[Word]) -> list[range]:
        """The range of words that each name covers. A comma separates two names, and "of" or "and" does not."""
        marks, spans = self._marks(words), list[range]()
        for number, word in enumerate(words):
            if not (marks[number] or word.is_code):
                continue
            between = words[spans[-1].stop : number] if spans else None
            if between is not None and _joins(between, word):
                spans[-1] = range(spans[-1].start, number + 1)
            else:
                spans.append(range(number, number + 1))
        return [span for span in spans if not (self._is_a_kind(words, span) or self._is_a_measure(words, span))]

    def is_unclear(self, words: Sequence[Word], span: range) -> bool:
        """Whether words may be a name or a kind of thing, as in "a USB cable", "a Dalmatian" or "Brown Dog jumps".

        It is clearly a name where a place, a date or an owner would stand.
        """
        word = words[span.start]
        if self.habit != "sentences" or not self.language.everyday_words:
            return False
        if len(span) > 1 or word.opens:
            is_placed = not word.opens and (word.gap != " " or words[span.start - 1].key in BEFORE_NAMES)
            is_plain = all(words[n].key in self._ordinary and words[n].text.istitle() for n in span)
            return is_plain and not (is_placed or self.has_brands or any(w.gap == ", " for w in words[span.stop :][:1]))
        if word.text.isdecimal() or len(regex.findall(r"\d", word.text)) > 1 or word.key != word.text.casefold():
            return False
        before, after = words[span.start - 1], next((w for w in words[span.stop :][:1] if w.gap == " "), None)
        if word.gap != " " or (self.has_brands and word.text.istitle()):
            return False
        is_placed = before.key in self.language.linking_words - {"a", "an"}
        qualifies = after is not None and after.text.islower() and self.language.may_be_noun(after.key)
        return (
            not is_placed
            or (qualifies and before.key not in BEFORE_NAMES)
            or (word.text.isupper() and before.key not in BEFORE_NAMES)
        )

    def _is_a_measure(self, words: Sequence[Word], span: range) -> bool:
        """Whether a number counts or measures what follows it, as in "1500 ml" or "a 1000 piece puzzle"."""
        word, after = words[span.start], words[span.stop : span.stop + 1]
        if len(span) > 1 or not (number := regex.fullmatch(r"(\d+)(?:-?\p{L}+)?", word.text)) or self.habit == "makers":
            return False
        unit = word.key.removeprefix(number[1]).lstrip("-") or "".join(w.key for w in after if w.gap == " ")
        return unit in UNITS or (
            word.text.isdecimal() and bool(unit) and int(word.text) not in YEARS and after[0].text.islower()
        )

    def _marks(self, words: Sequence[Word]) -> list[bool]:
        rule = {
            "sentences": self._in_sentence,
            "titles": self._in_title,
            "makers": self._in_shop,
            "nouns": self._in_german,
        }
        return [self.habit != "none" and rule[self.habit](words, n) for n in range(len(words))]

    def _in_sentence(self, words: Sequence[Word], n: int) -> bool:
        word = words[n]
        if not word.is_capital:
            return False
        if not (word.opens or word.gap.endswith(("[", "("))):
            return True
        rest = words[n + 1 : n + 3]
        is_date = [w.key for w in rest[:1]] == ["of"] and word.key in ORDINALS  # as in "Fourth of July"
        rest = rest[1:] if is_date or (rest and rest[0].key in JOINERS - {"of", "and"}) else rest[:1]
        gap = next((w.gap for w in rest if w.is_capital and not w.opens), None)  # before another capital
        if (
            word.key in self.language.counting_words
            or not self.language.is_content(word.key)
            or regex.fullmatch(r"\w+ing", word.key)
        ):
            return False
        if word.key in self._ordinary or self.language.is_everyday(word.key):
            return gap in (" ", ". ") and bool(self.language.everyday_words)
        listed = gap == ", " and not word.key.endswith("s")
        is_proper = word.key in self._proper or any(w.text == word.text and not w.opens for w in words)
        return is_proper or gap in (" ", ". ") or listed or (word.text.isupper() and len(word.text) > 1)

    def _in_title(self, words: Sequence[Word], n: int) -> bool:
        if words[n].text.isdecimal():
            return self.habit == "makers"
        return words[n].is_capital and not self.language.is_everyday(words[n].key)

    def _in_shop(self, words: Sequence[Word], n: int) -> bool:
        opening = list(enumerate(words))[1 : LONGEST_MAKER + 1]
        shared = (m for known in (self.after_makers, self._ordinary) for m, word in opening if word.key in known)
        if n < min(next(shared, 1), len(words) - 1):
            announced = any(word.key in self.after_makers for _, word in opening)
            return words[0].key not in self.after_makers and (announced or words[0].key not in self._ordinary)
        is_thing = n == len(words) - 1  # what the title is of
        return (
            bool(self.language.everyday_words)
            and not (is_thing or words[n].key in self._ordinary)
            and self._in_title(words, n)
        )

    def _in_german(self, words: Sequence[Word], n: int) -> bool:
        def bare(m: int) -> bool:
            inside = 0 <= m < len(words) and words[m].is_capital
            return inside and words[m].key not in self._ordinary and words[m].key not in GERMAN | BEFORE_PLACES

        if not bare(n) or _has_article(words, n):
            return False
        paired = (bare(n - 1) and words[n].gap in (" ", ". ")) or (bare(n + 1) and words[n + 1].gap in (" ", ". "))
        apart = words[n].gap == ", " and (n + 1 == len(words) or words[n + 1].gap != " " or words[n + 1].is_code)
        return paired or apart or (n > 0 and words[n - 1].key in BEFORE_PLACES)

    def _is_a_kind(self, words: Sequence[Word], span: range) -> bool:
        """Whether capitalised words name a kind of thing, as "Frisbee" or "a German Shepherd" does."""
        first = words[span.start]
        if self.habit != "sentences" or len(span) > 2 or any(words[n].is_code for n in span):
            return False
        if len(span) == 1 and (len(first.text) == 1 or (first.gap == " " and self.language.is_thing(first.key))):
            return True
        counted = span.start > 0 and first.gap == " " and words[span.start - 1].key in self.language.counting_words
        following = [word.key for word in words[span.stop : span.stop + 1] if word.gap == " "]
        return counted and not any(self.language.may_be_noun(key) and not key.endswith("s") for key in following)

    @cached_property
    def _ordinary(self) -> frozenset[str]:
        return frozenset(self.ordinary)

    @cached_property
    def _proper(self) -> frozenset[str]:
        return frozenset(self.proper)


def _has_article(words: Sequence[Word], n: int) -> bool:
    """Whether a German noun follows one, with only adjectives between."""
    for before in reversed(words[max(n - 3, 0) : n]):
        if before.key in ARTICLES:
            return words[n].is_capital
        if not (before.text.islower() and before.key.endswith(("e", "en", "er", "es", "em"))):
            break
    return False


def _joins(between: Sequence[Word], word: Word) -> bool:
    gaps = [part.gap for part in (*between, word)]
    close = all(gap in (" ", ". ", "") for gap in gaps) and not (word.opens and not between and not word.text.isupper())
    return close and len(between) <= 1 and all(part.key in JOINERS for part in between)
