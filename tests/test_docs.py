import json
import re
from dataclasses import asdict
from pathlib import Path

from fewcap.training.settings import Settings, resolve

PROJECT = Path(__file__).parents[1]


def test_the_settings_page_gives_every_setting_and_its_default():
    rows = re.findall(r"^\| `([\w.]+)` \| `(.+?)` \|", (PROJECT / "docs/settings.md").read_text("utf-8"), re.MULTILINE)
    defaults = asdict(Settings())
    wanted = {name: defaults[name] for name in ("views", "min_word_count")}
    for section, values in defaults.items():
        if isinstance(values, dict):
            wanted.update({f"{section}.{name}": value for name, value in values.items()})
    assert {name: json.loads(value) for name, value in rows} == wanted


def test_each_experiment_file_changes_the_defaults():
    changed = [resolve("cpu", path, {}) != Settings() for path in (PROJECT / "experiments").glob("*.toml")]
    assert changed and all(changed)
