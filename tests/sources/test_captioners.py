"""What every word-level network is held to: those of the registry, and the methods' own."""

from dataclasses import replace
from itertools import product

import pytest
import torch
from safetensors.torch import load, save
from torch.testing import assert_close

from fewcap.graphs.evidence import PLACE
from fewcap.paper.captioners.constrained import constrained_search
from fewcap.paper.captioners.rewriter import Rewriter
from fewcap.paper.labels import LabelledInputs
from fewcap.settings.registry import CAPTIONERS, METHODS, find_captioner
from fewcap.sources.config import CaptionerConfig, SearchConfig
from fewcap.sources.words.decoding import beam_search, greedy, replay, sample
from fewcap.sources.words.guided_network import GuidedNetwork
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.known_phrases import KnownPhrases, runs_of
from fewcap.sources.words.network import without_dropout
from fewcap.sources.words.vocabulary import END, UNKNOWN
from fewcap.sources.words.word_table import MEANING, WORD_VECTOR, WordTable

CONFIG = CaptionerConfig(width=16, heads=2, layers=2, grid=2, dropout=0.2, phrasing=0.5)
WORDS = [2, 3, 4]
TOKENS = 2 + len(WORDS)
NAMES = [*CAPTIONERS, *(name for name, method in METHODS.items() if method.own_captioner)]
ARCHITECTURES = {name: find_captioner(name).architecture for name in NAMES} | {"rewriter": Rewriter}


def log_likelihoods(network, inputs, captions):
    scores, predicted = replay(network, inputs, captions)
    return scores.new_zeros(len(captions)).index_add(0, predicted.captions, scores)


def some_inputs(count=12):
    """Regions with boxes, and from none to three labels."""
    labels = torch.tensor([[*(2 + torch.randperm(3))[: n % 4].tolist(), END, END, END, END][:4] for n in range(count)])
    boxes, places = torch.rand(count, 5, 4).sort().values, torch.randint(4, labels.shape)
    real = torch.ones(count, 5, dtype=torch.bool)
    return LabelledInputs(
        torch.randn(count, 5, 8), boxes, real, labels, torch.rand(labels.shape) * (labels != END), places
    )


def build(architecture):
    """In training mode, with weights large enough for images to get different captions."""
    table = WordTable(
        word_vectors=torch.randn(TOKENS, WORD_VECTOR) / 10,
        word_nodes=torch.tensor([-1, -1, 0, 1, -1]),
        form_shares=torch.zeros(TOKENS),
        is_familiar=torch.ones(TOKENS),
        node_vectors=torch.randn(3, MEANING) / 10,
    )
    torch.manual_seed(3)
    guided = architecture is GuidedNetwork
    captioner = architecture(CONFIG, PLACE + 3 if guided else 8, TOKENS)
    if guided:
        captioner.fill(table, ["a", "b", "c"])
    for name, parameter in captioner.named_parameters():
        if "norm" not in name:
            torch.nn.init.normal_(parameter, std=0.2 if guided or "bias" in name else 0.4)
    for name, buffer in captioner.named_buffers():
        if name.startswith("phrasing"):
            torch.nn.init.normal_(buffer, std=0.2)
    return captioner


@pytest.fixture(params=ARCHITECTURES)
def captioner(request):
    return build(ARCHITECTURES[request.param])


@pytest.fixture
def regions(captioner):
    """The captioner's kind of input, for 12 images."""
    if isinstance(captioner, GuidedNetwork):
        return Inputs.of(torch.cat([torch.randn(12, PLACE), torch.rand(12, 3) ** 3], dim=1))
    return some_inputs()


def logits(captioner, inputs, caption=(2, 3, 4, END)):
    return captioner.eval().teacher_force(captioner.encode_inputs(inputs), [list(caption)] * len(inputs)).logits


def test_what_lies_in_padding_changes_nothing(captioner, regions):
    if not captioner.reads_regions:
        return assert_close(logits(captioner, replace(regions, boxes=regions.boxes + 1)), logits(captioner, regions))
    regions.real[:, 4] = False
    wanted = logits(captioner, regions)
    regions.features[:, 4], regions.boxes[:, 4] = 1e3, torch.rand(12, 4).sort().values
    assert_close(logits(captioner, regions), wanted)
    captioner.region_mean, captioner.region_scale = captioner.region_mean[:4], captioner.region_scale[:4]
    bare = LabelledInputs(
        *(part[:, :size] for part, size in zip(vars(regions).values(), (4, 4, 4, 3, 3, 3), strict=True))
    )
    assert_close(logits(captioner, bare), wanted, atol=1e-4, rtol=1e-4)


def test_saving_and_loading_changes_nothing(captioner, regions):
    captioner.calibrate(regions, [False, False, True, False, True])
    loaded = type(captioner)(captioner.config, captioner.feature_width, TOKENS)
    loaded.load_state_dict(load(save(captioner.state_dict())))
    assert torch.equal(logits(loaded, regions), logits(captioner, regions))


def test_a_constrained_search_finds_the_best_caption_that_obeys(captioner, regions):
    every = [[*words, END] for length in (1, 2, 3) for words in product(WORDS, repeat=length)]
    scores = log_likelihoods(captioner, regions[:3], every * 3).view(3, -1).detach()
    rules = [((2, 3), ()), ((4,), (2,)), ((), (3,))]
    required, banned = torch.zeros(3, 2, TOKENS, dtype=torch.bool), torch.zeros(3, TOKENS, dtype=torch.bool)
    for row, (needed, barred) in enumerate(rules):
        required[row, range(len(needed)), needed], banned[row, barred] = True, True
        scores[row, [not set(needed) <= set(caption) or bool(set(barred) & set(caption)) for caption in every]] = -1e9
    config = SearchConfig(beams=30, max_length=4, length_penalty=0)
    assert constrained_search(captioner, regions[:3], required, banned, config) == [every[n] for n in scores.argmax(1)]


def test_teacher_forcing_a_ragged_batch_equals_stepping_each_caption_alone(captioner, regions):
    captions = [[2, END], [3, 4, 2, 2, END], [4], [2, 3, END]]
    forced = captioner.eval().teacher_force(captioner.encode_inputs(regions[:4]), captions)
    for row, caption in enumerate(captions):
        memory = captioner.encode_inputs(regions[row : row + 1])
        state, logits = captioner.start(memory), []
        for token in [END, *caption[:-1]]:
            output, state = captioner.step(memory, state, torch.tensor([token]))
            logits.append(captioner.logits(output))
        assert_close(forced.logits[forced.captions == row], torch.cat(logits), atol=1e-4, rtol=1e-4)
        assert forced.targets[forced.captions == row].tolist() == caption


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_what_trying_every_caption_finds(captioner, regions, penalty):
    every = [[*words, END] for length in (1, 2, 3) for words in product(WORDS, repeat=length)]
    scores = log_likelihoods(captioner, regions, every * len(regions)).view(len(regions), -1).detach()
    best = (scores / torch.tensor([len(caption) for caption in every]) ** penalty).argmax(1)
    found = beam_search(captioner, regions, SearchConfig(beams=120, max_length=4, length_penalty=penalty))
    assert found.captions == [every[n] for n in best]
    assert_close(found.log_probabilities, scores[range(len(regions)), best], atol=1e-4, rtol=1e-4)


def test_a_wide_beam_lists_the_best_captions_in_order(captioner, regions):
    every = [[*words, END] for length in (1, 2, 3) for words in product(WORDS, repeat=length)]
    scores = log_likelihoods(captioner, regions, every * len(regions)).view(len(regions), -1).detach().topk(5)
    found = beam_search(captioner, regions, SearchConfig(beams=120, max_length=4, length_penalty=0), 5)
    assert found.captions == [every[n] for n in scores.indices.flatten()]
    assert_close(found.log_probabilities, scores.values.flatten(), atol=1e-4, rtol=1e-4)


def test_an_images_caption_does_not_depend_on_its_batch(captioner, regions):
    for decode in (
        lambda r: greedy(captioner, r, 8),
        lambda r: beam_search(captioner, r, SearchConfig(beams=3, max_length=8)),
    ):
        together = decode(regions).captions
        assert together == [decode(regions[[n]]).captions[0] for n in range(len(regions))]
        assert decode(regions).log_probabilities.std() > 1e-3
    assert captioner.training


def test_one_beam_and_top_one_sampling_are_greedy(captioner, regions):
    wanted = greedy(captioner, regions, 8).captions
    assert beam_search(captioner, regions, SearchConfig(beams=1, max_length=8)).captions == wanted
    assert sample(captioner, regions, 1, 8, top_k=1).captions == wanted


def test_a_repeat_cost_stops_only_content_words_from_repeating(captioner, regions):
    def repeated(cost):
        beams = beam_search(captioner, regions, SearchConfig(beams=3, repeat_cost=cost, length_penalty=2, max_length=6))
        captions = beams.captions + sample(captioner, regions, 100, 6, repeat_cost=cost).captions
        return {word for caption in captions for word in caption if caption.count(word) > 1}

    captioner.is_content[[2, 3]] = 1
    assert repeated(0) > {4} and repeated(100) == {4}


def test_the_cost_of_repeats_is_no_part_of_a_beams_likelihood(captioner, regions):
    captioner.is_content[WORDS] = 1
    found = beam_search(captioner, regions, SearchConfig(repeat_cost=0.5, length_penalty=2, max_length=6), 4)
    assert any(len(set(caption)) < len(caption) for caption in found.captions)
    wanted = log_likelihoods(captioner, regions, found.captions).detach()
    assert_close(found.log_probabilities, wanted, atol=1e-4, rtol=1e-4)


def test_samples_follow_the_likelihood_that_training_gives_them(captioner, regions):
    captions, totals = sample(captioner, regions[:1], 4000, 3)
    assert_close(totals, log_likelihoods(captioner, regions[:1], captions).detach(), atol=1e-4, rtol=1e-4)
    for caption, total in dict(zip(map(tuple, captions), totals.tolist(), strict=True)).items():
        assert captions.count(list(caption)) / 4000 == pytest.approx(torch.e**total, abs=0.03)
        assert UNKNOWN not in caption and caption[0] != END


def test_without_dropout_a_recurrent_layer_has_none_and_stays_in_the_mode_that_cudnn_needs():
    layers, steps = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.GRU(4, 4, 2, dropout=0.5)), torch.ones(9, 4)
    plain = layers.eval()(steps)[0]
    with without_dropout(layers.train()):
        assert layers[1].training and torch.equal(layers(steps)[0], plain)
    assert layers[0].training and layers[1].dropout == 0.5


def test_the_search_keeps_to_known_phrases_and_still_gives_the_networks_own_likelihoods():
    network, inputs = build(ARCHITECTURES["aoanet"]), some_inputs()
    written = [[2, 3, 4, END], [4, 4, 2, END], [3, UNKNOWN, 3, END]]
    phrases = KnownPhrases(runs_of(written), TOKENS, torch.device("cpu"))
    for cost in (0.5, 100.0):
        found = beam_search(network, inputs, SearchConfig(max_length=6, new_phrase_cost=cost), 1, phrases)
        assert_close(found.log_probabilities, log_likelihoods(network, inputs, found.captions), atol=1e-3, rtol=0)
    assert all(caption in written for caption in found.captions)
    assert not all(c in written for c in beam_search(network, inputs, SearchConfig(max_length=6)).captions)
