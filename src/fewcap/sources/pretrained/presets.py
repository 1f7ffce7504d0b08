"""The default settings of a pretrained captioner, where they differ from the guided captioner's."""

from fewcap.runtime.config import Changes

DEFAULTS: Changes = {
    "rare_formula_words": False,
    "decoding": {"candidates": 6, "usage_cost": 0.0, "synonym_cost": 0.0},
    "schedule": {
        "fresh_student": False,
        "batch_size": 4,
        "warm_up_passes": 2,
        "passes": 1,
        "max_steps": 150,
        "rate": 5e-4,
        "weight_decay": 0.0,
    },
    "wgm": {"samples": 6, "shortlist": 0},
}

# With `pretrained.grid`, it is meant to be quick. Its images cost less to learn from, so it takes more of them.
BRIDGED: Changes = {
    "pretrained": {"hints": 6},
    "decoding": {"candidates": 3},
    "schedule": {"warm_up_passes": 1, "xe_rounds": 0, "max_steps": 500, "rate": 1.5e-3},
}

PRESETS: dict[str, Changes] = {
    "debug": {
        "decoding": {"candidates": 4},
        "schedule": {"warm_up_passes": 1, "min_steps": 4, "max_steps": 4},
        "graphs": {"general_words": False, "fit_steps": 80},
        "wgm": {"samples": 4},
    },
    "gpu": {"schedule": {"max_steps": 2500}},
}
