"""Count which nouns each common preposition and verb takes in FACTUAL's training phrases.

python scripts/sentence_parser/usage.py ../shared/data/factual
"""

import json
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import factual

from fewcap.languages.english import tokens
from fewcap.languages.english.function_words import PREPOSITIONS
from fewcap.languages.english.inflection import singular
from fewcap.languages.english.usage import ARTICLES, NEW_CLAUSE, USAGE, governed

GOVERNORS = 48  # the commonest prepositions and verbs

if __name__ == "__main__":
    phrases = [tokens.words(text) for text, _ in factual.read(Path(sys.argv[1]) / "train.csv")]
    before_articles = Counter(
        word
        for words in phrases
        for word, after in pairwise(words)
        if after in ARTICLES and word not in NEW_CLAUSE and (word in PREPOSITIONS or word.endswith("ing"))
    )
    uses = {governor: Counter[str]() for governor, _ in before_articles.most_common(GOVERNORS)}
    for governor, word in (pair for words in phrases for pair in governed(words, uses)):
        uses[governor][singular(word)] += 1
    USAGE.write_text(json.dumps(uses, separators=(",", ":")) + "\n", "utf-8")
    print(", ".join(f"{governor} {nouns.total()}" for governor, nouns in uses.items()))
