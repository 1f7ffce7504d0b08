"""Imports run down the map in docs/development.md, never up."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import fewcap

PROJECT = Path(__file__).parents[2]
SOURCE = PROJECT / "src"


def imports():
    """Each of the package's modules, with those that it imports anywhere in its text."""
    files = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    found = {}
    for module, path in files.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        names = {name for node in nodes for name in (node.module, *(f"{node.module}.{a.name}" for a in node.names))}
        found[module] = names & files.keys()
    return found


def test_no_module_imports_one_above_it():
    rows = re.findall(
        r"^\| (`\w+(?:/|\.py)`.*?) \|", (PROJECT / "docs/development.md").read_text("utf-8"), re.MULTILINE
    )
    levels = {name: level for level, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    upward = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if "__" not in module.split(".")[1] and levels[other.split(".")[1]] < levels[module.split(".")[1]]
    ]
    assert not upward


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(imports()).static_order())) > 100


def test_the_papers_systems_load_only_on_use():
    script = "import sys, fewcap.api; fewcap.api.Request.of().settings(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fewcap.methods.wgm" in loaded and not [name for name in loaded if name.startswith("fewcap.paper")]


def test_every_public_name_can_be_imported():
    """Most are looked up by a string, which no linter follows when a file moves."""
    assert [name for name in fewcap.__all__ if not hasattr(fewcap, name)] == []
