import json
import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]


def test_a_wheel_installs_and_runs_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "-w", tmp_path, PROJECT], check=True)
    subprocess.run([*pip, "install", *offline, "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)

    def output(*command):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert output(sys.executable, "-c", "import fewcap; print(fewcap.__file__)").startswith(str(tmp_path))
    graph = json.loads(output(tmp_path / "site" / "bin" / "fewcap", "parse", "a dog on a sofa", "--json"))
    assert graph["relations"] == [["dog", "on", "sofa"]]
