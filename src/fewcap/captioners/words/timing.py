"""A second's trial of a word-level network of about the right size, for a run's forecast."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from statistics import fmean

import torch

from fewcap.captioners.config import CaptionerConfig, Recipe
from fewcap.captioners.protocol import Trial
from fewcap.captioners.words.decoding import beam_search
from fewcap.captioners.words.inputs import Inputs
from fewcap.captioners.words.losses import cross_entropies
from fewcap.captioners.words.network import WordNetwork
from fewcap.captioners.words.vocabulary import Vocabulary
from fewcap.progress import seconds_for

MOST_TEXTS = 100_000  # that the vocabulary is counted from


def time_network(
    architecture: type[WordNetwork],
    make_up: Callable[[int, CaptionerConfig, int, int], Inputs],
    recipe: Recipe,
    trial: Trial,
) -> tuple[float, float]:
    """The seconds for a training step, and for one image's beam search."""
    vocabulary = Vocabulary.build(trial.texts[:MOST_TEXTS], recipe.min_word_count)
    texts = islice(cycle(trial.texts), trial.batch_size)
    captions = [vocabulary.target(text, recipe.search.max_length or None) for text in texts]
    tokens = len(vocabulary) + trial.general_nodes // 2
    search = replace(recipe.search, max_length=round(fmean(map(len, captions))) + 2)
    with torch.random.fork_rng([]):
        inputs = make_up(max(len(captions), trial.images), recipe.model, trial.cache.width, tokens)
        network = architecture(recipe.model, inputs.features.shape[-1], tokens).to(trial.cache.backbone.device)

        def step() -> None:
            loss = cross_entropies(network, inputs[: len(captions)], captions)[0].mean()
            loss.backward()
            loss.item()  # waits for a GPU

        searching = seconds_for(lambda: beam_search(network, inputs[: trial.images], search, trial.candidates))
        return seconds_for(step), searching / trial.images
