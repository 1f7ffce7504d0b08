import random
import zlib
from dataclasses import replace

import numpy as np
import ot
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from fewcap.graphs.distance import FARTHEST, GraphConfig, add_neighbours, wasserstein
from fewcap.graphs.matcher import GraphMatcher

ANIMALS, COLOURS, PLACES = (
    ["dog", "cat", "horse", "bird"],
    ["red", "black", "white"],
    ["beach", "table", "road"],
)


def word_vector(word):
    return torch.randn(48, generator=torch.Generator().manual_seed(zlib.crc32(word.encode())))


def embed(prompts):
    return torch.stack([word_vector(prompt.split()[-1]) for prompt in prompts])


def world(count, seed):
    """Images are noisy sums of their words' vectors. "dog" has a large bias, which misleads raw scores."""
    draw = random.Random(seed)
    contents = [[draw.choice(words) for words in (COLOURS, ANIMALS, PLACES)] for _ in range(count)]
    images = torch.stack([embed(words).sum(0) + 3 * word_vector("dog") + 0.5 * torch.randn(48) for words in contents])
    return contents, images, ["a {} {} on a {}".format(*words) for words in contents]


@pytest.fixture(scope="module")
def matcher():
    torch.manual_seed(0)
    _, images, captions = world(60, seed=0)
    return GraphMatcher.fit(images, [[c] for c in captions], images, embed, GraphConfig(image_nodes=4))


def test_the_image_parser_names_what_new_images_hold(matcher):
    contents, images, _ = world(50, seed=1)
    names = matcher.space.names
    graphs = matcher.image_parser.parse(images, 4)
    right = [{names[n] for n in graph.nodes} == {*words, "on"} for graph, words in zip(graphs, contents, strict=True)]
    assert sum(right) >= 47
    colour, animal, place = contents[0]
    edges = {(names[graphs[0].nodes[a]], names[graphs[0].nodes[b]]) for a, b in graphs[0].edges}
    assert edges == {(colour, animal), (animal, "on"), ("on", place)}


def test_an_examples_own_captions_are_no_evidence_about_it(matcher):
    parser, own = matcher.image_parser, torch.tensor([7])
    mentions = parser.mentions.clone()
    mentions[7] = mentions[7].roll(1)
    changed, image = replace(parser, mentions=mentions), parser.examples[own]
    assert_close(changed._evidence(image, own), parser._evidence(image, own), atol=1e-4, rtol=0)
    assert (changed._evidence(image) - parser._evidence(image)).abs().max() > 0.1


def test_a_true_caption_is_nearest_and_an_empty_one_farthest(matcher):
    (words,), image, (true,) = world(1, seed=2)
    other = next(animal for animal in ANIMALS if animal != words[1])
    texts = [true, true.replace(words[1], other), "a purple zeppelin over a volcano", ""]
    distances = matcher.distances(image.expand(4, -1), texts, embed)
    assert distances == sorted(set(distances)) and distances[-1] == FARTHEST


def test_eq_4_weighs_neighbours_by_squared_distance():
    points = torch.tensor([[[0.0, 0], [1, 0], [0, 2], [5, 5]]])
    adjacent = torch.zeros(1, 4, 4, dtype=torch.bool)
    adjacent[0, 0, 1:3] = adjacent[0, 1:3, 0] = True
    wanted = torch.tensor([[[0.5 * 1 / 5, 0.5 * 2 * 4 / 5], [1, 0], [0, 2], [5, 5]]])
    assert_close(add_neighbours(points, adjacent, 0.5), wanted)


def test_neighbours_tell_whose_attribute_is_whose(matcher):
    def gap(neighbours):
        clouds = replace(matcher, config=GraphConfig(neighbours=neighbours)).sentences(
            ["a red dog on a white table", "a white dog on a red table"]
        )
        return wasserstein(clouds.select([0]), clouds.select([1]), 0.01).values.item()

    assert gap(0) < 1e-3 and gap(1) > 0.1


@pytest.mark.parametrize("mass", ["uniform", "weighted"])
def test_w_of_padded_graphs_is_pots_of_the_bare_ones(matcher, mass):
    matcher = replace(matcher, config=GraphConfig(mass=mass, neighbours=0))
    clouds = matcher.sentences(["a black cat on a road", "a white bird", "a horse"])
    found = wasserstein(clouds.select([0, 1]), clouds.select([1, 2]), 0.1).values

    def bare(*names):
        nodes = [matcher.space.numbers[name] for name in names]
        weights = matcher.space.rarity[nodes] if mass == "weighted" else torch.ones(len(nodes))
        return matcher.space.vectors[nodes].double().numpy(), F.normalize(weights.double(), p=1, dim=0).numpy()

    graphs = [bare("black", "cat", "on", "road"), bare("white", "bird"), bare("horse")]
    wanted = [ot.sinkhorn2(a, b, ot.dist(x, y), 0.1) for (x, a), (y, b) in (graphs[:2], graphs[1:])]
    np.testing.assert_allclose(found, wanted, atol=2e-3)
