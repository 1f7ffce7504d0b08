"""The packed runner, against `transformers`' own forward pass and `generate`, and `peft`'s own model."""

import json
import shutil

import numpy as np
import pytest
import tiny_pretrained
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from transformers import AutoModelForImageTextToText

from fewcap import FewcapError
from fewcap.sources.images import Images
from fewcap.sources.pretrained import decoder
from fewcap.sources.pretrained.base import Base
from fewcap.sources.pretrained.captioner import TRANSCRIBE, PretrainedCaptioner
from fewcap.sources.pretrained.limits import Limits
from fewcap.sources.pretrained.loaded import Loaded
from fewcap.sources.pretrained.pictures import SIDE
from fewcap.sources.pretrained.prompts import Requests, Template
from fewcap.sources.protocol import Candidate, Sampling, mean_nlls
from fewcap.vision.cache import Features, Original
from fewcap.vision.precision import is_x86

PLACES = ["Ohio", "West Virginia", ""]
REQUESTS = [f"place: {place}\nCaption." if place else "Caption." for place in PLACES]
PICTURES = [
    Image.fromarray(np.random.default_rng(n).integers(0, 255, (4, 4, 3), np.uint8)).resize((SIDE, SIDE))
    for n in range(3)
]
NO_LIMITS = Limits(7, 100, 100)


def images_of(sources=PICTURES, cached=False):
    originals = [Original(s, {"place": p} if p else {}, False, cached) for s, p in zip(sources, PLACES, strict=True)]
    return Images(Features(np.zeros((3, 2, 2)), np.arange(3)[:, None], None, originals), None).batch(range(3))


def captioner_of(folder, limits=NO_LIMITS):
    captioner = PretrainedCaptioner(Loaded(Base(str(folder)), 2, True), Requests("", ["place"], 0, [], []), limits)
    for weight in captioner.network.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return captioner


def with_offers(captioner, images, count, offers):
    """Its own candidates and then the offers, `count` in all."""
    found = captioner.propose_and_score(images, count - len(offers[0]), offers)
    return [own + list(map(Candidate, texts, nlls)) for (own, nlls), texts in zip(found, offers, strict=True)]


@pytest.fixture(scope="module", params=["idefics3", "llava", "gemma3"])
def pair(request, tmp_path_factory):
    """Our captioner, and the library's model with the same adapter."""
    folder = tiny_pretrained.write(tmp_path_factory.mktemp(request.param), request.param)
    ours, theirs = captioner_of(folder), AutoModelForImageTextToText.from_pretrained(folder).eval()
    inject_adapter_in_model(LoraConfig(r=2, lora_alpha=4, target_modules=r".*_proj"), theirs.get_decoder())
    assert not theirs.get_decoder().load_state_dict(ours.network.state_dict(), strict=False).unexpected_keys
    return ours, theirs


def their_log_probs(ours, theirs, image, tokens):
    inputs = dict(ours.base.inputs(REQUESTS[image], PICTURES[image]))
    added = {"input_ids": torch.tensor([tokens]), "attention_mask": torch.ones(1, len(tokens), dtype=torch.long)}
    for name in inputs.keys() & {"input_ids", "attention_mask", "token_type_ids"}:
        inputs[name] = torch.cat([inputs[name], added.get(name, 0 * added["input_ids"])], dim=1)
    return theirs(**inputs).logits[0, -len(tokens) - 1 : -1].log_softmax(1)[range(len(tokens)), tokens]


def test_captions_that_share_a_prompt_score_as_each_does_alone_in_the_library(pair):
    ours, theirs = pair
    texts = ["A mill.", "Two barns, 1939", "x", "河", "A mill.", "A long, long road"]
    wanted = [their_log_probs(ours, theirs, n // 2, ours.template.encode(text)) for n, text in enumerate(texts)]
    assert torch.allclose(ours.log_probs(images_of(), texts).values, torch.cat(wanted), atol=0.02)
    repeated = images_of().source.batch([0, 0, 1, 1, 2, 2])
    assert torch.allclose(ours.log_probs(repeated, texts).values, torch.cat(wanted), atol=0.02)


@pytest.mark.parametrize("count", [1, 3])
def test_its_search_finds_what_generate_finds(pair, count):
    ours, theirs = pair
    for image, group in enumerate(ours.propose(images_of(), count)):
        inputs = ours.base.inputs(REQUESTS[image], PICTURES[image])
        options = {"max_new_tokens": NO_LIMITS.length, "num_beams": count, "num_return_sequences": count}
        written = theirs.generate(**inputs, **options, suppress_tokens=ours.template.never, do_sample=False)
        wanted = [ours.template.decode(tokens.tolist())[0] for tokens in written[:, inputs["input_ids"].shape[1] :]]
        assert [candidate.text for candidate in group] == wanted


def test_writing_is_read_by_the_base_alone_and_with_no_second_pass_of_the_tower(pretrained, monkeypatch):
    ours, images = captioner_of(pretrained), images_of()
    theirs = AutoModelForImageTextToText.from_pretrained(pretrained).eval()
    before = ours.propose(images, 2)
    monkeypatch.setattr("fewcap.sources.pretrained.captioner.TRANSCRIPT", NO_LIMITS)
    monkeypatch.setattr(ours.tower, "embed", None)
    for image, text in zip([2, 0], ours.transcribe(images.source.batch([2, 0])), strict=True):
        inputs = ours.base.inputs(TRANSCRIBE, PICTURES[image])
        [written] = theirs.generate(**inputs, max_new_tokens=NO_LIMITS.length, suppress_tokens=ours.template.never)
        assert text == ours.template.decode(written[inputs["input_ids"].shape[1] :].tolist())[0]
    assert ours.propose(images, 2) == before


def test_candidates_that_end_at_different_times_have_the_likelihood_that_scoring_gives(pretrained):
    captioner = captioner_of(pretrained, Limits(12, 100))
    template, vocabulary = captioner.template, len(captioner.base.processor.tokenizer)
    allowed = {token for text in "abc" for token in template.encode(text)}
    template.never, template._lead = sorted(set(range(vocabulary)) - allowed - set(template.encode(" "))), ""
    template.never += template.encode(" ")[:1]
    offers = [["ab", "ab"], ["c", "bca"], ["a", "b"]]
    for groups in (with_offers(captioner, images_of(), 6, offers), captioner.sample(images_of(), 6, Sampling(0, 3.0))):
        flat = [candidate for group in groups for candidate in group]
        scored = mean_nlls(captioner.log_probs(images_of(), [candidate.text for candidate in flat]))
        pairs = [(one.mean_nll, value) for one, value in zip(flat, scored, strict=True) if one.finished]
        assert len(flat) == 18 and len({len(one.text) for one in flat if one.finished}) > 2
        assert [a for a, _ in pairs] == pytest.approx([b for _, b in pairs], abs=1e-3)


def test_no_caption_loops(pretrained):
    def loops(limits):
        captioner = captioner_of(pretrained, limits)
        allowed = {token for text in "abcdefgh" for token in captioner.template.encode(text)[1:2]}
        captioner.template.never = sorted(set(range(len(captioner.base.processor.tokenizer))) - allowed)
        texts = [one.text for group in captioner.propose(images_of(), 2) for one in group]
        return sum(text[n : n + 3] in text[n + 1 :] for text in texts for n in range(len(text) - 2))

    assert loops(Limits(30, 100)) and not loops(Limits(30, 3))


def test_the_limits_follow_the_described_captions():
    assert Limits.of(["abcd"] * 3, str.encode) == Limits(7, 3, 1)
    assert Limits.of(["abcd\nabcd."] * 3, str.encode) == Limits(15, 5, 2)


def test_a_long_batch_gives_the_same_gradient_in_parts(pretrained, monkeypatch):
    captioner, gradients = captioner_of(pretrained), []
    for most in (10_000, 50):
        monkeypatch.setattr(decoder, "MOST_TOKENS", most)
        total = captioner.log_probs(images_of(), ["A mill.", "A barn", "Fields"]).values.sum()
        captioner.copy().propose(images_of(), 1)  # a teacher's turn on the same decoder
        gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(total, captioner.network.parameters())]))
    assert torch.allclose(*gradients, atol=1e-3) and gradients[0].abs().max() > 0.1


def test_a_copy_shares_the_base_and_not_the_adapter(pretrained):
    first = captioner_of(pretrained)
    before, second = first.propose(images_of(), 1), first.copy()
    for weight in second.network.parameters():
        weight.data.zero_()
    assert second.base is first.base and second.propose(images_of(), 1) != before == first.propose(images_of(), 1)


def test_any_text_comes_back_and_none_becomes_a_special_token(pretrained):
    template = Template(Base(str(pretrained)))
    special = {*template.never, template.end}

    @given(
        st.lists(
            st.sampled_from(tiny_pretrained.SPECIAL) | st.text(st.characters(categories="LNP"), min_size=1), min_size=1
        )
    )
    def check(words):
        tokens = template.encode(text := " ".join(words))
        assert template.decode(tokens) == (text, True) and special.isdisjoint(tokens[:-1])
        assert [t for t in template.prompt(text) if t in special] == [t for t in template.prompt("") if t in special]

    check()
    tokens = template.encode("a河")
    assert template.decode(tokens[:-2] + tokens[-1:]) == ("a", False) and template.decode(tokens[:-1]) == ("a河", False)


def test_a_runs_images_go_through_the_tower_once_and_others_are_not_stored(pretrained, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path / "cache"))
    paths = [tmp_path / f"{n}.png" for n in range(3)]
    for path, picture in zip(paths, PICTURES, strict=True):
        picture.save(path)
    tower = captioner_of(pretrained).tower
    fresh = tower.tokens(images_of(paths))
    assert not len(tower.store.array()) and torch.equal(fresh, tower.tokens(images_of(paths, cached=True)))
    monkeypatch.setattr(tower, "embed", None)
    assert torch.equal(fresh, tower.tokens(images_of(paths)))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"})), "must take images"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot load"),
        (lambda folder: (folder / "chat_template.jinja").unlink(), "a chat template"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"0"), "cannot load"),
    ],
)
def test_a_bad_base_is_named(pretrained, tmp_path, damage, cause):
    damage(folder := shutil.copytree(pretrained, tmp_path / "base"))
    with pytest.raises(FewcapError, match=cause):
        captioner_of(folder)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_each_precision_is_near_the_exact_one_and_no_candidate_depends_on_its_batch(pretrained, monkeypatch, precision):
    if precision == "int8" and not is_x86(torch.device("cpu")):
        pytest.skip("int8 needs an x86 processor")
    exact = captioner_of(pretrained)
    monkeypatch.setenv("FEWCAP_PRECISION", precision)
    (quick := captioner_of(pretrained)).network.load_state_dict(exact.network.state_dict())
    images, texts = images_of(), ["A mill.", "Two barns, 1939", "x"]
    assert torch.cosine_similarity(*(c.tower.tokens(images).float() for c in (quick, exact)), dim=2).min() > 0.99
    assert torch.allclose(quick.log_probs(images, texts).values, exact.log_probs(images, texts).values, atol=0.3)
    together = [one for group in quick.propose(images, 3) for one in group]
    alone = [one for n in range(3) for one in quick.propose(images.source.batch([n]), 3)[0]]
    assert [one.text for one in alone] == [one.text for one in together]


def test_writing_follows_each_step_of_training(pretrained):
    captioner = captioner_of(pretrained)
    optimiser, found = torch.optim.SGD(captioner.network.parameters(), 0.01), []
    for _ in range(2):
        [[_, offered]] = with_offers(captioner, one := images_of().source.batch([0]), 2, [["A mill."]])
        (loss := -captioner.log_probs(one, ["A mill."]).values.mean()).backward()
        optimiser.step()
        assert offered.mean_nll == pytest.approx(loss.item(), abs=1e-3)
        found.append(offered.mean_nll)
    assert found[1] < found[0] - 0.01
