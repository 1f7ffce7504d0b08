"""Whole runs on captions as people write them, in several scripts."""

import json

import pytest
import torch
from conftest import BACKBONE, quick_train, resolve
from PIL import Image

import fewcap
from fewcap.data.collection.reading import Item
from fewcap.graphs.nodes import embed_nodes
from fewcap.languages.table import GENERIC
from fewcap.settings.request import Request
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

LONG = "stands by a pale wall in the old harbour district, while evening light falls across its left side. " * 2
CAPTIONS = {
    "numbers": ["St. Mary's Church, 1923. Seen at -5 °C.", "iPhone 15 at McDonald's (U.S.), f/2.8, $19.99"],
    "tags": ["zxqToy_v2, red box, on table, no humans, close-up", "zxqToy_v2, blue ball, indoors"],
    "long": [f"A red square {LONG}It casts a shadow.", f"Some blue thing {LONG}Nothing else is there."],
    "german": ["Ein Hund steht an der Straße.", "Zwei Kinder spielen an Bord, während es regnet."],
    "hindi": ["मेज़ पर एक लाल पतंग रखी है।", "फ़र्श के ऊपर दो नीली गेंदें पड़ी हैं।"],
    "chinese": ["桌子上有一个红色的球。", "两只蓝鸟在天空中飞。"],
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Red and blue by turns, each with its own speckles."""
    folder, draw = tmp_path_factory.mktemp("colours"), torch.Generator().manual_seed(0)
    for number in range(26):
        pixels = torch.randint(60, (8, 8, 3), generator=draw) + torch.tensor([[190, 0, 0], [0, 0, 190]])[number % 2]
        Image.fromarray(pixels.byte().numpy()).save(folder / f"{number:02}.png")
    return folder


def train_on(images, texts, folder, **options):
    rows = [{"image": f"{number:02}.png", "caption": texts[number % 2]} for number in range(20)]
    (folder / "captions.json").write_text(json.dumps(rows))
    model = quick_train(images, folder / "captions.json", folder / "run", **options)
    return model, [json.loads(line) for line in (folder / "run/captions.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", CAPTIONS)
def test_drafts_come_back_as_written_and_match_and_explain_work(images, tmp_path, name):
    texts = CAPTIONS[name]
    model, drafts = train_on(images, texts, tmp_path, config={"refit": False})
    assert [draft["caption"] for draft in drafts] == texts * 3
    assert all(0 < draft["confidence"] <= 1 for draft in drafts)
    red, blue = images / "20.png", images / "21.png"
    own, other = model.match([red, blue], texts), model.match([blue, red], texts)
    assert own[0] < other[0] and own[1] < other[1]
    assert model.explain(red, texts[1]).distance == pytest.approx(other[1], abs=1e-3)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["held_out"]["BLEU-4"] > 99 and metrics["by_character"] == (name == "chinese")


@pytest.mark.parametrize("name", ["numbers", "german", "hindi", "chinese"])
def test_a_captioner_with_no_retrieval_writes_them_token_by_token(images, tmp_path, name):
    config = {"refit": False, "schedule": {"warm_up_rounds": 1, "warm_up_passes": 10, "xe_rounds": 0, "rl_rounds": 0}}
    _, drafts = train_on(images, CAPTIONS[name], tmp_path, captioner="aoanet", method="supervised", config=config)
    assert [draft["caption"] for draft in drafts] == CAPTIONS[name] * 3


@pytest.mark.parametrize("name", CAPTIONS)
def test_only_english_gets_english_settings(name):
    items = [Item(f"{number}.png", [CAPTIONS[name][number % 2]]) for number in range(20)]
    usual, paper = (Request.of(preset=preset).for_collection(items) for preset in ("cpu", "paper"))
    found = usual.language, usual.model.phrasing, usual.graphs.general_words, paper.tokens
    english = name not in ("german", "hindi", "chinese")
    assert found == (("english", 0.4, True, "treebank") if english else ("generic", 0, False, "verbatim"))


def test_hidden_captions_do_not_decide_the_language():
    items = [Item(f"{number}.png", [CAPTIONS["german"][number % 2]]) for number in range(100)]
    shown = {item.name for item in resolve("cpu", None, {"described": 10}).split(items).described}
    items = [item if item.name in shown else Item(item.name, ["A dog runs on the beach."]) for item in items]
    assert Request.of(described=10).for_collection(items).language == "generic"


def test_words_that_the_backbone_cannot_read_are_still_told_apart_whatever_their_batch():
    embed = FeatureCache(Backbone(str(BACKBONE))).texts
    assert torch.equal(*embed(["a photo of 狗", "a photo of 猫"]))
    dog, cat, _ = embed_nodes(["狗", "猫", "dog"], embed)
    assert dog @ cat < 0.8 and torch.equal(embed_nodes(["猫"], embed)[0], cat)


def test_the_backbone_is_given_lower_case():
    assert torch.equal(*FeatureCache(Backbone(str(BACKBONE))).texts(["A Red DOG", "a red dog"]))


def test_any_language_has_a_graph_of_its_words():
    graphs = GENERIC.graphs(["Ein Hund, ein Ball.", "一只狗。"])
    assert [(list(graph.nodes), graph.edges) for graph in graphs] == [
        (["ein", "hund", "ball"], set()),
        (list("一只狗"), set()),
    ]


def test_chinese_is_scored_by_character_as_pycocoevalcap_scores_spaced_ones_and_says_so(caplog):
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider

    things = [f"{colour}色的{thing}" for colour in "红蓝绿" for thing in ("球", "盒子", "风筝")]
    references = {thing: [f"桌子上有一个{thing}。"] for thing in things}
    near = {thing: f"桌子上放着一个{thing}。" for thing in things}
    same, found = (fewcap.score(given, references) for given in (references, near))
    assert (same["BLEU-4"], same["CIDEr-D"]) == pytest.approx((100, 1000)) and "by character" in caplog.text
    spaced = [{key: [" ".join("".join(text)[:-1])] for key, text in side.items()} for side in (references, near)]
    assert found["CIDEr-D"] == pytest.approx(100 * Cider().compute_score(*spaced)[0])
    assert found["BLEU-4"] == pytest.approx(100 * Bleu(4).compute_score(*spaced, verbose=0)[0][3])
