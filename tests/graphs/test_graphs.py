import random
import zlib
from dataclasses import asdict, replace

import numpy as np
import ot
import pytest
import torch
from conftest import resolve
from torch.nn import functional as F
from torch.testing import assert_close

from fewcap.graphs.distance import FARTHEST, Clouds, GraphConfig, add_neighbours, wasserstein
from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.neighbourhood import CHAINS, Neighbourhood
from fewcap.languages.english.general import general_nodes
from fewcap.languages.table import ENGLISH
from fewcap.sources.words import presets

ANIMALS, COLOURS, PLACES = (
    ["dog", "cat", "horse", "bird"],
    ["red", "black", "white"],
    ["beach", "table", "road"],
)
PLAIN = presets.DEFAULTS["graphs"]


def word_vector(word):
    return torch.randn(48, generator=torch.Generator().manual_seed(zlib.crc32(word.encode())))


def embed(prompts):
    return torch.stack([word_vector(prompt.split()[-1]) for prompt in prompts])


def world(count, seed, animals=ANIMALS):
    """Images are noisy sums of their words' vectors. "dog" has a large bias, which misleads raw scores."""
    draw = random.Random(seed)
    contents = [[draw.choice(words) for words in (COLOURS, animals, PLACES)] for _ in range(count)]
    images = torch.stack([embed(words).sum(0) + 3 * word_vector("dog") + 0.5 * torch.randn(48) for words in contents])
    return contents, images[:, None].repeat(1, 2, 1), ["a {} {} on a {}".format(*words) for words in contents]


def fit(images, captions, others=None, general=None, **config):
    torch.manual_seed(0)
    collection = images if others is None else torch.cat([images, others])
    examples, config = torch.arange(len(images)), GraphConfig(**{**PLAIN, "image_nodes": 4, **config})
    return GraphMatcher.fit(
        images, [[c] for c in captions], examples, collection, general or {}, embed, config, ENGLISH
    )


@pytest.fixture(scope="module", params=["basic", "full", "smooth"])
def matcher(request):
    torch.manual_seed(0)
    return fit(*world(60, seed=0)[1:], parser=request.param)


def named(matcher, images):
    graphs = matcher.image_parser.graphs(matcher.image_parser.read(images), 4)
    return [[matcher.space.names[node] for node in graph.nodes] for graph in graphs], graphs


def test_the_image_parser_names_what_new_images_hold(matcher):
    contents, images, _ = world(50, seed=1)
    names, graphs = named(matcher, images)
    assert sum(set(found) == {*words, "on"} for found, words in zip(names, contents, strict=True)) >= 47
    colour, animal, place = contents[0]
    assert {(names[0][a], names[0][b]) for a, b in graphs[0].edges} == {(colour, animal), (animal, "on"), ("on", place)}


def test_the_image_parser_finds_a_supplied_word_that_no_caption_holds():
    _, images, captions = world(60, seed=0)
    contents, others, _ = world(80, seed=1, animals=[*ANIMALS, "quokka"])
    matcher = fit(images, captions, others, general_nodes(False, ["Quokkas", *ANIMALS]), parser="smooth")
    likely = matcher.image_parser.read(others).probabilities[:, matcher.space.numbers["quokka"]]
    present = torch.tensor([words[1] == "quokka" for words in contents])
    assert likely[present].min() > likely[~present].max()


def test_an_examples_own_captions_are_no_evidence_about_it(matcher):
    evidence, own = matcher.image_parser.evidence, torch.tensor([7])
    mentions = evidence.mentions.clone()
    mentions[7] = mentions[7].roll(1)
    changed, image = replace(evidence, mentions=mentions), evidence.examples[own, None].repeat(1, 2, 1)
    assert_close(changed.gather(image, own), evidence.gather(image, own), atol=1e-3, rtol=0)
    assert (changed.gather(image).evidence - evidence.gather(image).evidence).abs().max() > 0.1


@pytest.mark.parametrize("form", CHAINS)
def test_a_described_image_speaks_for_its_whole_chain(form):
    """Two arcs that lie side by side: an end of one is nearer to the other arc than to most of its own."""
    angles = torch.linspace(0, 2.5, 80)
    arc = torch.stack([angles.cos(), angles.sin()], dim=1)
    points = torch.cat([F.pad(arc, (0, 1), value=side) for side in (0.25, -0.25)])
    images = F.pad(points, (0, 5))[:, None].repeat(1, 2, 1) + 0.01 * torch.randn(160, 2, 8)
    start, along, beside = 0, 18, 80
    assert points[start] @ points[beside] > points[start] @ points[along]
    place = Neighbourhood.fit(images, CHAINS[form]).locate(images).diffused
    assert place[start] @ place[along] > place[start] @ place[beside]


@pytest.mark.parametrize("count", [1, 2, 3, 6, 11])
@pytest.mark.parametrize("copies", [1, 3])
def test_a_tiny_collection_even_of_copies_gives_sound_readings(count, copies):
    _, images, captions = world(count, seed=count)
    matcher = fit(images.repeat(copies, 1, 1), captions * copies, parser="smooth")
    assert all(part.isfinite().all() for part in matcher.image_parser.read(world(4, seed=0)[1]))


def test_a_true_caption_is_nearest_and_an_empty_one_farthest(matcher):
    (words,), image, (true,) = world(1, seed=2)
    other = next(animal for animal in ANIMALS if animal != words[1])
    texts = [true, true.replace(words[1], other), "a purple zeppelin over a volcano", ""]
    distances = matcher.distances(image.expand(4, -1, -1), texts, embed)
    assert distances == sorted(set(distances)) and distances[-1] == FARTHEST


def test_eq_4_weighs_neighbours_by_squared_distance():
    points = torch.tensor([[[0.0, 0], [1, 0], [0, 2], [5, 5]]])
    adjacent = torch.zeros(1, 4, 4, dtype=torch.bool)
    adjacent[0, 0, 1:3] = adjacent[0, 1:3, 0] = True
    wanted = torch.tensor([[[0.5 * 1 / 5, 0.5 * 2 * 4 / 5], [1, 0], [0, 2], [5, 5]]])
    assert_close(add_neighbours(points, adjacent, 0.5), wanted)


def test_neighbours_tell_whose_attribute_is_whose(matcher):
    def gap(neighbours):
        clouds = replace(matcher, config=GraphConfig(neighbours=neighbours, embedding="eq4")).sentences(
            ["a red dog on a white table", "a white dog on a red table"]
        )
        return wasserstein(clouds.select([0]), clouds.select([1]), 0.01).values.item()

    assert gap(0) < 1e-3 and gap(1) > 0.1


def test_the_default_distance_tells_who_chases_whom_and_eq_4_cannot():
    texts = ["a dog chasing a cat", "a cat chasing a dog"]
    images = torch.stack([word_vector("hunt"), word_vector("flight")]).repeat(20, 1)[:, None].repeat(1, 2, 1)
    images += 0.3 * torch.randn_like(images)
    default = asdict(resolve("cpu", None, {}).graphs)
    for embedding, told in ((default["embedding"], True), ("eq4", False)):
        matcher = fit(images, texts * 20, **{**default, "embedding": embedding})
        for row in range(2):
            gap = np.diff(matcher.distances(images[[row, row]], [texts[row], texts[1 - row]], embed))[0]
            assert gap > 0.05 if told else abs(gap) < 1e-3


def test_eq_3_is_learned_and_does_not_collapse():
    matcher = fit(*world(60, seed=0)[1:], embedding="eq3")
    _, images, captions = world(40, seed=1)
    own, others = (matcher.distances(images, texts, embed) for texts in (captions, captions[::-1]))
    assert matcher.convolution.abs().max() > 0.01 and np.mean(own) < np.mean(others) / 2


def test_mean_pooled_graphs_are_as_far_apart_as_their_means(matcher):
    texts, config = ["a black cat on a road", "a white bird"], GraphConfig(neighbours=0)
    whole = replace(matcher, config=config).sentences(texts)
    means = (whole.mass[:, :, None] * whole.points).sum(1)
    pooled = replace(matcher, config=replace(config, pooled=True)).sentences(texts)
    found = wasserstein(pooled.select([0]), pooled.select([1]), 0.1).values[0]
    assert_close(found, (means[0] - means[1]).square().sum(), atol=1e-4, rtol=0)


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


def test_judging_in_parts_gives_the_distances_of_one_batch(matcher, monkeypatch):
    monkeypatch.setattr("fewcap.graphs.matcher.GRAPHS_AT_ONCE", 7)
    _, images, captions = world(9, seed=2)
    reading, texts = matcher.image_parser.read(images), random.Random(0).choices([*captions, "the"], k=27)
    wanted = wasserstein(matcher.images(reading), matcher.sentences(texts), matcher.config.epsilon)
    assert_close(matcher.judge(reading, texts).values, wanted.values, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("together", "group"), [(1, 3), (2, 3), (4, 1)])
def test_graphs_that_share_a_group_are_each_measured_against_all_of_it(together, group):
    torch.manual_seed(together)
    first, second = (
        Clouds(F.normalize(torch.randn(2 * count, nodes, 6), dim=2), F.normalize(torch.rand(2 * count, nodes), p=1))
        for count, nodes in ((together, 5), (group, 3))
    )
    second.mass[1] = 0
    pairs = [(a, a // together * group + b) for a in range(2 * together) for b in range(group)]
    alone = torch.cat([wasserstein(first.select([a]), second.select([b]), 0.1).values for a, b in pairs])
    assert torch.allclose(wasserstein(first, second, 0.1, together).values, alone, atol=1e-4)
