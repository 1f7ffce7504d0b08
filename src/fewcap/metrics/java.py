"""Running the Java scorers that pycocoevalcap carries."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from fewcap.runtime.errors import FewcapError

# The scorers print numbers and change letter case by the locale's rules, and these variables can override our options.
OPTIONS = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]
OVERRIDES = ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")
INSTALL = 'pycocoevalcap, which `pip install ".[meteor]"` adds in a checkout of fewcap'


def scorer_folder(name: str) -> Path | None:
    package = find_spec("pycocoevalcap")
    folders = (Path(place) / name for place in (package and package.submodule_search_locations) or [])
    return next(filter(Path.is_dir, folders), None)


def find_java() -> str | None:
    """The one in JAVA_HOME, or else the one on the path."""
    home = os.environ.get("JAVA_HOME")
    return (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")


def java_version(java: str) -> int:
    said = run_java("Java", java, ["-version"], Path.cwd(), seconds=60).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', said)
    return int(found[1]) if found else 0


def run_java(
    label: str, java: str, arguments: list[str], folder: Path, seconds: float, text: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run Java with a time limit. Input and output are handled together, so that no pipe can fill up."""
    environment = {name: value for name, value in os.environ.items() if name not in OVERRIDES}
    try:
        done = subprocess.run(
            [java, *OPTIONS, *arguments],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=folder,
            env={**environment, "LC_ALL": "C.UTF-8"},
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise FewcapError(f"{label} did not finish in {seconds:.0f} seconds, and was stopped") from None
    if done.returncode:
        cause = next(iter((done.stderr.strip() or done.stdout.strip()).splitlines()), f"status {done.returncode}")
        errors = re.search(r"^.*(?:Exception|Error)\b.*$", done.stderr, re.MULTILINE)
        raise FewcapError(f"{label} failed: {errors[0] if errors else cause}")
    return done
