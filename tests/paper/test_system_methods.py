"""For each of the paper's semi-supervised and unpaired systems, what a look-alike would fail."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from conftest import BACKBONE, resolve
from paper.test_architectures import differ
from sources.test_captioners import build, logits, some_inputs
from torch.testing import assert_close

from fewcap.data.collection.reading import load_collection
from fewcap.methods.losses import compute_terms
from fewcap.paper.methods import graph_align, rsa, sme, uic
from fewcap.paper.methods.adversaries import reverse_gradient, unmoved
from fewcap.paper.methods.base import cross_entropy
from fewcap.paper.methods.r2m import MemoryNetwork
from fewcap.paper.methods.self_dis import invert
from fewcap.runs.job import extract, prepare
from fewcap.settings.registry import METHODS
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.vocabulary import END
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

IMAGES = list(range(8))


@pytest.fixture
def begin(scenes, corpus):
    """A method and its untrained captioner, in one of the stages."""

    def make(name, stage=1, **schedule):
        flags = {"method": name, "language": "english", "corpus": str(corpus) * METHODS[name].uses_corpus}
        settings = resolve("debug", {"schedule": {"side_steps": 3, **schedule}, "decoding": {"max_length": 10}}, flags)
        cache = FeatureCache(Backbone(str(BACKBONE)))
        split = settings.split(load_collection(scenes.images, scenes.captions))
        job = prepare(extract(scenes.images, split, settings, cache), split, settings, cache)
        job.trainer.method.stage = settings.schedule.stages[stage]
        job.state.history.append({"stage": "warm-up", "CIDEr-D": 0.0, "undescribed": False, "graph weight": 1.0})
        return job.trainer.method, job.state.student.captioner, job

    return make


def reached(model, terms):
    """The parts of the model that these terms have a gradient for."""
    model.network.zero_grad()
    sum(compute_terms(model, terms, 0.0).values()).backward()
    return {
        name.split(".")[0]
        for name, weight in model.trainable().items()
        if weight.grad is not None and weight.grad.any()
    }


def test_reversal_flips_the_encoders_gradient_and_not_the_judges():
    judge, vectors = torch.nn.Linear(3, 1), torch.randn(4, 3, requires_grad=True)
    plain, reverse = (
        torch.autograd.grad(judge(given).square().sum(), [vectors, judge.weight])
        for given in (vectors, reverse_gradient(vectors))
    )
    assert_close(reverse, (-plain[0], plain[1]))
    unmoved(judge, vectors).square().sum().backward()
    assert judge.weight.grad is None and torch.equal(vectors.grad, plain[0])


def test_a3vse_learns_from_an_undescribed_images_labels_and_targets_the_nearest_caption(begin):
    method, model, job = begin("a3vse")
    pairs, others = method.context.described, method.inputs(method.context.undescribed.batch(IMAGES))
    relabelled, (images, texts) = replace(others, labels=others.labels.flip(1) + 1), pairs.select(IMAGES)
    described = model.inputs(images), list(map(model.target, texts))
    assert differ(*(method.embedding.loss(*described, seen) for seen in (others, relabelled)))
    method.begin_round(job.state.teacher, job.state.averaged, IMAGES)
    seen = method.embedding.images(others)
    chosen = (seen * method.embed(list(method.pseudo_labels.values()))).sum(1)
    assert (chosen >= (seen @ method.embed(pairs.texts).T).amax(1) - 1e-5).all()


def test_per_pres_student_learns_paraphrases_from_perturbed_images(begin):
    method, model, job = begin("per-pre")
    seen, encode = [], model.network.encode_inputs
    model.network.encode_inputs = lambda inputs: seen.append(inputs.real) or encode(inputs)
    method.paraphraser = SimpleNamespace(rewrite=lambda drafts, _: [model.target("a red star")] * len(drafts))
    method.begin_round(job.state.student, job.state.averaged, IMAGES)
    assert all(method.losses(model, IMAGES)["paraphrases"] > 0 for _ in range(2))
    assert set(method.pseudo_labels.values()) == {"A red star."}
    assert seen[0].all() and not torch.equal(seen[1], seen[2])


def test_self_dis_inverts_a_sentence_and_leaves_the_weights_alone(begin):
    method, model, job = begin("self-dis", side_steps=30)
    teachers, sentences = job.state.averaged.captioner.network, method.sentences[:6]
    before = [weight.clone() for weight in teachers.parameters()]
    noise, fitted = (
        cross_entropy(teachers.members[0], Inputs.of(invert(teachers, sentences, n)), sentences) for n in (0, 30)
    )
    assert fitted < noise - 0.01 and all(map(torch.equal, before, teachers.parameters()))

    method.begin_round(job.state.teacher, job.state.averaged, IMAGES)
    reached(model, method.losses(model, IMAGES))
    assert sum(member.output.weight.grad is not None for member in model.network.members) == 1


def test_self_dis_teachers_are_the_students_moving_averages(begin):
    method, model, job = begin("self-dis", max_steps=1)
    job.trainer.run_round(job.state, method.stage, 500)
    old = method.teachers.members[0].output.weight.clone()
    model.network.members[0].output.weight.data += 1
    job.trainer.run_round(job.state, method.stage, 501)
    assert_close(method.teachers.members[0].output.weight, 0.99 * old + 0.01 * model.network.members[0].output.weight)


def test_graph_align_tells_subject_from_object_and_reads_relations_from_boxes():
    model = build(graph_align.GraphNetwork)
    assert differ(*model.encoder(torch.tensor([[[2, 2, 3, 4]], [[2, 4, 3, 2]]])))
    model.relations.copy_(torch.arange(4))
    boxes = [[0.4, 0.2, 0.6, 0.5], [0.45, 0.3, 0.5, 0.4], [0, 0, 1, 1], [0, 0.45, 1, 1], [0.8, 0, 1, 0.2]]
    inputs = replace(
        some_inputs(1), boxes=torch.tensor([boxes]), labels=torch.full((1, 5), 2), places=torch.arange(5)[None]
    )
    assert [graph_align.RELATIONS[n] for n in model.image_graphs(inputs)[0, 5:, 2]] == ["with", "in", "on", "near"]


def test_alignment_changes_the_mappings_and_never_the_decoder(begin):
    method, model, _ = begin("graph-align")
    terms = method.supervised_losses(model, IMAGES) | method.losses(model, IMAGES)
    assert reached(model, terms) == {"to_text", "to_image", "is_text", "is_image"}


def test_uic_pays_for_a_detected_object_once_and_for_giving_the_image_back(begin):
    inputs = replace(some_inputs(1), labels=torch.tensor([[2, END]]), confidence=torch.tensor([[0.5, 0.0]]))
    assert uic.concept_rewards(torch.tensor([[3, 2, 2, END]]), inputs).tolist() == [[0, 5, 0, 0]]
    method, captioner, _ = begin("uic", 2)
    model = captioner.network
    inputs, sentence = method.inputs([0]), method.sentences[:1]
    other = replace(inputs, features=method.inputs([1]).features)
    assert differ(method.returns(model, inputs, sentence), method.returns(model, other, sentence))

    model.critic.verdict.bias.data += 1e3  # so that only the label earns anything
    label = int(inputs.labels[0, 0])
    with_label, without = method.returns(model, inputs[[0, 0]], [[1, 1, label, END], [1, 1, 1, END]])
    gains = with_label - without - (with_label - without)[-1]
    assert_close(gains, 10 * inputs.confidence[0, 0] * torch.tensor([0.81, 0.9, 1, 0]), atol=1e-4, rtol=0)


def test_uics_critic_pays_no_caption_for_its_length_alone(begin):
    method, captioner, _ = begin("uic", 2)
    model, inputs = captioner.network, method.inputs([0, 0])
    model.critic.verdict.weight.data.zero_()
    model.error = lambda *_: torch.zeros(2)
    assert_close(*method.returns(model, inputs, [[1, END], [1] * 8 + [END]]))


def test_r2m_captions_from_labels_alone_and_its_ranking_reaches_the_decoder(begin):
    model, inputs = build(MemoryNetwork), some_inputs()
    assert torch.equal(logits(model, inputs), logits(model, replace(inputs, features=-inputs.features)))
    method, model, _ = begin("r2m")
    assert {"decoder", "reconstructor", "projection"} <= reached(
        model, {"only": method.losses(model, IMAGES)["ranking"]}
    )


def test_rsa_matches_objects_that_lie_close_or_follow_an_adjective():
    a, on, dog, sofa, red = range(2, 7)
    names = [END, END, END, END, dog, sofa, END]
    assert list(rsa.matches([a, dog, on, a, sofa], names, {red})) == [(1, 4)]
    assert list(rsa.matches([a, red, dog, on, sofa], names, {red})) == [(2,)]
    assert list(rsa.matches([dog, on, a, on, a, on, sofa], names, {red})) == []


def test_rsas_closed_gate_shuts_the_image_out():
    model, hidden, images = build(rsa.GatedNetwork), torch.randn(1, 3, 16), torch.randn(2, 1, 16)
    assert_close(*(model.mix(image, hidden, torch.zeros(1, 3, 1)) for image in images))
    assert differ(*(model.mix(image, hidden, torch.full((1, 3, 1), 0.5)) for image in images))


def test_sme_moves_to_the_nearest_candidate_and_not_to_their_mean(begin):
    code, candidates = torch.tensor([[0.2]], requires_grad=True), torch.tensor([[[-1.0], [1.0], [50.0]]])
    assert sme.nearest(code, candidates)[0] == sme.nearest(code, candidates[:, :2])[0]
    assert_close(code - torch.autograd.grad(sme.nearest(code, candidates)[0], code)[0] / 2, torch.ones(1, 1))
    method, model, _ = begin("sme")
    assert reached(model, method.losses(model, IMAGES)) == {"mapper", "decoder", "critic"}


def test_scs_captions_name_the_labels_and_come_from_the_retrained_model(begin):
    method, _, job = begin("scs")
    rounds = []
    for number in range(2):
        job.trainer.run_round(job.state, method.stage, number)
        rounds.append(dict(method.targets))
    assert all(set(method.labels[image][:2]) <= set(method.names[c].tolist()) for image, c in rounds[0].items())
    assert rounds[0].keys() == rounds[1].keys() and rounds[0] != rounds[1]
