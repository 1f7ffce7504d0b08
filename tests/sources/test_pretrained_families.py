"""The library runner on each family, against `transformers`' own results with `peft`'s own model."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import tiny_families
import torch
from conftest import quick_train
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, GenerationConfig

import fewcap
from fewcap import FewcapError
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.sources.images import Images
from fewcap.sources.pretrained.base import Base
from fewcap.sources.pretrained.captioner import TRANSCRIBE, PretrainedCaptioner
from fewcap.sources.pretrained.limits import Limits
from fewcap.sources.pretrained.loaded import Loaded
from fewcap.sources.pretrained.pictures import fitted
from fewcap.sources.pretrained.prompts import Requests
from fewcap.sources.protocol import Sampling, mean_nlls
from fewcap.vision.cache import Features, Original

HAS_TORCHVISION = bool(find_spec("torchvision"))
needs_torchvision = pytest.mark.skipif(not HAS_TORCHVISION, reason="needs torchvision; see docs/pretrained.md#tests")
FAMILIES = ["gemma3", pytest.param("llava", marks=pytest.mark.slow)]
FAMILIES += [pytest.param(name, marks=needs_torchvision) for name in tiny_families.FAMILIES]
PLACES, SIZES = ["Ohio", "West Virginia"], [(96, 48), (40, 64)]
REQUESTS = [f"place: {place}\nCaption." for place in PLACES]
PICTURES = [
    Image.fromarray(np.random.default_rng(n).integers(0, 255, (4, 4, 3), np.uint8)).resize(size)
    for n, size in enumerate(SIZES)
]
NO_LIMITS = Limits(7, 100, 100)


def images_of(pictures=PICTURES, places=PLACES):
    originals = [Original(picture, {"place": place}) for picture, place in zip(pictures, places, strict=True)]
    rows = np.arange(len(originals))
    return Images(Features(np.zeros((len(rows), 2, 2)), rows[:, None], None, originals), None).batch(rows.tolist())


def captioner_of(folder, limits=NO_LIMITS, packed=False):
    captioner = PretrainedCaptioner(Loaded(Base(str(folder)), 2, packed), Requests("", ["place"], 0, [], []), limits)
    for weight in captioner.network.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return captioner


def allow_only(captioner, letters):
    template = captioner.template
    allowed = {token for letter in letters for token in template.encode(letter)[1:]}
    template.never, template._lead = sorted(set(range(len(captioner.base.processor.tokenizer))) - allowed), ""


class Theirs:
    """The model as its own documentation runs it. A conversation is (picture, request) pairs with answers between."""

    def __init__(self, folder, ours=None):
        self.processor = AutoProcessor.from_pretrained(folder)
        self.model = AutoModelForImageTextToText.from_pretrained(folder).eval()
        self.options = {"max_patches": 4} if self.model.config.model_type == "internvl" else {}
        if ours:
            decoder = self.model.get_decoder()
            names = [name for name, module in decoder.named_modules() if isinstance(module, torch.nn.Linear)]
            inject_adapter_in_model(LoraConfig(r=ours.rank, lora_alpha=2 * ours.rank, target_modules=names), decoder)
            assert not decoder.load_state_dict(ours.network.state_dict(), strict=False).unexpected_keys

    def inputs(self, *conversation):
        turns = [
            {"role": "assistant", "content": [{"type": "text", "text": turn}]}
            if isinstance(turn, str)
            else {"role": "user", "content": [{"type": "image", "image": turn[0]}, {"type": "text", "text": turn[1]}]}
            for turn in conversation
        ]
        options = {"tokenize": True, "return_dict": True, "return_tensors": "pt", "processor_kwargs": {**self.options}}
        return self.processor.apply_chat_template(turns, add_generation_prompt=len(turns) % 2, **options)

    def log_probs(self, *conversation):
        """Of the last answer and its end token, which the template follows with a new line."""
        inputs, start = self.inputs(*conversation), self.inputs(*conversation[:-1])["input_ids"].shape[1]
        every = self.model(**inputs).logits[0].log_softmax(1)
        return every[start - 1 : -2].gather(1, inputs["input_ids"][0, start:-1, None])[:, 0]

    def generate(self, ours, count, *conversation):
        inputs = self.inputs(*conversation)
        options = {"num_beams": count, "num_return_sequences": count, "suppress_tokens": ours.template.never}
        written = self.model.generate(**inputs, **options, min_new_tokens=1, max_new_tokens=ours.limits.length)
        return [ours.template.decode(tokens)[0] for tokens in written[:, inputs["input_ids"].shape[1] :].tolist()]


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    return tiny_families.write(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="module")
def gemma3(tmp_path_factory):
    return tiny_families.write(tmp_path_factory.mktemp("gemma3"), "gemma3")


@pytest.fixture(scope="module")
def collection(scenes, tmp_path_factory):
    """Eight described scenes and two others."""
    folder, names = tmp_path_factory.mktemp("collection"), list(scenes.truth)[:10]
    for name in names:
        shutil.copy(scenes.images / name, folder)
    rows = [f"{name},{' '.join(scenes.truth[name].split()[:3])}\n" for name in names[:8]]
    (folder / "captions.csv").write_text("image,caption\n" + "".join(rows))
    return folder


def train_pool(collection, out, folder, passes, **options):
    pool = {"captioner": str(folder), "judged": 2, "candidates": 2, "passes": passes, "rate": 0.05}
    return quick_train(collection, collection / "captions.csv", out, config={"pool": pool}, **options)


def pretrained_in(model):
    return model._parts.captioners[0].captioner


def assert_captions_as_its_run_did(run, collection):
    drafts = read_drafts(run / "captions.jsonl")
    assert fewcap.load(run).caption([collection / name for name in drafts]) == [one.caption for one in drafts.values()]


def test_likelihoods_and_gradients_are_the_librarys(folder):
    theirs, texts = Theirs(folder, ours := captioner_of(folder)), ["A mill.", "Two barns, 1939", "x", "河"]
    wanted = torch.cat([theirs.log_probs((PICTURES[n // 2], REQUESTS[n // 2]), text) for n, text in enumerate(texts)])
    found = ours.log_probs(images_of(), texts).values
    assert torch.allclose(found, wanted, atol=1e-4)
    teacher = ours.copy()
    torch.nn.init.zeros_(next(teacher.network.parameters()))
    teacher.propose(images_of(), 1)
    (found.sum() + wanted.sum()).backward()
    gradients = {name: weight.grad for name, weight in theirs.model.get_decoder().named_parameters()}
    for name, weight in ours.network.named_parameters():
        assert torch.allclose(weight.grad, gradients[name], rtol=1e-3, atol=1e-2), name
    assert not torch.allclose(found, ours.log_probs(images_of(PICTURES[::-1]), texts).values, atol=1e-3)


@pytest.mark.parametrize("count", [1, 3])
def test_it_writes_what_generate_writes(folder, count):
    theirs = Theirs(folder, ours := captioner_of(folder))
    wanted = [theirs.generate(ours, count, turn) for turn in zip(PICTURES, REQUESTS, strict=True)]
    assert [[one.text for one in group] for group in ours.propose(images_of(), count)] == wanted


def test_each_candidate_has_the_likelihood_that_scoring_gives(folder):
    allow_only(ours := captioner_of(folder, Limits(12, 100)), "abc")
    offers = [["ab", "ab"], ["c", "bca"]]
    found = ours.propose_and_score(images_of(), 4, offers)
    assert [nll for one in found for nll in one.nlls] == pytest.approx(
        mean_nlls(ours.log_probs(images_of(), [*offers[0], *offers[1]])), abs=1e-4
    )
    groups = [one.own + more for one, more in zip(found, ours.sample(images_of(), 6, Sampling(0, 9.0)), strict=True)]
    flat = [candidate for group in groups for candidate in group]
    scored = mean_nlls(ours.log_probs(images_of(), [candidate.text for candidate in flat]))
    pairs = [(one.mean_nll, value) for one, value in zip(flat, scored, strict=True) if one.finished]
    assert len(flat) == 20 and len({len(one.text) for one in flat if one.finished}) > 2
    assert [a for a, _ in pairs] == pytest.approx([b for _, b in pairs], abs=1e-3)


def test_writing_is_read_with_no_adapter(folder, monkeypatch):
    monkeypatch.setattr("fewcap.sources.pretrained.captioner.TRANSCRIPT", NO_LIMITS)
    ours, theirs = captioner_of(folder), Theirs(folder)
    before = ours.propose(images_of(), 1)
    assert ours.transcribe(images_of()) == [theirs.generate(ours, 1, (one, TRANSCRIBE))[0] for one in PICTURES]
    assert ours.propose(images_of(), 1) == before


def test_it_takes_any_shape_of_image_and_any_text_in_a_field(folder):
    pictures = [Image.new("RGB", size) for size in [(1, 1), (3000, 4), (3, 900)]]
    fields = ["<image>", "<boi><|video|><audio>", "<end>\nassistant:"]
    ours = captioner_of(folder)
    assert all(ours.log_probs(images_of(pictures, fields), fields).values.isfinite())
    assert {*ours.template.never, ours.template.end}.isdisjoint(
        ours.base.processor.tokenizer.encode(ours.template.escape("".join(fields)), add_special_tokens=False)
    )


def test_bfloat16_is_near_float32_and_trains(folder, monkeypatch):
    exact, texts = captioner_of(folder), ["A mill.", "x"]
    monkeypatch.setenv("FEWCAP_PRECISION", "bfloat16")
    (quick := captioner_of(folder)).network.load_state_dict(exact.network.state_dict())
    (found := quick.log_probs(images_of(), texts).values).sum().backward()
    assert (found - exact.log_probs(images_of(), texts).values).abs().mean() < 0.2
    assert all(weight.grad.isfinite().all() for weight in quick.network.parameters())
    assert len(quick.propose(images_of(), 2)[0]) == 2


def test_a_fine_tuned_model_loads_and_scores_as_peft_does_with_its_adapter(folder, collection, tmp_path):
    train_pool(collection, tmp_path, folder, passes=1)
    assert_captions_as_its_run_did(tmp_path, collection)
    ours, turn = pretrained_in(fewcap.load(tmp_path)), (PICTURES[0], "Caption.")
    ours.requests, text = Requests("", [], 0, [], []), "A red circle"
    found = ours.log_probs(images_of().source.batch([0]), [text]).values
    assert torch.allclose(found, Theirs(folder, ours).log_probs(turn, text), atol=1e-4)
    assert found.sum() > Theirs(folder).log_probs(turn, text).sum()


@pytest.mark.slow
def test_it_trains_alone_on_undescribed_images_too(gemma3, collection, tmp_path):
    quick_train(collection, collection / "captions.csv", tmp_path, captioner=str(gemma3), config={"refit": False})
    assert "best of n" in json.loads((tmp_path / "metrics.json").read_text())["history"][-1]["losses"]
    assert_captions_as_its_run_did(tmp_path, collection)


def check_prompted(folder, collection, run):
    train_pool(images := shutil.copytree(collection, run.with_name("images")), run, folder, passes=0)
    shutil.rmtree(images)
    assert_captions_as_its_run_did(run, collection)
    ours, lines = pretrained_in(fewcap.load(run)), (collection / "captions.csv").read_text().splitlines()
    assert not list(ours.network.parameters()) and len({shot.jpeg for shot in ours.shots}) == 4
    for shot in ours.shots:
        pixels = np.asarray(shot.picture, float)
        nearest = min(lines[1:], key=lambda line: abs(pixels - Image.open(collection / line.split(",")[0])).sum())
        assert nearest.split(",")[1] == shot.caption
    return ours


def test_a_prompted_model_keeps_its_examples_and_shows_them_as_a_conversation(folder, collection, tmp_path):
    ours, theirs = check_prompted(folder, collection, tmp_path / "run"), Theirs(folder)
    ours.requests, one = Requests("", [], 0, [], []), images_of().source.batch([0])
    turns = [turn for shot in ours.shots for turn in ((shot.picture, shot.request), shot.caption)]
    wanted = theirs.log_probs(*turns, (PICTURES[0], "Caption."), "A mill.")
    assert torch.allclose(ours.log_probs(one, ["A mill."]).values, wanted, atol=1e-4)


def test_the_usual_base_can_be_prompted_too_and_again_after_an_earlier_run(pretrained, collection, tmp_path):
    shots = check_prompted(pretrained, collection, tmp_path / "run").shots
    again = train_pool(collection, tmp_path / "again", pretrained, passes=0, after=tmp_path / "run")
    assert pretrained_in(again).shots == shots


def test_no_caption_loops_but_one_may_copy_its_prompt(gemma3):
    def texts(loop):
        allow_only(ours := captioner_of(gemma3, Limits(30, loop)), "abcdefgh")
        ours.template.never += [ours.template.end]
        every_triple = " ".join(a + b + c for a in "abcdefgh" for b in "abcdefgh" for c in "abcdefgh")
        return [one.text for one in ours.propose(images_of(PICTURES[:1], [every_triple]), 2)[0]]

    def loops(text):
        return any(text[n : n + 3] in text[n + 1 :] for n in range(len(text) - 2))

    assert any(map(loops, texts(100))) and all(len(text) == 30 and not loops(text) for text in texts(3))


def test_a_models_own_settings_for_chat_are_ignored(gemma3, tmp_path):
    chatty = shutil.copytree(gemma3, tmp_path / "chatty")
    GenerationConfig(do_sample=True, temperature=5.0, repetition_penalty=9.0).save_pretrained(chatty)
    (other := captioner_of(chatty)).network.load_state_dict((plain := captioner_of(gemma3)).network.state_dict())
    assert other.propose(images_of(), 2) == plain.propose(images_of(), 2)


def test_a_model_that_can_reason_is_asked_not_to(gemma3, tmp_path):
    file = shutil.copytree(gemma3, tmp_path / "base") / "chat_template.jinja"
    file.write_text(file.read_text() + "{% if enable_thinking is not false %}<think>{% endif %}")
    assert Base(str(file.parent)).chat("Caption.").endswith("assistant:")


def test_an_image_keeps_its_shape_and_a_large_one_is_shrunk():
    sizes = [fitted((Original(Image.new("RGB", size)), 1)).size for size in [(300, 200), (4000, 3000)]]
    assert sizes == [(300, 200), (768, 576)]


def as_an_earlier_version_saved_it(captioner):
    saved, tensors = captioner.export()
    return PretrainedCaptioner.restore({k: saved[k] for k in saved.keys() - {"packed", "shots"}}, tensors, None, None)


def test_an_earlier_model_is_run_as_it_was_trained(gemma3):
    earlier = captioner_of(gemma3, packed=True)
    assert as_an_earlier_version_saved_it(earlier).propose(images_of(), 2) == earlier.propose(images_of(), 2)


@needs_torchvision
@pytest.mark.parametrize("family", ["lfm2_vl", "qwen3_5"])
def test_an_earlier_model_that_was_computed_wrongly_is_now_run_rightly_with_a_warning(family, tmp_path, caplog):
    right = captioner_of(tiny_families.write(tmp_path, family))
    assert as_an_earlier_version_saved_it(right).propose(images_of(), 2) == right.propose(images_of(), 2)
    assert "training it again" in caplog.text


@pytest.mark.skipif(HAS_TORCHVISION, reason="torchvision is installed")
def test_a_missing_torchvision_is_named_before_any_training(gemma3, collection, tmp_path, monkeypatch):
    base = shutil.copytree(gemma3, tmp_path / "base")
    (base / "config.json").write_text(json.dumps({"model_type": "qwen3_vl"}))
    parts = {"image_processor": {"image_processor_type": "Qwen2VLImageProcessor"}}
    parts |= {"video_processor": {"video_processor_type": "Qwen3VLVideoProcessor"}}
    (base / "processor_config.json").write_text(json.dumps({"processor_class": "Qwen3VLProcessor", **parts}))
    monkeypatch.setattr("fewcap.training.loop.Trainer.fit", None)
    with pytest.raises(FewcapError, match=r"needs torchvision.*\[vision\]"):
        train_pool(collection, tmp_path / "run", base, passes=1)
