"""Install the project with the lowest version that it allows of each dependency. `tox -e oldest` then tests it."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    lowest = [requirement.replace(">=", "==") for requirement in requirements]
    subprocess.run([sys.executable, "-m", "pip", "install", *lowest, "-e", f"{ROOT}[test]"], check=True)
