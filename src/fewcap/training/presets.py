"""What each preset changes in the defaults of `Settings`, for each kind of captioner."""

from typing import Any

Changes = dict[str, Any]

# For the captioners that read regions, whose `cpu` preset is the defaults.
REGION_PRESETS: dict[str, Changes] = {
    "debug": {
        "views": 1,
        "model": {"width": 48, "heads": 2, "grid": 2, "dropout": 0.1},
        "schedule": {
            "warm_up_rounds": 3,
            "xe_rounds": 2,
            "rl_rounds": 1,
            "max_steps": 10,
            "passes": 1,
            "batch_size": 16,
            "rate": 0.01,
            "averaging": 0.5,
            "side_steps": 10,
        },
        "graphs": {"fit_steps": 80},
        "wgm": {"samples": 4},
    },
    "cpu": {},
    "gpu": {
        "model": {"width": 256, "layers": 2, "heads": 8, "grid": 7, "dropout": 0.3},
        "schedule": {"warm_up_rounds": 20, "xe_rounds": 12, "rl_rounds": 4, "max_steps": 1000, "rate": 2e-3},
        "wgm": {"samples": 24},
    },
    "paper": {
        "min_word_count": 6,
        "model": {"width": 1024, "layers": 6, "heads": 8, "grid": 7, "dropout": 0.5},
        "decoding": {"max_length": 17, "repeat_cost": 0.0, "length_penalty": 0.0},
        "schedule": {
            "warm_up_rounds": 25,
            "xe_rounds": 25,
            "rl_rounds": 15,
            "patience": 6,
            "max_steps": 12_000,
            "passes": 1,
            "batch_size": 10,
            "rate": 2e-4,
            "rl_rate": 2e-5,
            "rate_decay": 0.928,
            "label_smoothing": 0.2,
            "averaging": 0.0,
            "weight_decay": 0.0,
            "side_steps": 10_000,
        },
        "graphs": {"image_nodes": 6, "neighbours": 1.0, "mass": "uniform"},
        "wgm": {"inter": 1.0, "intra": 1.0, "guidance": 0.0, "top_k": 8, "temperature": 1.0},
    },
}

# A run that began in format version 1 keeps these, whatever its preset has set since.
VERSION_1: Changes = {"schedule": {"side_steps": 400}, "graphs": {"fit_steps": 500}}

GUIDED: Changes = {
    "views": 0,
    "rare_formula_words": True,
    "model": {"dropout": 0.4, "phrasing": 0.4},
    "decoding": {
        "beams": 8,
        "candidates": 16,
        "repeat_cost": 0.5,
        "usage_cost": 0.2,
        "precedent": 0.6,
        "consensus": True,
        "flaw_cost": 1.0,
        "synonym_cost": 1.0,
    },
    "schedule": {
        "warm_up_rounds": 1,
        "warm_up_passes": 11,
        "xe_rounds": 1,
        "fresh_student": True,
        "passes": 6,
        "rl_rounds": 0,
        "min_steps": 10,
        "max_steps": 400,
        "rate": 6e-3,
        "annealing": True,
        "label_smoothing": 0.0,
        "averaging": 0.0,
    },
    "graphs": {
        "parser": "smooth",
        "general_words": True,
        "caption_match": 0.7,
        "image_nodes": 12,
        "dimensions": 192,
        "whitening": 0.5,
        "embedding": "roles",
    },
    "wgm": {"proposals": "beams", "samples": 16, "likelihood": 0.5, "guidance": 0.0},
}

# On top of GUIDED, for a run or a study that began in this format version or an earlier one.
GUIDED_UP_TO: dict[int, Changes] = {
    2: {"graphs": {"parser": "full"}, "decoding": {"synonym_cost": 0.0}},
    3: {"model": {"phrasing": 0.0}},
    5: {"rare_formula_words": False, "graphs": {"caption_match": 0.0}},
    6: {"decoding": {"consensus": False}},
}

# For the graph-guided captioner, on top of GUIDED. It is small on purpose, so a GPU only makes it quicker.
GUIDED_PRESETS: dict[str, Changes] = {
    "debug": {
        "model": {"width": 48},
        "decoding": {"beams": 3, "candidates": 4},
        "schedule": {"warm_up_passes": 4, "passes": 2, "max_steps": 10, "batch_size": 16, "rate": 0.01},
        "graphs": {"general_words": False, "fit_steps": 80},
        "wgm": {"samples": 4},
    },
    "cpu": {},
    "gpu": {},
    "paper": {"views": 2, "graphs": {**REGION_PRESETS["paper"]["graphs"], "embedding": "eq4"}, "wgm": {"intra": 1.0}},
}

# For WGM with any captioner, from format version 5. Under the `paper` preset it parses every candidate.
SHORTLISTS: dict[str, Changes] = {preset: {"wgm": {"shortlist": 3}} for preset in ("debug", "cpu", "gpu")}

# For WGM with the guided captioner, from format version 8. A likeness learned from self-training's targets does harm.
SETTLING: Changes = {"wgm": {"settle": True}, "decoding": {"learned_likeness": 0.7}}

REGIONS: Changes = {"model": {"regions": 36}}  # with --regions

# Under any preset, and so the `cpu` preset's. A corpus is far larger than the described captions.
_CORPUS: Changes = {"min_word_count": 5, "schedule": {"max_steps": 600, "passes": 1, "label_smoothing": 0.0}}


def _with_corpus(**schedule: Any) -> Changes:
    return {**_CORPUS, "schedule": {**_CORPUS["schedule"], **schedule}}


METHOD_SIZES: dict[str, Changes] = {
    "self-dis": {"min_word_count": 5, "schedule": {"passes": 2}},
    "graph-align": _with_corpus(warm_up_rounds=6, xe_rounds=2),
    "uic": _with_corpus(warm_up_rounds=3, rl_rounds=2),
    "r2m": _with_corpus(warm_up_rounds=4, xe_rounds=2),
    "rsa": _with_corpus(warm_up_rounds=12),
    "sme": _with_corpus(warm_up_rounds=1, warm_up_passes=4, xe_rounds=4),
    "scs": _with_corpus(warm_up_rounds=3),
}


def _unpaired(decoding: Changes | None = None, **schedule: Any) -> Changes:
    return {"views": 0, "refit": False, "schedule": schedule, "decoding": decoding or {}}


# On top of any preset.
METHOD_CHANGES: dict[str, Changes] = {
    "wgm-plus": {"views": 2},
    "a3vse": {"captioner": "aoanet"},
    "per-pre": {"captioner": "aoanet", "schedule": {"fresh_student": True}},
    "self-dis": {"schedule": {"averaging": 0.99}},
    "graph-align": _unpaired(),
    "uic": _unpaired(xe_rounds=0),
    "r2m": _unpaired(rl_rounds=0),
    "rsa": _unpaired({"beams": 1, "repeat_cost": 100}, xe_rounds=0, rl_rounds=0),
    "sme": _unpaired(warm_up_rounds=1, rl_rounds=0),  # no image can be captioned yet, to choose among rounds by
    "scs": _unpaired(),
}


def _published(width: int, layers: int, dropout: float, **schedule: Any) -> Changes:
    return {
        "model": {"width": width, "layers": layers, "dropout": dropout},
        "schedule": {"label_smoothing": 0.0, **schedule},
    }


# On top of the `paper` preset, whose sizes are AoANet's.
PAPER_SIZES: dict[str, Changes] = {
    "att2in": _published(512, 1, 0.5, warm_up_rounds=30, rate=5e-4, rl_rate=5e-5),
    "aat": _published(1024, 1, 0.5, warm_up_rounds=20, rate=1e-4, rl_rate=1e-5, rate_decay=0.894),
    "ort": _published(512, 6, 0.1, warm_up_rounds=30, batch_size=15, rate=4e-4),
    "gic": _published(1024, 1, 0.5, rate=5e-4, rl_rate=5e-5),
    "ancaption": _published(768, 4, 0.1, batch_size=128),
    "rstnet": _published(512, 3, 0.1, batch_size=50, rate=1e-4, rl_rate=5e-6),
    "per-pre": {"schedule": {"label_smoothing": 0.1, "batch_size": 16}},
    "self-dis": _published(512, 1, 0.5, batch_size=50, rate=2.5e-3, xe_rounds=100, weight_decay=5e-4),
    "uic": _published(512, 1, 0.2, batch_size=512, rate=1e-3, rl_rate=1e-4),
    "r2m": _published(512, 1, 0.2, batch_size=256, rate=1e-4),
    "rsa": _published(512, 1, 0.2, batch_size=8, rate=1e-3),
    "sme": _published(256, 1, 0.2, warm_up_passes=10),
}
