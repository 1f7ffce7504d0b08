"""For each published captioner, what a look-alike would fail."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sources.test_captioners import CONFIG, build, logits, some_inputs
from torch.testing import assert_close

from fewcap.languages.table import ENGLISH
from fewcap.paper.captioners.aat import AAT, TIME_COST, AATCaptioner, halt
from fewcap.paper.captioners.ancaption import Ancaption
from fewcap.paper.captioners.att2in import Att2in
from fewcap.paper.captioners.gic import GIC, GICCaptioner
from fewcap.paper.captioners.ort import ORT
from fewcap.paper.captioners.rstnet import RSTNet
from fewcap.paper.captioners.transformer import Geometry
from fewcap.runtime.fitting import descend
from fewcap.sources.config import SearchConfig
from fewcap.sources.pairs import Pairs
from fewcap.sources.words.aoanet import AoANet
from fewcap.sources.words.decoding import greedy
from fewcap.sources.words.losses import cross_entropies
from fewcap.sources.words.vocabulary import END, Vocabulary

TWOS = torch.full((12,), 2)


def differ(first, second):
    return (first - second).abs().max() > 1e-3


def test_another_image_changes_att2ins_candidate_and_no_gate():
    model, hidden = build(Att2in).eval(), torch.randn(12, 16)
    first, second = (model.gates_and_candidate(model.encode_inputs(some_inputs()), hidden, TWOS) for _ in range(2))
    assert_close(first[0], second[0])
    assert differ(first[1], second[1])


def test_aoanets_closed_gates_silence_the_context_and_the_refiner():
    model, regions = AoANet(CONFIG, 8, 5).eval(), some_inputs()
    with torch.no_grad():
        for aoa in (model.aoa, model.refiner[0].aoa):
            aoa.information_and_gate.bias[16:] = -1e4
    inputs = torch.randn(12, 5, 16)
    assert_close(model.refiner[0](inputs, regions.real), inputs)
    memory = model.encode_inputs(regions)
    assert not model.step(memory, model.start(memory), TWOS)[0].any()


def test_aoanets_last_context_feeds_its_lstm():
    model = AoANet(CONFIG, 8, 5).eval()
    memory = model.encode_inputs(some_inputs())
    hidden, cell, context = model.start(memory)
    assert differ(*(model.step(memory, (hidden, cell, c), TWOS)[1][0] for c in (context, context + 1)))


def test_aat_weighs_and_charges_its_steps_and_each_row_halts_alone():
    weights, costs = halt(torch.tensor([[0.5] * 5, [0.5, 1, 0.3, 0.3, 0.3]]))
    assert_close(weights, torch.tensor([[16 / 31, 8 / 31, 4 / 31, 2 / 31, 1 / 31], [0.5, 0.5, 0, 0, 0]]))
    assert costs.tolist() == [12.5, 2.5]


def test_aat_takes_no_look_when_it_is_sure():
    model = build(AAT).eval()
    model.confidence[2].bias.data += 1e3
    memory = model.encode_inputs(some_inputs())
    output, state = model.step(memory, model.start(memory), TWOS)
    assert_close(output[:, :-1], state[0])
    assert_close(model.effort(output), torch.full((12,), TIME_COST))


def test_aats_cost_of_time_is_paid_in_xe_and_in_rl(monkeypatch):
    captioner, inputs = (
        AATCaptioner(build(AAT).eval(), Vocabulary([]), SearchConfig(max_length=4), ENGLISH),
        some_inputs(),
    )

    def losses():
        torch.manual_seed(0)
        rewarded = captioner.rewarded_losses(inputs, lambda captions, _: np.zeros(len(captions)), 2)
        return torch.stack([captioner.losses_of(inputs, [[2, END]] * 12, 0.0).values.mean(), rewarded.mean()])

    cheap = losses()
    monkeypatch.setattr("fewcap.paper.captioners.aat.TIME_COST", 1.0)
    assert (losses() > cheap + 0.9).all()


def test_the_geometry_is_the_published_formula():
    geometry, boxes = Geometry(1), torch.tensor([[[0.0, 0.0, 0.5, 0.25], [0.5, 0.0, 0.75, 0.25]]])
    torch.nn.init.constant_(geometry.weights.weight, 0.01)
    torch.nn.init.ones_(geometry.weights.bias)
    angles = 100 * torch.tensor([0.375 / 1.5, 1e-3, 1.5 / 1.25, 1]).log()[:, None] * 1000 ** (-torch.arange(8) / 8)
    assert_close(geometry(boxes)[0, 0, 0, 1], (1 + 0.01 * (angles.sin() + angles.cos()).sum()).log(), atol=1e-4, rtol=0)


def test_ort_sees_how_boxes_lie_and_not_where():
    model, inputs = build(ORT), some_inputs()
    inputs = replace(inputs, boxes=(inputs.boxes * 16).round() / 16)
    wanted = logits(model, inputs)
    assert_close(logits(model, replace(inputs, boxes=inputs.boxes + 0.25)), wanted)
    inputs.boxes[:, 2] += 0.25
    assert differ(logits(model, inputs), wanted)


def test_rstnets_language_signal_is_used_and_never_looks_ahead():
    model, inputs = build(RSTNet), some_inputs(1)
    wanted = logits(model, inputs, (2, 3, 4, END))
    assert_close(logits(model, inputs, (2, 3, 2, 3))[:3], wanted[:3])
    model.language.word_embedding.weight.data.neg_()
    assert differ(logits(model, inputs), wanted)


def test_gic_is_taught_its_attention_at_nouns_alone():
    model, inputs, captions = build(GIC).eval(), some_inputs(), [[2, 3, END]] * 12
    model.matcher.is_noun[3] = True
    planted = torch.eye(5)[1].expand(12, 3, 5)
    model.matcher.forward = lambda *_: (planted, None)

    def predict():
        return model.teacher_force(model.encode_inputs(inputs), captions)

    before = predict()
    assert ((model.supervision(inputs, captions, before) > 0) == (before.targets == 3)).all()
    descend(model.parameters(), lambda: model.supervision(inputs, captions, predict()).mean(), 60, 0.03)
    assert (
        before.outputs[before.targets == 3, 17].mean() < 0.5 and predict().outputs[before.targets == 3, 17].mean() > 0.8
    )


def test_gics_matcher_learns_which_noun_is_whose_and_rewards_it():
    model, inputs = GIC(CONFIG, 8, 5), some_inputs(2)
    texts, captions = ["dog sleeps", "cat sleeps"], [[2, 4, END], [3, 4, END]]
    captioner = GICCaptioner(model, Vocabulary(["dog", "cat", "sleeps"]), SearchConfig(max_length=9), ENGLISH)
    captioner.inputs = lambda rows: inputs[rows]
    model.pretrain(captioner, Pairs(SimpleNamespace(any_view=list), [[text] for text in texts]), 100)
    assert model.matcher.is_noun.tolist() == [False, False, True, True, False]
    assert (model.bonus(inputs, captions) > model.bonus(inputs, captions[::-1]) + 0.15).all()
    assert not any(weight.requires_grad for weight in model.matcher.parameters())


def test_another_anchor_changes_only_ancaptions_second_captioner():
    model, inputs = build(Ancaption).eval(), some_inputs()[[3]]
    outputs = []
    for anchor in (1, 2):
        model.choose_anchor = lambda _, anchor=anchor: torch.tensor([anchor])
        outputs.append(model.teacher_force(model.encode_inputs(inputs), [[4, END]]))
    assert_close(outputs[0].outputs[:, :16], outputs[1].outputs[:, :16])
    assert differ(outputs[0].logits, outputs[1].logits)


@pytest.mark.parametrize("unseen", [38, 39])
def test_ancaption_copies_a_label_that_no_caption_has_held(unseen):
    model = Ancaption(replace(CONFIG, layers=1, dropout=0.0), 8, 40)

    def labelled(words):
        labels = torch.nn.functional.pad(words[:, None], (0, 3))
        return replace(some_inputs(len(words)), labels=labels, confidence=(labels != END).float())

    def loss():
        words = torch.randint(3, 38, (16,))
        inputs, captions = labelled(words), [[2, word, END] for word in words.tolist()]
        losses, predicted = cross_entropies(model, inputs, captions)
        return (losses + model.supervision(inputs, captions, predicted)).mean()

    descend(model.parameters(), loss, 60, 0.02)
    assert greedy(model, labelled(torch.tensor([unseen])), 4).captions == [[2, unseen, END]]
