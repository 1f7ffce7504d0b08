import json
import shutil

import pytest
from conftest import BACKBONE, quick_train, resolve
from PIL import Image
from tiny_pool import BASE, POOL, SHORT_POOL

import fewcap
from fewcap import FewcapError
from fewcap.data.collection.reading import load_collection
from fewcap.data.collection.splits import make_split
from fewcap.demo.scenes import write_scenes
from fewcap.methods.self_training import SelfTraining
from fewcap.methods.wgm import Wgm
from fewcap.runtime.config import override
from fewcap.settings.request import PRESETS
from fewcap.settings.run_settings import Settings
from fewcap.sources.words import guided
from fewcap.sources.words.guided import GRAMMAR
from fewcap.studies.plan import NAMED, read_plan
from fewcap.training.evaluation import HeldOut
from fewcap.training.history import path_to_best
from fewcap.training.loop import Trainer
from fewcap.training.state import TrainingState

LEARNED = ["model.safetensors", "graphs.safetensors", "model.json", "captions.jsonl"]
AOANET = {"captioner": "aoanet", "config": {"fallback": False}}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def same_files(first, second):
    return [(first / name).read_bytes() == (second / name).read_bytes() for name in LEARNED]


@pytest.fixture(scope="module")
def aoanet_run(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("aoanet")
    quick_train(scenes.images, scenes.captions, out, **AOANET)
    return out


def test_a_run_captions_the_undescribed_images_with_a_model_of_all_the_described(run, scenes):
    assert [line["image"] for line in lines(run / "captions.jsonl")] == list(scenes.truth)[30:60]
    found = metrics(run)
    assert found["images"] == {"described": 24, "undescribed": 30, "held_out": 6, "test": 10}
    assert found["final_described"] == 30
    assert [r["stage"] for r in found["history"]] == ["warm-up", "XE"] and found["history"][1]["W inter"] > 0
    kept = found["history"][0 if found["fell_back"] else 1]  # which is luck, for a model this small
    assert found["held_out"]["CIDEr-D"] == pytest.approx(kept["CIDEr-D"])


def test_aoanet_has_both_terms_in_both_stages_and_keeps_their_best_round(aoanet_run):
    found = metrics(aoanet_run)
    assert found["held_out"]["CIDEr-D"] == pytest.approx(max(r["CIDEr-D"] for r in found["history"][3:]))
    last = {record["stage"]: record for record in found["history"]}
    assert list(last) == ["warm-up", "XE", "RL"] and list(last["warm-up"]["losses"]) == ["caption"]
    for stage in ("XE", "RL"):
        assert last[stage]["W inter"] > 0 and last[stage]["W intra"] > 0 and last[stage]["losses"]["best of n"] > 0


def test_a_moved_model_gives_the_runs_captions_for_paths_and_pil_images(run, scenes, tmp_path):
    model = fewcap.load(shutil.copytree(run, tmp_path / "moved"))
    written = lines(run / "captions.jsonl")
    paths = [scenes.images / line["image"] for line in written]
    assert model.caption(paths) == [line["caption"] for line in written]
    assert model.caption([Image.open(paths[0]), str(paths[1])]) == [line["caption"] for line in written[:2]]
    assert len({line["caption"] for line in written}) > 1


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"method": "supervised"}, {"caption"}),
        ({"method": "nearest"}, {"caption", "nearest captions"}),
        ({"method": "self-training"}, {"caption", "own captions"}),
        ({"config": {"fallback": False, "wgm": {"estimator": "reinforce"}}}, {"caption", "inter", "intra"}),
    ],
)
def test_methods_share_a_warm_up_and_then_differ(aoanet_run, scenes, tmp_path, options, terms):
    quick_train(scenes.images, scenes.captions, tmp_path, **AOANET | options)
    ours, wgm = metrics(tmp_path)["history"], metrics(aoanet_run)["history"]
    assert [r["losses"] for r in ours[:3]] == [r["losses"] for r in wgm[:3]]
    assert set(ours[3]["losses"]) == set(ours[-1]["losses"]) == terms


def test_hidden_and_test_captions_reach_nothing(tmp_path):
    write_scenes(images := tmp_path / "images", captions := tmp_path / "captions.jsonl", 14, 1, 2)
    split = make_split(load_collection(images, captions), 10, True, 0)
    shown = {item.name for item in split.described + split.held_out}
    rows = [r if r["image"] in shown else {**r, "captions": ["zebras juggle lava"] * 4} for r in lines(captions)]
    (tmp_path / "nonsense.jsonl").write_text("\n".join(map(json.dumps, rows)))
    quick_train(images, captions, tmp_path / "a", described=10, config=SHORT_POOL)
    quick_train(images, tmp_path / "nonsense.jsonl", tmp_path / "b", described=10, config=SHORT_POOL)
    assert all(same_files(tmp_path / "a", tmp_path / "b")) and metrics(tmp_path / "a")["pool"]["used"]
    assert metrics(tmp_path / "a")["test"] != metrics(tmp_path / "b")["test"]


def test_held_out_captions_reach_only_the_final_model(run, scenes, tmp_path):
    held_out = {line["image"] for line in lines(run / "held_out_captions.jsonl")}
    rows = [{**r, "captions": ["zebras juggle"] * 3} if r["image"] in held_out else r for r in lines(scenes.captions)]
    (tmp_path / "changed.jsonl").write_text("\n".join(map(json.dumps, rows)))
    quick_train(scenes.images, tmp_path / "changed.jsonl", tmp_path / "final")
    assert "zebras" in (tmp_path / "final/model.json").read_text()
    for name, captions in (("a", scenes.captions), ("b", tmp_path / "changed.jsonl")):
        quick_train(scenes.images, captions, tmp_path / name, config={"refit": False, "decoding": {"candidates": 1}})
    assert same_files(tmp_path / "a", tmp_path / "b") == [True, True, False, True]
    first, second = (json.loads((tmp_path / name / "model.json").read_text()) for name in "ab")
    assert [key for key in first if first[key] != second[key]] == ["held_out"]
    quick_train(scenes.images, scenes.captions, tmp_path / "trial", config={"refit": False})
    assert metrics(tmp_path / "trial")["held_out"] == metrics(run)["held_out"]


@pytest.mark.parametrize(("method", "falls_back"), [(None, True), ("wgm", True), ("self-training", False)])
def test_clear_harm_is_undone_and_told_except_in_a_baseline(scenes, tmp_path, monkeypatch, caplog, method, falls_back):
    config = {"decoding": {"precedent": 0}, "schedule": {"warm_up_passes": 10}}  # precedents would hide the harm
    no_rounds = {**config, "schedule": {**config["schedule"], "xe_rounds": 0}}
    quick_train(scenes.images, scenes.captions, tmp_path / "without", config=no_rounds)

    def forget(self, captioner, images):
        return {"harm": 1e4 * sum(parameter.square().sum() for parameter in captioner.trainable().values())}

    monkeypatch.setattr(Wgm, "losses", forget)
    monkeypatch.setattr(SelfTraining, "losses", forget)
    quick_train(scenes.images, scenes.captions, tmp_path / "run", method=method, config=config)
    assert metrics(tmp_path / "run")["fell_back"] == ("did harm" in caplog.text) == falls_back
    assert all(same_files(tmp_path / "run", tmp_path / "without")) == falls_back


def test_supplied_words_can_be_said_in_the_users_spelling(scenes, tmp_path):
    model = quick_train(scenes.images, scenes.captions, tmp_path, words=["Rhombus"])
    parts = model._parts
    assert "Rhombus" in parts.captioners[0].captioner.vocabulary.words and parts.matcher.node_of("rhombus") >= 0


@pytest.mark.parametrize("rounds", [2, 3, 4, 6])
def test_an_interrupted_run_resumes_to_the_same_model(aoanet_run, scenes, tmp_path, monkeypatch, rounds):
    save, run_round, trained = TrainingState.save, Trainer.run_round, []

    def save_and_stop(state, path):
        save(state, path)
        if len(state.history) == rounds:
            raise KeyboardInterrupt

    monkeypatch.setattr(TrainingState, "save", save_and_stop)
    monkeypatch.setattr(Trainer, "run_round", lambda *arguments: trained.append(1) or run_round(*arguments))
    with pytest.raises(KeyboardInterrupt):
        quick_train(scenes.images, scenes.captions, tmp_path, **AOANET)
    monkeypatch.setattr(TrainingState, "save", save)
    quick_train(scenes.images, scenes.captions, tmp_path, **AOANET)
    assert all(same_files(aoanet_run, tmp_path))
    assert len(trained) == 6 + len(path_to_best(metrics(tmp_path)["history"]))


def test_a_stage_stops_when_the_held_out_score_stalls(scenes, tmp_path, monkeypatch):
    scores, weights = iter([1, 5, 4, 3, 2, 6, 6, 6, 1, 1, 1]), []

    def scripted(_, writer):
        weights.append(writer.captioner.network.output.bias.tolist())
        return {"CIDEr-D": (score := next(scores)), "CIDEr-D of each image": [score] * 6, "graph weight": 1.0}

    monkeypatch.setattr(HeldOut, "evaluate", scripted)
    schedule = {"patience": 2, "warm_up_rounds": 9, "xe_rounds": 9, "rl_rounds": 9, "max_steps": 1}
    config = {"method": "supervised", "captioner": "aoanet", "refit": False, "schedule": schedule}
    model = quick_train(scenes.images, scenes.captions, tmp_path, config=config)
    assert [r["stage"] for r in metrics(tmp_path)["history"]] == ["warm-up"] * 4 + ["XE"] * 4 + ["RL"] * 3
    assert model._parts.captioners[0].captioner.network.output.bias.tolist() == weights[5]


def test_a_folder_is_never_taken_from_another_run_or_from_the_user(run, scenes, tmp_path):
    with pytest.raises(FewcapError, match=r"other settings \(seed\)"):
        quick_train(scenes.images, scenes.captions, run, seed=1)
    (tmp_path / "captions.jsonl").write_text(scenes.captions.read_text().replace("red", "scarlet"))
    with pytest.raises(FewcapError, match="other images or captions"):
        quick_train(scenes.images, tmp_path / "captions.jsonl", run)
    with pytest.raises(FewcapError, match=r"would replace captions\.jsonl"):
        quick_train(scenes.images, tmp_path / "captions.jsonl", tmp_path)


def test_a_resumed_run_takes_its_settings_from_its_own_record(scenes, tmp_path, monkeypatch, caplog):
    def stop(*_):
        raise KeyboardInterrupt

    config = {"refit": False, "schedule": {"passes": 1}}
    quick_train(scenes.images, scenes.captions, tmp_path / "whole", seed=5, config=config)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_round", stop)
        quick_train(scenes.images, scenes.captions, tmp_path / "run", seed=5, config=config)
    with pytest.raises(FewcapError, match=r"other settings \(preset\)"):
        fewcap.train(scenes.images, scenes.captions, tmp_path / "run", preset="cpu")
    fewcap.train(scenes.images, scenes.captions, tmp_path / "run")
    assert all(same_files(tmp_path / "whole", tmp_path / "run")) and "keeps the settings" in caplog.text

    monkeypatch.setitem(guided.PRESETS, "debug", {})  # as a later release might
    quick_train(scenes.images, scenes.captions, tmp_path / "run", seed=5, config=config)
    with pytest.raises(FewcapError, match=r"other settings \(seed\)"):  # a finished run is not passed off as another
        quick_train(scenes.images, scenes.captions, tmp_path / "run", config=config)


def test_the_dataclasses_hold_the_defaults_and_naming_wgm_changes_nothing():
    assert resolve("cpu", None, {}) == resolve("cpu", None, {"method": "wgm"}) == override(Settings(), GRAMMAR)


def test_three_described_images_and_no_others_are_enough(scenes, tmp_path):
    (tmp_path / "images").mkdir()
    for name in list(scenes.truth)[:3]:
        shutil.copy(scenes.images / name, tmp_path / "images")
    model = quick_train(tmp_path / "images", scenes.captions, tmp_path / "run")
    image = [scenes.images / "040.png"]
    assert lines(tmp_path / "run" / "captions.jsonl") == []
    assert model.caption(image)[0] and 0 <= model.match(image, ["a red star"])[0] < 4


def test_captions_past_the_length_limit_get_a_warning(scenes, tmp_path, caplog):
    config = {"decoding": {"max_length": 8}, "schedule": {"max_steps": 1}}
    quick_train(scenes.images, scenes.captions, tmp_path, config=config)
    assert "24 of 72 captions have over 7 words" in caplog.text
    assert "24 of 72 captions have over 7 words" in (tmp_path / "report.html").read_text()


def test_the_model_card_gives_the_score_of_the_drafts_with_their_names_taken_out(scenes, tmp_path):
    places = ["Ohio", "Utah", "Iowa", "Texas", "Maine"]
    rows = [
        {"image": name, "caption": f"{text[:-1]} in {places[number % 5]}."}
        for number, (name, text) in enumerate(list(scenes.truth.items())[:30])
    ]
    (tmp_path / "places.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {"refit": False, "write_captions": False, "schedule": {"xe_rounds": 0}}
    model = quick_train(scenes.images, tmp_path / "places.jsonl", tmp_path / "run", config=config)
    found = metrics(tmp_path / "run")
    edited, unedited = (f"was {scores['CIDEr-D']:.1f} on" for scores in (found["held_out"], found["history"][-1]))
    assert edited != unedited and edited in str(model.generate_model_card())


@pytest.mark.parametrize(
    ("config", "sources", "cause"),
    [
        (POOL, f"a pretrained model ({BASE.resolve()}), the guided captioner and", None),
        ({"words": "heron"}, "the guided captioner and", "words"),
        ({"decoding": {"beams": 2}}, "the guided captioner and", "decoding.beams"),
        ({"captioner": "guided", "words": "heron"}, "the guided captioner and", None),
    ],
)
def test_train_names_its_sources_and_any_setting_that_turns_the_pretrained_one_off(
    scenes, tmp_path, monkeypatch, caplog, config, sources, cause
):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fewcap.runs.run._validate", stop)
    with caplog.at_level("INFO", "fewcap"), pytest.raises(KeyboardInterrupt):
        fewcap.train(scenes.images, scenes.captions, tmp_path, preset="cpu", backbone=BACKBONE, config=config)
    assert f"Captions will come from {sources} the captions of similar described images" in caplog.text
    warnings = [one.message for one in caplog.records if one.levelname == "WARNING" and "pretrained" in one.message]
    assert [cause in text for text in warnings] == [True] * bool(cause)


@pytest.mark.parametrize(("given", "used"), [("debug", "debug"), (None, "paper")])
def test_the_preset_given_to_a_study_overrides_its_files(given, used):
    [trial] = read_plan(NAMED["coco"], given, {}, [], ["SSIC-WGM"])
    assert trial.settings.preset == used and trial.settings.model == resolve(used, None, {"captioner": "aoanet"}).model


def test_flags_override_the_config_file_which_overrides_the_preset(tmp_path):
    (tmp_path / "c.toml").write_text('seed = 3\nmethod = "supervised"\n[model]\nheads = 3\n')
    settings = resolve("debug", tmp_path / "c.toml", {"seed": 4, "method": None})
    assert (settings.seed, settings.method, settings.model.heads, settings.model.width) == (
        4,
        "supervised",
        3,
        48,
    )
    assert len({resolve(name, None, {"captioner": "aoanet"}) for name in PRESETS}) == len(PRESETS)
    assert [resolve(name, None, {}).captioner for name in ("cpu", "paper")] == ["guided", "aoanet"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"wgm": {"lambda": 1}}, "unknown setting 'wgm.lambda'"),
        ({"views": "2"}, "views should be a valid integer, not '2'"),
        ({"graphs": {"mass": "heavy"}}, "graphs.mass should be 'weighted' or 'uniform'"),
        ({"graphs": {"epsilon": float("nan")}}, "epsilon"),
        ({"model": {"width": 50}}, "multiple of heads"),
        ({"model": 3}, "table"),
        ({"described": 1.5}, "share"),
        ({"described": True}, "share"),
        ({"refit": 1}, "refit should be a valid boolean"),
        ({"model": {"grid": 8}}, "model.grid should be less than or equal to 7"),
        ({"decoding": {"max_length": 1}}, "at least 2"),
        ({"language": "klingon"}, "unknown language"),
    ],
)
def test_bad_settings_are_named(config, message):
    with pytest.raises(FewcapError, match=message):
        resolve("cpu", config, {})


def test_readings_that_spill_to_disk_give_the_same_model(run, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("fewcap.sources.images.MEMORY", 1)
    quick_train(scenes.images, scenes.captions, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()
