"""Whole runs with a pretrained captioner, alone and in the default's pool, and the pool's parts."""

import csv
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from conftest import BACKBONE, candidates_of, quick_train, resolve
from PIL import Image
from safetensors.torch import load_file

import fewcap
from fewcap import FewcapError
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.collection.reading import Item
from fewcap.data.collection.splits import make_split
from fewcap.languages.table import GENERIC
from fewcap.runs import fitting
from fewcap.runs.stored.folder import WORK
from fewcap.runs.trial import cross_validation
from fewcap.runtime.hub import load_pretrained
from fewcap.selection.candidates import Candidates
from fewcap.selection.config import USUAL_PARTNER
from fewcap.selection.signals.fields import CONTRADICTION, KnownFields
from fewcap.selection.signals.sources import Garbled
from fewcap.selection.weights import WeightFitter
from fewcap.settings.request import Request
from fewcap.sources.examples import Examples
from fewcap.sources.pretrained import base
from fewcap.sources.pretrained.prompts import Requests
from fewcap.sources.protocol import Candidate
from fewcap.vision.cache import Original

MODEL_FILES = ["model.json", "model.safetensors", "graphs.safetensors"]


@pytest.fixture(scope="module")
def records(scenes, tmp_path_factory):
    """Twelve described scenes and six others, most with a place."""
    folder, names = tmp_path_factory.mktemp("records"), list(scenes.truth)[:18]
    with (folder / "records.csv").open("w", newline="") as file:
        (rows := csv.writer(file)).writerow(["image", "caption", "place"])
        for number, name in enumerate(names):
            shutil.copy(scenes.images / name, folder)
            place = ["Ohio", "Utah", ""][number % 3]
            rows.writerow([name, f"{' '.join(scenes.truth[name].split()[:3])} {place}" * (number < 12), place])
    return SimpleNamespace(images=folder, captions=folder / "records.csv", undescribed=names[12:])


def train_pool(records, out, pretrained, **options):
    pool = {"captioner": str(pretrained), "judged": 6, "candidates": 2, "passes": 1}
    return quick_train(records.images, records.captions, out, config={"pool": pool}, **options)


@pytest.fixture(scope="module")
def pooled(records, pretrained, tmp_path_factory):
    train_pool(
        records, out := tmp_path_factory.mktemp("pooled"), pretrained, context_column="place", instruction="Be brief."
    )
    return out


def test_a_pooled_model_stores_an_adapter_and_captions_new_records_as_its_run_did(pooled, records, pretrained, cli):
    saved, drafts = json.loads((pooled / "model.json").read_text()), read_drafts(pooled / "captions.jsonl")
    assert saved["sources"][0]["base"]["name"] == str(pretrained) and saved["context"] == ["place"]
    assert all("lora_" in name for name in load_file(pooled / "model.safetensors") if name.startswith("pretrained."))
    assert not (pooled / WORK).exists() and "with the pretrained captioner" in (pooled / "report.html").read_text()
    paths = [records.images / name for name in reversed(records.undescribed)]
    lines = cli("caption", pooled, *paths, "--captions", records.captions).out.splitlines()
    assert [json.loads(line)["caption"] for line in lines] == [drafts[path.name].caption for path in paths]
    assert "give the images' records" in cli("caption", pooled, paths[0]).err


def test_a_run_loads_its_base_once(records, pretrained, tmp_path, monkeypatch):
    loads = []
    monkeypatch.setattr(base, "load_pretrained", lambda *a, **k: loads.append(a) or load_pretrained(*a, **k))
    train_pool(records, tmp_path, pretrained, instruction="Be brief.")
    assert len(loads) == 1


def test_no_draft_states_another_place_than_its_records(pooled, records):
    model, paths = fewcap.load(pooled), [records.images / name for name in records.undescribed]
    for place, other in (("Ohio", "Utah"), ("Utah", "Ohio")):
        assert not [text for text in model.caption(paths, [{"Place": place, "year": 1939}] * 6) if other in text]
    with pytest.raises(FewcapError, match="reads place, not county"):
        model.caption(paths[:1], [{"county": "Pike"}])
    assert (
        model.explain(paths[0]).caption == model.caption(paths[:1])[0] and 0 < model.match(paths[:1], ["A star"])[0] < 4
    )


def test_a_saved_pool_captions_alike_with_its_base_moved(pooled, records, pretrained, tmp_path):
    model, paths = fewcap.load(pooled), [records.images / name for name in records.undescribed[:2]]
    model.save_pretrained(tmp_path / "saved")
    moved = fewcap.Model.from_pretrained(tmp_path / "saved", base=shutil.copytree(pretrained, tmp_path / "base"))
    assert moved.draft(paths) == model.draft(paths)
    model._parts.save(tmp_path, local_paths=False)
    assert str(pretrained) not in (tmp_path / "model.json").read_text()


def test_a_stopped_pool_ends_as_an_unbroken_one(pooled, records, pretrained, tmp_path, monkeypatch):
    def stopping(path, content):
        write(path, content)
        raise KeyboardInterrupt

    write, stops = cross_validation.write_json, 0
    monkeypatch.setattr(cross_validation, "write_json", stopping)
    while not (tmp_path / "metrics.json").exists():
        try:
            train_pool(records, tmp_path, pretrained, context_column="place", instruction="Be brief.")
        except KeyboardInterrupt:
            stops += 1
    assert stops == 1  # after the one fold, since the known fields need the pretrained captioner anyway
    for name in [*MODEL_FILES, "captions.jsonl", "held_out_captions.jsonl"]:
        assert (tmp_path / name).read_bytes() == (pooled / name).read_bytes(), name


def test_provisional_drafts_and_the_time_left_come_before_any_fine_tuning(
    records, pretrained, tmp_path, monkeypatch, caplog
):
    with monkeypatch.context() as patch, caplog.at_level("INFO", "fewcap"), pytest.raises(TypeError):
        patch.setattr(fitting, "fine_tune", None)
        train_pool(records, tmp_path, pretrained)
    first = read_drafts(tmp_path / "captions.jsonl")
    assert list(first) == records.undescribed and all("provisional" in draft.flags for draft in first.values())
    assert first[records.undescribed[0]].caption in caplog.text and "left in all" in caplog.text
    train_pool(records, tmp_path, pretrained)
    assert not any("provisional" in draft.flags for draft in read_drafts(tmp_path / "captions.jsonl").values())


def test_the_final_adapter_goes_on_from_the_trials(records, pretrained, tmp_path, monkeypatch):
    def noting(captioner, job, settings, *rest):
        before = {name: weight.clone() for name, weight in captioner.network.state_dict().items()}
        after = tune(captioner, job, settings, *rest)
        fits.append((before, after.network.state_dict(), len(job.trainer.method.context.described.images)))
        return after

    tune, fits = fitting.fine_tune, []
    monkeypatch.setattr(fitting, "fine_tune", noting)
    train_pool(records, tmp_path, pretrained)
    (_, trial, some), (start, _, every) = fits
    assert (some, every) == (10, 12) and all(torch.equal(trial[name], start[name]) for name in trial)


@pytest.mark.parametrize(
    ("text", "asked", "is_tried"),
    [
        ("A dog is running over the grass in a park.", {}, True),
        ("Ein Hund läuft im Park über eine Wiese.", {}, False),
        ("Ein Hund läuft im Park über eine Wiese.", {"pool": {"optional": False}}, True),
        ("Zapatillas Nike negras", {}, True),
    ],
)
def test_the_usual_model_is_not_tried_on_sentences_in_another_language(text, asked, is_tried):
    settings = Request.of(asked, preset="cpu").for_collection([Item(f"{n}.jpg", [text]) for n in range(10)])
    assert bool(settings.pool.captioner) == is_tried


def test_a_run_does_not_resume_on_another_base(records, pretrained, tmp_path, monkeypatch):
    base = shutil.copytree(pretrained, tmp_path / "base")
    monkeypatch.setattr("fewcap.training.loop.Trainer.fit", None)
    with pytest.raises(TypeError):
        train_pool(records, tmp_path / "run", base)
    (base / "generation_config.json").write_text("{}")
    with pytest.raises(FewcapError, match="base has changed since this run began"):
        train_pool(records, tmp_path / "run", base)


@pytest.mark.parametrize(("hopeless", "folds"), [(0, 2), (1e9, 1)])
def test_a_pretrained_captioner_that_adds_nothing_is_left_out(
    records, pretrained, tmp_path, monkeypatch, caplog, hopeless, folds
):
    monkeypatch.setattr(cross_validation, "HOPELESS", hopeless)
    monkeypatch.setattr(cross_validation, "ENOUGH", 2)
    monkeypatch.setattr(cross_validation, "LEAST_GAIN", 100)
    with caplog.at_level("INFO", "fewcap"):
        train_pool(records, tmp_path / "pool", pretrained)
    quick_train(records.images, records.captions, tmp_path / "guided")
    assert "So it is left out" in caplog.text and caplog.text.count("Fine-tuning") == folds
    for name in [*MODEL_FILES, "captions.jsonl"]:
        assert (tmp_path / "pool" / name).read_bytes() == (tmp_path / "guided" / name).read_bytes()


@pytest.mark.parametrize(
    ("method", "term"), [("supervised", "caption"), ("self-training", "own captions"), ("wgm", "best of n")]
)
def test_it_trains_alone_under_each_method(records, pretrained, tmp_path, method, term):
    model = quick_train(
        records.images,
        records.captions,
        tmp_path,
        captioner=str(pretrained),
        method=method,
        config={"refit": False, "schedule": {"rate": 0.1}},
    )
    first, last = json.loads((tmp_path / "metrics.json").read_text())["history"]
    assert term in last["losses"] and last["losses"]["caption"] < first["curve"][0]["caption"]
    drafts = read_drafts(tmp_path / "captions.jsonl")
    assert model.caption([records.images / name for name in drafts]) == [draft.caption for draft in drafts.values()]


def test_a_changed_base_and_swapped_weights_are_refused(pooled, run, pretrained, tmp_path):
    shutil.copytree(pooled, tmp_path, dirs_exist_ok=True)
    shutil.copy(run / "graphs.safetensors", tmp_path)
    with pytest.raises(FewcapError, match=r"graphs\.safetensors is damaged, or is another model's"):
        fewcap.load(tmp_path)
    shutil.copy(pooled / "graphs.safetensors", tmp_path)
    (shutil.copytree(pretrained, tmp_path / "base") / "generation_config.json").write_text("{}")
    (tmp_path / "model.json").write_text(
        (pooled / "model.json").read_text().replace(str(pretrained), str(tmp_path / "base"))
    )
    with pytest.raises(FewcapError, match="is not the pretrained captioner that this model was trained on"):
        fewcap.load(tmp_path)


@pytest.mark.parametrize(
    ("preset", "asked", "captioner", "pool"),
    [
        ("cpu", {}, "guided", USUAL_PARTNER),
        ("gpu", {"method": "wgm", "views": 1, "context": ["place"]}, "guided", USUAL_PARTNER),
        ("gpu", {"captioner": "guided"}, "guided", ""),
        ("debug", {"context": ["place"], "instruction": "Be brief."}, "guided", ""),
        ("paper", {}, "aoanet", ""),
        ("cpu", {"captioner": "guided"}, "guided", ""),
        ("cpu", {"captioner": "vlm"}, "vlm", ""),
        ("cpu", {"captioner": "someone/a-model"}, "someone/a-model", ""),
        ("cpu", {"words": "heron"}, "guided", ""),
        ("cpu", {"model": {"width": 64}}, "guided", ""),
        ("cpu", {"method": "supervised"}, "guided", ""),
        ("cpu", {"method": "supervised", "instruction": "Be brief."}, "vlm", ""),
    ],
)
def test_what_is_asked_for_chooses_the_captioners(preset, asked, captioner, pool):
    settings = resolve(preset, asked, {})
    assert (settings.captioner, settings.pool.captioner) == (captioner, pool)


def test_an_instruction_that_nothing_would_read_is_refused():
    with pytest.raises(FewcapError, match="only a pretrained captioner reads --instruction"):
        resolve("cpu", {"captioner": "guided", "instruction": "Be brief."}, {})


@pytest.mark.parametrize("count", [3, 8, 60, 200, 300, 2000])
def test_a_fold_never_learns_from_a_picture_that_it_judges(count):
    items = [
        Item(f"{n:04}", ["a"], copy_of=f"{n - 1:04}" if n % 7 == 6 else None, accepted=n % 9 == 8) for n in range(count)
    ]
    trial = make_split(items, None, False, 0)
    folds = [trial, *cross_validation.more_folds(trial, trial.with_held_out_described(), resolve("cpu", None, {}))]
    judged = [item for fold in folds for item in fold.held_out]
    assert len({item.name for item in judged}) == len(judged) >= min(0.6 * count, 108)
    assert not any(item.accepted for item in judged) and len(folds) <= 4
    for fold in folds:
        assert fold.described and {i.picture for i in fold.described}.isdisjoint(i.picture for i in fold.held_out)


def from_sources(texts, sources, images):
    each = enumerate(zip(texts, sources, strict=True))
    return Candidates.of(
        [[Candidate(text, 0.0, True, name, sources[:n].count(name)) for n, (text, name) in each]] * images
    )


def test_the_fitter_learns_the_signal_that_tells_and_judges_no_image_by_its_own_score():
    costs = {name: torch.rand(100, 6) for name in ("likelihood", "graph", "retrieval")}
    candidates = replace(from_sources([""] * 6, "aaaaab", 100), mean_nll=costs["likelihood"], costs=costs)
    judged = WeightFitter(candidates, 2 - costs["retrieval"] + 0.05 * torch.randn(100, 6), "a")
    assert (judged.order()[:, 0] == costs["retrieval"].argmin(1)).float().mean() > 0.7
    scores = judged.scores.clone()
    scores[0] = 1000 * costs["graph"][0]
    orders = replace(judged, scores=scores).order(), judged.order()
    assert torch.equal(orders[0][0], orders[1][0]) and not torch.equal(*orders)


@pytest.mark.parametrize(("scores", "chosen"), [([2.0, 1, 1, 1], 3), ([1.0, 1, 2, 2], 2)])
def test_what_the_pretrained_captioner_finds_garbled_gives_way_where_it_is_the_better_writer(scores, chosen):
    texts, nll = (
        ["a girl", "a child", "a girl in a smiling", "A girl, by a person."],
        torch.tensor([[1.0, 2.5, 2.5, 3]]),
    )
    candidates = replace(from_sources(texts, "aabb", 10), mean_nll=nll.repeat(10, 1))
    garbled = Garbled("a", ("b",), Examples([["a girl by a person"]], GENERIC))(None, candidates)
    assert garbled[0].tolist() == [0, 0, 1, 0]
    costs = {"garbled": garbled, "flaws": torch.tensor([[0.9, 0.9, 0, 0.5]] * 10), "graph": torch.zeros(10, 4)}
    judged = WeightFitter(replace(candidates, costs=costs), torch.tensor([scores] * 10), "a")
    assert judged.order()[:, 0].tolist() == [chosen] * 10


def test_a_field_is_stated_only_by_its_whole_value_and_an_everyday_word_contradicts_nothing():
    described = [({"place": "Virginia"}, ["A bath in Virginia"]), ({"place": "Ohio"}, ["A mill"]), ({}, ["Utah"])]
    fields = KnownFields.fit(GENERIC, described, [{"place": "West Virginia"}, {"place": "Bath"}])
    texts = ["Mill, VIRGINIA.", "A mill", "Mill, West Virginia", "Virginia or Ohio", "Bath, Virginia"]
    images = SimpleNamespace(originals=[Original(None, {"place": "Virginia"}), Original(None, {})])
    assert fields(images, candidates_of(texts, texts)).tolist() == [
        [0, 0.5, CONTRADICTION + 0.5, CONTRADICTION, 0],
        [0] * 5,
    ]


def test_a_prompt_never_holds_its_images_own_caption_and_prefers_one_with_its_fields():
    requests = Requests("Be brief.", ["place"], 2, list("abcd"), [{}, {}, {}, {"place": "Ohio"}])
    images = SimpleNamespace(
        rows=[0, 1],
        examples=[0, -1],
        originals=[Original(None, {}), Original(None, {"place": "Ohio"})],
        reading=SimpleNamespace(similarity=torch.tensor([[0, -1, -2, -3], [1, 3, 2, 0.0]])),
    )
    assert requests(images) == ["Similar: c\nSimilar: b\nBe brief.", "Similar: b\nSimilar: d\nplace: Ohio\nBe brief."]


def test_a_prompt_names_its_images_likeliest_nodes():
    requests = Requests("", [], 0, [], [], 2, ["dog", "red", "run"])
    reading = SimpleNamespace(probabilities=torch.tensor([[0.5, 0.1, 0.9], [0.2, 0.7, 0.2]]))
    images = SimpleNamespace(rows=[0, 1], originals=[Original(None, {})] * 2, reading=reading)
    assert requests(images) == ["run dog\nCaption.", "red dog\nCaption."]


def test_the_suite_scores_each_column_once(scenes, pretrained, tmp_path, cli, monkeypatch):
    (folder := tmp_path / "data/fashion").mkdir(parents=True)
    (folder / "images").symlink_to(scenes.images)
    rows = [
        f"{name},{text.split(',')[0]},Acme,{'test' if n < 4 else 'train'}\n"
        for n, (name, text) in enumerate(scenes.truth.items())
    ]
    (folder / "records.csv").write_text("image,title,brand,split\n" + "".join(rows))
    pool = {"captioner": str(pretrained), "judged": 2, "candidates": 2, "passes": 1}
    (tmp_path / "quick.json").write_text(json.dumps({"pool": pool, "refit": False}))
    command = [
        "study",
        "suite",
        tmp_path / "data",
        "--out",
        tmp_path / "out",
        "--preset",
        "debug",
        "--backbone",
        BACKBONE,
    ]
    assert "needs flickr8k/bench.json" in cli(*command).err
    command += ["--config", tmp_path / "quick.json", "--described", 12, "--only", "Fashion"]
    first = cli(*command)
    [found] = csv.DictReader((tmp_path / "out/suite.csv").read_text("utf-8-sig").splitlines())
    gain = float(found["Default"]) / max(float(found["Guided"]), float(found["Fine-tuned"])) - 1
    assert float(found["Nearest"]) > float(found["Prompted"]) and f"is {gain:+.1%}" in first.out
    monkeypatch.setattr("fewcap.studies.alternatives.prepare", None)
    monkeypatch.setattr("fewcap.studies.runner._fill_cache", None)
    assert cli(*command).out == first.out


def edited(records, folder, changes):
    """The records, with other captions for some rows."""
    rows = list(csv.reader(records.captions.read_text().splitlines()))
    for number, caption in changes.items():
        rows[1 + number][1] = caption
    with (folder / "edited.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return SimpleNamespace(images=records.images, captions=folder / "edited.csv")


def test_a_run_after_edits_learns_them_and_says_whose_trial_it_has(pooled, records, pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr("fewcap.runs.run.validate", None)
    options = {"context_column": "place", "instruction": "Be brief.", "after": pooled}
    train_pool(records, same := tmp_path / "same", pretrained, **options)
    assert all((same / name).read_bytes() == (pooled / name).read_bytes() for name in MODEL_FILES)

    train_pool(edited(records, tmp_path, {12: "A quagga Ohio"}), out := tmp_path / "run", pretrained, **options)
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["after"] == {"run": pooled.name, "described": 12} and metrics["final_described"] == 13
    assert list(read_drafts(out / "captions.jsonl")) == sorted(records.undescribed[1:])
    assert (out / "model.safetensors").read_bytes() != (pooled / "model.safetensors").read_bytes()
    assert f"are those of {pooled.name}" in (out / "report.html").read_text()


@pytest.fixture
def tuned(monkeypatch):
    """For each fine-tuning: whether its adapter had been trained before, and the captions that it then learned from."""
    found, fine_tune = [], fitting.fine_tune

    def watched(captioner, *arguments):
        trained = any(weight.any() for name, weight in captioner.network.state_dict().items() if "lora_B" in name)
        found.append((trained, texts := set()))
        log_probs = type(captioner).log_probs
        with monkeypatch.context() as patch:
            patch.setattr(type(captioner), "log_probs", lambda *given: texts.update(given[2]) or log_probs(*given))
            return fine_tune(captioner, *arguments)

    monkeypatch.setattr(fitting, "fine_tune", watched)
    return found


def train_after(earlier, records, pretrained, out, changes):
    options = {"context_column": "place", "instruction": "Be brief.", "after": earlier}
    train_pool(edited(records, out.parent, changes), out, pretrained, **options)
    return json.loads((out / "metrics.json").read_text())


def test_the_adapter_goes_on_with_the_added_captions_alone(pooled, records, pretrained, tmp_path, tuned):
    earlier, changes = pooled, {}
    for number, caption in {12: "A quagga Ohio", 13: "An okapi Utah"}.items():
        changes[number] = caption
        assert train_after(earlier, records, pretrained, earlier := tmp_path / str(number), changes)["carried"]
    assert tuned == [(True, {caption}) for caption in changes.values()]


@pytest.mark.parametrize("change", ["caption", "withdrawn", "field", "image"])
def test_nothing_that_has_changed_is_carried_over(pooled, records, pretrained, tmp_path, tuned, change):
    scored = read_drafts(pooled / "held_out_captions.jsonl")
    rows = [line.split(",") for line in records.captions.read_text().splitlines()[1:13]]
    number, (name, *_) = next((n, row) for n, row in enumerate(rows) if row[0] not in scored and row[-1])
    shutil.copytree(records.images, copy := tmp_path / "copy")
    if change == "image":
        Image.new("RGB", (64, 64), "teal").save(copy / name)
    if change == "field":
        line = ",".join(rows[number])
        (copy / "records.csv").write_text(records.captions.read_text().replace(line, line[:-4] + "Iowa"))
    changes = {"caption": {number: "A quagga"}, "withdrawn": {number: ""}}.get(change, {})
    copied = SimpleNamespace(images=copy, captions=copy / "records.csv")
    metrics = train_after(pooled, copied, pretrained, tmp_path / "run", changes)
    assert "after" in metrics and not metrics["carried"] and [trained for trained, _ in tuned] == [False]


def test_a_run_that_goes_on_resumes_without_the_earlier_one(pooled, records, pretrained, tmp_path, monkeypatch):
    earlier, changes = shutil.copytree(pooled, tmp_path / "earlier"), {12: "A quagga Ohio"}
    assert train_after(earlier, records, pretrained, tmp_path / "whole", changes)["carried"]
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(fitting, "fine_tune", None)
        train_after(earlier, records, pretrained, tmp_path / "stopped", changes)
    shutil.rmtree(earlier)
    train_after(None, records, pretrained, tmp_path / "stopped", changes)
    for name in MODEL_FILES:
        assert (tmp_path / "stopped" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_trial_is_made_anew_for_other_settings_or_far_more_captions(records, tmp_path):
    def train(name, described, **options):
        few = edited(records, tmp_path, dict.fromkeys(range(described, 12), ""))
        quick_train(few.images, few.captions, tmp_path / name, **options)
        return json.loads((tmp_path / name / "metrics.json").read_text()).get("after")

    assert not train("first", 6)
    assert train("second", 9, after=tmp_path / "first") == {"run": "first", "described": 6}
    assert not train("third", 10, after=tmp_path / "second")
    assert not train("seeded", 6, after=tmp_path / "first", seed=1)
    with pytest.raises(FewcapError, match="--after needs a finished run"):
        train("fourth", 6, after=tmp_path / "nothing")
