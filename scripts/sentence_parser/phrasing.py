"""Train the guided captioner's model of phrasing on FACTUAL's phrases, and write it into the package.

python scripts/sentence_parser/phrasing.py ../shared/data/factual
"""

import json
import sys
from collections import Counter
from pathlib import Path

import factual
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.languages.english import tokens
from fewcap.languages.english.parser.parser import shipped_parser
from fewcap.sources.words.phrasing import EMBEDDING, HIDDEN, PHRASING, WINDOW, lifts
from fewcap.sources.words.treebank import TreebankVocabulary
from fewcap.sources.words.vocabulary import END, FIRST_WORD, Vocabulary

LEAST_USES, EPOCHS, BATCH, RATE, DROPOUT = 3, 8, 1024, 6e-3, 0.15


class Learner(nn.Module):
    """A word's rows are its own plus a function of the sentence parser's embedding, which like words share."""

    def __init__(self, words: list[str], log_shares: Tensor) -> None:
        super().__init__()
        parser, width = shipped_parser(), EMBEDDING + HIDDEN + 1
        self.grammar = parser.network.embed(torch.tensor(parser.lexicon.encode(["."] * FIRST_WORD + words))).detach()
        self.log_shares = log_shares
        self.own = nn.Parameter(0.05 * torch.randn(len(self.grammar), width))
        self.shared = nn.Linear(self.grammar.shape[1], width)
        self.mixer = nn.Parameter(0.05 * torch.randn(HIDDEN, WINDOW * EMBEDDING + 1))

    def tables(self) -> dict[str, Tensor]:
        embeddings, outputs = (self.own + self.shared(self.grammar)).split([EMBEDDING, HIDDEN + 1], dim=1)
        return {"embeddings": embeddings, "mixer": self.mixer, "outputs": outputs}

    def loss(self, runs: Tensor, dropout: float = 0.0) -> Tensor:
        found = lifts(**self.tables(), windows=runs[:, :-1], dropout=dropout)
        return F.cross_entropy(found + self.log_shares, runs[:, -1])


def read_phrases(path: Path) -> list[str]:
    return list({tuple(tokens.words(text)): text for text, _ in factual.read(path)}.values())


def runs_of(phrases: list[str], vocabulary: Vocabulary) -> Tensor:
    """[tokens, WINDOW + 1]: each token after its window."""
    padded = (torch.tensor([END] * WINDOW + vocabulary.encode(text)) for text in phrases)
    return torch.cat([ids.unfold(0, WINDOW + 1, 1) for ids in padded])


if __name__ == "__main__":
    torch.manual_seed(0)
    phrases, checks = (read_phrases(Path(sys.argv[1]) / name) for name in ("train.csv", "dev.csv"))
    uses = Counter(word for text in phrases for word in tokens.words(text))
    vocabulary = TreebankVocabulary(sorted(word for word, count in uses.items() if count >= LEAST_USES))
    runs, dev = runs_of(phrases, vocabulary), runs_of(checks, vocabulary)
    learner = Learner(vocabulary.words, (runs[:, -1].bincount() / len(runs)).log())
    optimizer = torch.optim.AdamW(learner.parameters(), weight_decay=0.1)
    for epoch in range(EPOCHS):
        batches = runs[torch.randperm(len(runs))].split(BATCH)
        for step, batch in enumerate(batches):
            optimizer.param_groups[0]["lr"] = RATE * (1 - (epoch + step / len(batches)) / EPOCHS)
            optimizer.zero_grad()
            learner.loss(batch, DROPOUT).backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: dev perplexity {learner.loss(dev).exp():.1f}", flush=True)
    stored = {name: tensor.detach().half().contiguous() for name, tensor in learner.tables().items()}
    save_file(stored, PHRASING, {"words": json.dumps(vocabulary.words)})
