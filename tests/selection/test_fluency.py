import json
from types import SimpleNamespace

import pytest
import torch
from conftest import candidates_of, quick_train
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, XLMRobertaConfig, XLMRobertaForMaskedLM

import fewcap
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.runs.inputs import RunInputs, RunOptions
from fewcap.selection.reranking import Reranking
from fewcap.selection.selector import Selector
from fewcap.selection.signals.fluency import MOST_JUDGED, USUAL, WEIGHT, LanguageModel, LanguageModelId, with_fluency

WORDS = "<s> <pad> </s> <unk> <mask> A a on red blue star circle background .".split()


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder, tokenizer = (
        tmp_path_factory.mktemp("judge"),
        Tokenizer(models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>")),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, mask_token="<mask>", unk_token="<unk>").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = XLMRobertaForMaskedLM(XLMRobertaConfig(vocab_size=len(WORDS), initializer_range=1.0, **sizes)).eval()
    model.save_pretrained(folder)
    return SimpleNamespace(folder=folder, model=model)


def test_faults_are_the_surprise_that_transformers_gives_each_hidden_word(judge):
    ids, wanted = torch.tensor([WORDS.index(word) for word in "<s> A red star on a circle . </s>".split()]), 0.0
    for place in range(1, len(ids) - 1):
        is_hidden = torch.arange(len(ids)) == place
        loss = judge.model(ids.masked_fill(is_hidden, 4)[None], labels=ids.masked_fill(~is_hidden, -100)[None]).loss
        wanted += max(loss.item() - USUAL, 0)
    found = LanguageModel(LanguageModelId.find(str(judge.folder))).faults("A red star on a circle .")
    assert wanted > 0 and found == pytest.approx(wanted, abs=1e-4)


def test_judging_only_some_candidates_chooses_as_judging_all_would():
    others, faults, asked = torch.rand(50, MOST_JUDGED), 10 * torch.rand(50 * MOST_JUDGED), []
    model = SimpleNamespace(faults=lambda text: asked.append(text) or faults[int(text)].item())
    selector = with_fluency(Selector({"other": lambda *_: others}, {"other": 1.0}), model)
    candidates = candidates_of(*([str(n) for n in row] for row in torch.arange(len(faults)).view_as(others).tolist()))
    wanted = candidates.take((others + WEIGHT * faults.view_as(others)).argmin(1, keepdim=True)).texts
    assert selector.best(selector.score(None, candidates)) == wanted and len(asked) < 0.6 * len(faults)


def test_a_run_on_free_captions_keeps_its_judge_and_says_that_drafts_will_be_plain(
    judge, scenes, tmp_path, monkeypatch
):
    monkeypatch.setattr(Reranking, "trusts_retrieval", False)
    config = {"decoding": {"language_model": str(judge.folder), "new_phrase_cost": 1.5}, "schedule": {"xe_rounds": 0}}
    config |= {"model": {"phrasing": 0.0}}
    quick_train(scenes.images, scenes.captions, tmp_path, config=config)
    drafts = read_drafts(tmp_path / "captions.jsonl")
    paths, written = [scenes.images / name for name in drafts], [draft.caption for draft in drafts.values()]
    assert fewcap.load(tmp_path).caption(paths) == written and "--endpoint" in (tmp_path / "report.html").read_text()
    saved = json.loads((tmp_path / "model.json").read_text())
    assert saved["sources"][0]["phrases"]
    (tmp_path / "model.json").write_text(json.dumps(saved | {"language_model": None}))
    assert fewcap.load(tmp_path).caption(paths) != written


def test_a_run_goes_without_a_judge_that_cannot_be_had_unless_it_was_asked_for(tmp_path, caplog):
    def judge_of(*asked):
        settings = SimpleNamespace(decoding=SimpleNamespace(language_model=str(tmp_path / "gone")))
        return RunInputs(tmp_path, None, settings, tmp_path, "", RunOptions(asked=asked), {}).language_model

    assert judge_of() is None and "grammar is not checked" in caplog.text
    with pytest.raises(fewcap.FewcapError, match="no such language model"):
        judge_of("decoding.language_model")
