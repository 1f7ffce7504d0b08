"""Train the sentence parser on FACTUAL, and write its weights into the package.

python scripts/sentence_parser/train.py FOLDER           # holds train.csv, dev.csv and test.csv
python scripts/sentence_parser/train.py FOLDER --score test
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path

import factual
import torch
from alignment import Example, align, learn_aliases, split_relation
from augmentation import Augmenter
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from fewcap.languages.english.parser.lexicon import UNKNOWN, Lexicon
from fewcap.languages.english.parser.network import ParserNetwork, Tag, candidate_pairs
from fewcap.languages.english.parser.parser import WEIGHTS, SentenceParser, shipped_parser

IGNORE = -100
TOKENS_PER_BATCH = 600
MADE_UP_SENTENCES = 14_000  # fresh ones each epoch


def build_lexicon(examples: list[Example], verbs: Counter[str]) -> Lexicon:
    words = Counter(token for example in examples for token in example.tokens)
    edges = [edge for example in examples for edge in example.edges]
    implied = Counter(edge.verb for edge in edges if isinstance(edge.verb, str) and edge.verb)
    prepositions = Counter(edge.preposition for edge in edges)
    names: dict[Tag, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for example in examples:
        for (start, head), name in example.names.items():
            names[example.tags[head]][" ".join(example.tokens[start : head + 1])][name] += 1

    def renamed(tag: Tag) -> dict[str, str]:
        usual = {phrase: counts.most_common(1)[0] for phrase, counts in sorted(names[tag].items())}
        return {phrase: name for phrase, (name, count) in usual.items() if name != phrase and count > 1}

    def common(counts: Counter[str], least: int) -> list[str]:
        return sorted(word for word, count in counts.items() if count >= least)

    return Lexicon(
        words=common(words, 2),
        verbs=[verb for verb in common(verbs, 1) if verb and (len(verb) < 6 or not verb.endswith(("ing", "ed")))],
        implied_verbs=common(implied, 25),
        prepositions=common(prepositions, 5),
        object_names=renamed(Tag.OBJECT),
        attribute_names=renamed(Tag.ATTRIBUTE),
    )


def batches(examples: list[Example]) -> list[list[Example]]:
    """Shuffled batches, each of sentences of one length."""
    by_length = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        by_length[len(example.tokens)].append(example)
    found = []
    for length, group in by_length.items():
        size = max(1, TOKENS_PER_BATCH // length)
        found += [group[start : start + size] for start in range(0, len(group), size)]
    return random.sample(found, len(found))


def loss(network: ParserNetwork, lexicon: Lexicon, batch: list[Example], forget: Tensor) -> Tensor:
    ids = torch.tensor([lexicon.encode(example.tokens) for example in batch])
    ids[..., 0].masked_fill_(torch.rand(ids.shape[:2]) < forget[ids[..., 0]], UNKNOWN)
    tags = torch.tensor([example.tags for example in batch])
    states, logits = network(ids)

    implied = {verb: number for number, verb in enumerate(["", *lexicon.implied_verbs])}
    prepositions = {name: number for number, name in enumerate(lexicon.prepositions)}
    labels = {}
    for row, example in enumerate(batch):
        for edge in example.edges:
            verb = implied.get(edge.verb, IGNORE) if isinstance(edge.verb, str) else len(implied) + edge.verb
            label = (1, verb, prepositions.get(edge.preposition, IGNORE))
            is_relation = example.tags[edge.source] == Tag.OBJECT
            labels[row, edge.source, edge.target] = label if is_relation else (1, IGNORE, IGNORE)
    pairs = candidate_pairs(tags)
    wanted = [labels.get(pair, (0, IGNORE, IGNORE)) for pair in zip(*(p.tolist() for p in pairs), strict=True)]
    edges, verbs, wanted_prepositions = torch.tensor(wanted, dtype=torch.long).reshape(-1, 3).T
    links = network.link(states, *pairs)
    return (
        F.cross_entropy(logits.flatten(0, 1), tags.flatten(), reduction="sum")
        + F.binary_cross_entropy_with_logits(links.edge, edges.float(), reduction="sum")
        + F.cross_entropy(links.verb, verbs, reduction="sum")
        + F.cross_entropy(links.preposition, wanted_prepositions, reduction="sum")
    ) / TOKENS_PER_BATCH


def score(parser: SentenceParser, path: Path) -> float:
    texts, graphs = zip(*factual.read(path), strict=True)
    return factual.tuple_f1(parser.parse(texts), list(graphs))


def train(folder: Path, epochs: int, seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    rows = factual.read(folder / "train.csv")
    verbs = Counter(split_relation(name)[0] for _, graph in rows for _, name, _ in graph.relations)
    aliases = learn_aliases(rows)
    examples = [found for text, graph in rows if (found := align(text, graph, aliases, verbs))]
    lexicon = build_lexicon(examples, verbs)
    print(f"{len(examples)} of {len(rows)} phrases align with their graphs", flush=True)

    # Rare words are often hidden, so that the network learns to read a word from its affixes and context.
    counts = Counter(token for example in examples for token in example.tokens)
    forget = torch.tensor([0, 0] + [0.02 + 1.5 / (1.5 + counts[word] ** 0.75) for word in lexicon.words])
    augmenter = Augmenter(examples, lexicon, seed)
    network = ParserNetwork(lexicon, dropout=0.15)
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    for epoch in range(epochs):
        todo = batches(examples + [augmenter.sentence() for _ in range(MADE_UP_SENTENCES)])
        network.train()
        for step, batch in enumerate(todo):
            done = (epoch + step / len(todo)) / epochs
            optimizer.param_groups[0]["lr"] = 5e-3 * min(done / 0.02 + 0.01, 1 - done)
            optimizer.zero_grad()
            loss(network, lexicon, batch, forget).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
        f1 = score(SentenceParser(lexicon, network.eval()), folder / "dev.csv")
        print(f"epoch {epoch + 1}: dev F1 {f1:.2f}", flush=True)
    save_file({name: value.half() for name, value in network.state_dict().items()}, WEIGHTS / "parser.safetensors")
    (WEIGHTS / "lexicon.json").write_text(json.dumps(asdict(lexicon)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("folder", type=Path)
    options.add_argument("--epochs", type=int, default=8)
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--score", choices=["dev", "test"], help="score the shipped weights; train nothing")
    given = options.parse_args()
    if given.score:
        print(f"{given.score} F1 {score(shipped_parser(), given.folder / f'{given.score}.csv'):.2f}")
    else:
        train(given.folder, given.epochs, given.seed)
