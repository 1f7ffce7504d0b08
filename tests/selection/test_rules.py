import json
import shutil

import pytest
from conftest import quick_train
from hypothesis import given
from hypothesis import strategies as st

import fewcap
from fewcap.languages.table import ENGLISH
from fewcap.runtime.errors import FewcapError
from fewcap.selection.checks.rules import Rules


@pytest.mark.parametrize(
    ("rules", "written", "draft"),
    [
        (Rules(prefix="ohwx"), "A dog.", "ohwx A dog."),
        (Rules(prefix="ohwx, "), "Ohwx , a dog", "ohwx, a dog"),
        (Rules(prefix="sk"), "skiers on a hill", "sk skiers on a hill"),
        (Rules(prefix="<lora:x> "), "<lora:x> a dog", "<lora:x> a dog"),
        (Rules(suffix=", oil painting"), "A dog .", "A dog, oil painting"),
        (Rules(suffix="| Acme"), "Red Shoes | Acme", "Red Shoes | Acme"),
        (Rules(suffix="art"), "A cart", "A cart art"),
        (Rules(prefix="照片"), "照片一只狗", "照片一只狗"),
    ],
)
def test_a_prefix_or_suffix_comes_once_and_is_spaced(rules, written, draft):
    assert rules.with_affixes(rules.without_affixes(written)) == draft


@given(st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=12))
def test_a_text_within_what_a_large_model_is_told_fits(words):
    rules, text = Rules(40, 7, "sks,", "| Shop"), " ".join(words)
    assert rules.instruction == "Write at most 28 characters and 5 words."
    assert rules.allows(text) == (len(text) <= 28 and len(words) <= 5)


def test_limits_that_leave_no_room_are_refused():
    with pytest.raises(FewcapError, match="no room"):
        Rules(max_words=2, prefix="in the style of")


def with_rules(run, folder, **rules):
    saved = json.loads((shutil.copytree(run, folder) / "model.json").read_text())
    saved["checks"]["rules"] = rules
    (folder / "model.json").write_text(json.dumps(saved))
    return folder


def test_a_limit_below_every_candidate_gives_whole_shorter_captions(run, scenes, tmp_path):
    images = sorted(scenes.images.glob("*.png"))[:12]
    usual = fewcap.load(run).draft(images)
    limit = min(len(text.split()) for draft in usual for text in (draft.caption, *draft.alternatives)) - 1
    for draft in fewcap.load(with_rules(run, tmp_path / "run", max_words=limit)).draft(images):
        for text in (draft.caption, *draft.alternatives):
            assert 0 < len(ENGLISH.words(text)) <= limit
            assert not ENGLISH.dangles(text)


def test_a_large_models_long_answer_gives_way_and_is_never_cut(run, scenes, tmp_path):
    images, long = (
        sorted(scenes.images.glob("*.png"))[:2],
        "A shape that stands quite alone on a very plain background.",
    )
    rows = [(images[0], long), (images[0], "A lone shape."), (images[1], long)]
    (file := tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"image": i.name, "caption": c}) for i, c in rows))
    first, second = fewcap.load(with_rules(run, tmp_path / "run", max_characters=45), drafts=file).draft(images)
    assert (first.caption, first.alternatives) == ("A lone shape.", ())
    assert second.written_by != first.written_by
    assert 0 < len(second.caption) <= 45


def test_the_run_and_its_model_keep_the_rules(scenes, tmp_path):
    rules = {"max_characters": 50, "prefix": "ohwx, ", "suffix": " | Shop", "schedule": {"xe_rounds": 0}}
    model = quick_train(scenes.images, scenes.captions, tmp_path, config=rules)
    lines = [json.loads(line) for line in (tmp_path / "captions.jsonl").read_text().splitlines()]
    for text in [*(line["caption"] for line in lines), *model.caption([scenes.images / lines[0]["image"]])]:
        assert text.startswith("ohwx, ") and text.endswith(" | Shop") and 14 < len(text) <= 50
