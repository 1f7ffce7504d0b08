"""A small language model of everyday English, which prefers "in the sand" to "in a sand".

A few hundred captions cannot teach that, so the model was trained on FACTUAL's phrases. It gives each word's lift: the
log of how much likelier the word is after the last three words than in general. A lift affects how a thing is phrased,
and leaves the choice of subject to the image.

Axes: V tokens.
"""

import json
from collections.abc import Sequence

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.languages.english.parser.parser import WEIGHTS
from fewcap.sources.words.vocabulary import END, FIRST_WORD, UNKNOWN, lookup_form

PHRASING = WEIGHTS / "phrasing.safetensors"
WINDOW, EMBEDDING, HIDDEN = 3, 48, 96


class Phrasing(nn.Module):
    """Its weights are buffers: no captioner trains them, and a saved model keeps its own copy."""

    embeddings: Tensor  # [V, EMBEDDING]
    outputs: Tensor  # [V, HIDDEN + 1]; the last column is the bias
    mixer: Tensor  # [HIDDEN, WINDOW * EMBEDDING + 1]

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.register_buffer("embeddings", torch.zeros(tokens, EMBEDDING))
        self.register_buffer("outputs", torch.zeros(tokens, HIDDEN + 1))
        self.register_buffer("mixer", torch.zeros(HIDDEN, WINDOW * EMBEDDING + 1))

    def fill(self, words: Sequence[str]) -> None:
        """Load the shipped model. A word that it lacks counts as a rare word, and punctuation as a phrase's end."""
        with safe_open(PHRASING, "pt") as file:
            known = {word: row for row, word in enumerate(json.loads(file.metadata()["words"]), start=FIRST_WORD)}
            found = [known.get(lookup_form(word), UNKNOWN if any(map(str.isalnum, word)) else END) for word in words]
            rows = torch.tensor([END, UNKNOWN, *found])
            for name, buffer in self.named_buffers():
                buffer.copy_(file.get_tensor(name)[slice(None) if name == "mixer" else rows])

    def forward(self, said: Tensor) -> Tensor:
        """Lifts [rows, V] after each row's last tokens, among which END stands before a caption's first word.

        A first word has none, since how captions begin is the user's style.
        """
        windows = F.pad(said, (WINDOW, 0), value=END)[:, -WINDOW:]
        return lifts(self.embeddings, self.mixer, self.outputs, windows).mul_(windows[:, -1:] != END)


def lifts(embeddings: Tensor, mixer: Tensor, outputs: Tensor, windows: Tensor, dropout: float = 0.0) -> Tensor:
    """[rows, V] for tokens [rows, WINDOW], up to a constant for each row."""
    read = F.dropout(F.embedding(windows, embeddings).flatten(1), dropout)
    hidden = F.dropout(F.gelu(F.linear(read, mixer[:, :-1], mixer[:, -1])), dropout)
    return F.linear(hidden, outputs[:, :-1], outputs[:, -1])
