"""Reading what an earlier release stored: each function gives the next version of a format."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from torch import Tensor

from fewcap.languages.table import ENGLISH
from fewcap.runtime.storage import prefixed, section
from fewcap.selection.checks.checker import MEMBERS
from fewcap.settings.run_settings import Settings
from fewcap.sources.words.treebank import TreebankVocabulary
from fewcap.sources.words.vocabulary import UNKNOWN

Saved = dict[str, Any]
Tensors = dict[str, Tensor]

RUN_8: Saved = {
    "preset": "",
    "language": ENGLISH.name,
    "tokens": "treebank",
    "names": "guess",
}  # settings that it did not store
RUN_8_MAX_LENGTH = 24
RUN_8_FLAGS = ["method", "captioner", "seed", "described", "validation", "words", "corpus", "regions"]
LOST_WORD = "unknownword"  # model 9 kept retrieved captions as token ids, and so without their rare words
# Of the parts that the release had for formulas. What is left of a model writes as well without them.
DELETED_SETTINGS = {"consensus", "learned_likeness", "caption_match", "settle"}
DELETED_TENSORS = {"learned_likeness", "image_parser.kin", "image_parser.caption_probes"}


def current_run(saved: Saved) -> Saved:
    """The content of a run.json, with its settings as today's version has them."""
    if saved.get("format_version") != 8:
        return saved
    settings = _without_deleted(saved["settings"]) | RUN_8 | {"pool": {"captioner": ""}}
    return saved | {"settings": settings, "asked": RUN_8_FLAGS}


def as_run_8(settings: Settings, asked: Container[str]) -> Settings:
    """What a run of version 8 has, if the same settings were `asked` for as led to these."""
    if not (settings.decoding.max_length or "decoding.max_length" in asked):
        settings = replace(settings, decoding=replace(settings.decoding, max_length=RUN_8_MAX_LENGTH))
    if "pool.captioner" not in asked:
        settings = replace(settings, pool=replace(settings.pool, captioner=""))
    return replace(settings, **{name: value for name, value in RUN_8.items() if name == "preset" or name not in asked})


def model_9_to_10(saved: Saved, weights: Tensors, graphs: Tensors) -> tuple[Saved, Tensors, Tensors]:
    old = saved["vocabulary"]
    vocabulary = {"words": old["words"], "capital": old["capital"], "ending": "." * old["full_stop"]}
    new = {
        "language": RUN_8["language"],
        "tokens": RUN_8["tokens"],
        "context": [],
        "fields": None,
        "pool": None,
        "checks": {"policy": "guess", "forbidden": [], "names": None, "written": {}},
        "sha256": {},
        "max_length": saved["decoding"]["max_length"],
        "region_count": saved["model"]["regions"],
        "vocabulary": vocabulary,
        "retrieval": saved["precedents"] and _retrieval(saved["precedents"], TreebankVocabulary(**vocabulary)),
    }
    if saved["captioner"] in ("ancaption", "graph-align", "uic", "r2m", "rsa", "sme", "scs"):
        weights = weights | prefixed("labels", section(graphs, "labels"))
    if saved["graphs"]:  # of the collection, it kept only the described images
        graphs = graphs | {MEMBERS: graphs["image_parser.examples"]}
    return _without_deleted(saved) | new, _tensors_in_use(weights), _tensors_in_use(graphs)


def model_10_to_11(saved: Saved, weights: Tensors) -> tuple[Saved, Tensors]:
    """Version 10 had one captioner's entries at the top, and any pretrained partner under "pool"."""
    kind, pool = saved["captioner"], saved["pool"]
    name = "pretrained" if kind == "vlm" else kind
    candidates = saved["decoding"]["candidates"]
    sources: list[Saved] = [
        saved | {"name": name, "kind": kind, "candidates": candidates, "reranked": True, "phrases": []}
    ]
    adapter = section(weights, "pool") if pool else {}
    own = {key: tensor for key, tensor in weights.items() if not (pool and key.startswith("pool."))}
    new = {
        "language": ENGLISH.name if saved["language"] == "english-run-8" else saved["language"],
        "sources": [pool | {"name": "pretrained", "kind": "vlm", "reranked": False}, *sources] if pool else sources,
        "checks": saved["checks"] | {"slots": {}, "rules": {}},
        "language_model": None,
        "instruction": (pool or saved).get("requests", {}).get("instruction", ""),
        "weights": pool and weights_10_to_11(pool["weights"], name),
    }
    return saved | new, prefixed(name, own) | prefixed("pretrained", adapter)


def weights_10_to_11(weights: dict[str, float], captioner: str) -> dict[str, float]:
    """Signals are now named for the sources that they compare with."""
    names = {
        "not the partner's best": f"not the best of {captioner}",
        "unlike the pretrained": "unlike pretrained",
        "unlike the partner's": f"unlike {captioner}",
    }
    return {names.get(name, name): weight for name, weight in weights.items()}


def _tensors_in_use(tensors: Tensors) -> Tensors:
    return {name: tensor for name, tensor in tensors.items() if name not in DELETED_TENSORS}


def _without_deleted(saved: Saved) -> Saved:
    sections = (name for name in ("decoding", "graphs", "wgm") if saved.get(name))
    return saved | {name: {k: v for k, v in saved[name].items() if k not in DELETED_SETTINGS} for name in sections}


def _retrieval(old: Saved, vocabulary: TreebankVocabulary) -> Saved:
    spelling = replace(vocabulary, rare=[LOST_WORD])

    def text(caption: list[int]) -> str:
        return ENGLISH.mend(spelling.decode([len(vocabulary) if token == UNKNOWN else token for token in caption]))

    groups = zip(old["captions"], old["typical"], strict=True)
    return {
        "captions": [[text(caption) for caption in (group[n], *group[:n], *group[n + 1 :])] for group, n in groups],
        "trust": old["trust"],
        "balance": old["balance"],
    }
