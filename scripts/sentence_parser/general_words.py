"""Count the nodes of FACTUAL's training graphs, and the words that name them, into the general vocabulary.

python scripts/sentence_parser/general_words.py ../shared/data/factual
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import factual

from fewcap.languages.english import tokens
from fewcap.languages.english.concepts import node_names, to_concepts
from fewcap.languages.english.general import GENERAL_NODES
from fewcap.languages.graph import Kind

MIN_COUNT = 4  # rarer nodes are often misspelt, and each node costs the user a pass of the text tower

if __name__ == "__main__":
    words: dict[str, Counter[str]] = defaultdict(Counter)
    kinds: dict[str, Counter[Kind]] = defaultdict(Counter)
    for text, scene in factual.read(Path(sys.argv[1]) / "train.csv"):
        nodes = to_concepts(scene).nodes
        for word in sorted(set(tokens.words(text))):
            node = next((name for name in node_names(word) if name in nodes), "")
            if node.isalpha() and word.isalpha() and len(word) > 2:
                words[node][word] += 1
                kinds[node][nodes[node]] += 1
    kept = {
        node: {"kind": kinds[node].most_common(1)[0][0], "words": counts}
        for node, counts in sorted(words.items())
        if counts.total() >= MIN_COUNT
    }
    GENERAL_NODES.write_text(json.dumps(kept, separators=(",", ":")) + "\n", "utf-8")
    print(f"{len(kept)} nodes")
