"""Run the examples of docs/ci.md verbatim."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

DOCUMENTATION = (ROOT / "docs/ci.md").read_text("utf-8")
METHOD_SOURCE = """
import numpy as np

class Method:
    def embed(self, page):
        return np.sqrt(np.bincount(np.diff(np.flatnonzero(page < 128)).clip(0, 40), minlength=41)[2:])
"""
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the examples require a POSIX shell")


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", DOCUMENTATION, re.DOTALL)


@pytest.fixture
def run_shell(synthetic_dataset, tmp_path):
    """Create a project whose results are pinned by the first example, and return a function to run scripts."""
    Path("my_package").mkdir()
    Path("my_package/__init__.py").write_text("from my_package.model import Method")
    Path("my_package/model.py").write_text(METHOD_SOURCE)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "1",
        "WRITERBENCH_CACHE": str(Path(synthetic_dataset.partition("=")[2]).parents[1]),
        "GITHUB_STEP_SUMMARY": "summary.md",
    }

    def run_script(script):
        return subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], env=environment, capture_output=True, text=True
        )

    assert run_script(list_code_blocks("sh")[0]).returncode == 0
    return run_script


def degrade_method():
    Path("my_package/model.py").write_text(METHOD_SOURCE.replace("[2:]", "[2:4]"))


def test_pytest_example_passes_and_shows_the_table_after_a_regression(run_shell):
    Path("test_accuracy.py").write_text(list_code_blocks("python")[0])
    assert run_shell("pytest").returncode == 0
    degrade_method()
    lines = [line for line in run_shell("pytest").stdout.splitlines() if line.startswith("E") and "dropped" in line]
    pinned_protocols = {pin["protocol"] for pin in json.loads(Path("pins.json").read_text())["pins"]}
    assert {line.split()[1] for line in lines} >= pinned_protocols


def test_workflows_pass_and_then_fail_after_a_regression(run_shell):
    scripts = ["\n".join(re.findall(r"- (?:run: )?(writerbench .*)", block)) for block in list_code_blocks("yaml")]
    assert [run_shell(script).returncode for script in scripts] == [0, 0]
    degrade_method()
    assert [run_shell(script).returncode for script in scripts] == [1, 1]
    assert "dropped" in Path("summary.md").read_text()


def test_workflow_uses_no_deprecated_action_and_no_pip_cache():
    workflows = "\n".join(list_code_blocks("yaml"))
    versions = dict(re.findall(r"uses: actions/([\w-]+)@v(\d+)", workflows))
    min_versions = {"checkout": 5, "setup-python": 6}  # the first versions that run on Node 24
    assert all(int(versions[name]) >= version for name, version in min_versions.items())
    assert (versions.keys(), "cache: pip" in workflows) == (min_versions.keys(), False)
