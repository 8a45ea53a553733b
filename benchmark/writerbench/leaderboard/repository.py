"""Write the files of a new leaderboard's repository, and the secrets that its workflow needs."""

import base64
import io
import lzma
import re
import sys
import zipfile
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined

from writerbench.datasets.export_manifest import ExportManifest
from writerbench.leaderboard.board import CONFIG_FILE_NAME, PAGES_FILE_NAME, SUBMISSIONS_DIRECTORY, BoardConfig
from writerbench.leaderboard.validation import PLACEHOLDER_FILE_NAME
from writerbench.utils.errors import InputError

MAX_SECRET_LENGTH, MAX_SECRET_COUNT = 45_000, 30  # GitHub allows 48 KB a secret, and Linux 2 MB of environment
PACKAGES = ("writerbench", "writerbench_protocols", "writerbench_baselines")
WORKFLOW_PATH = ".github/workflows/leaderboard.yml"
# GitHub's own expressions use `${{ }}`.
TEMPLATE_ENVIRONMENT = Environment(
    loader=PackageLoader("writerbench.leaderboard"),
    variable_start_string="[[",
    variable_end_string="]]",
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def encode_secrets(manifest: ExportManifest) -> dict[str, str]:
    """Return the key as GitHub secrets by name: its JSON, compressed with xz, in base64, and split into parts.

    The pixel digests and background features are omitted. They are most of its size, and no score depends on them.
    """
    inspection = replace(manifest.inspection, pixels={}, papers={}, boxes={})
    compact_json = manifest.model_copy(update={"inspection": inspection}).model_dump_json()
    text = base64.b64encode(lzma.compress(compact_json.encode())).decode()
    parts = [text[start : start + MAX_SECRET_LENGTH] for start in range(0, len(text), MAX_SECRET_LENGTH)]
    if len(parts) > MAX_SECRET_COUNT:
        raise InputError(f"the key must fit into {MAX_SECRET_COUNT} GitHub secrets, but needs {len(parts)}")
    return {f"LEADERBOARD_KEY_{number}": part for number, part in enumerate(parts, 1)}


def build_wheel() -> tuple[str, bytes]:
    """Return the file name and the contents of a wheel of the running writerbench.

    The workflow installs it from the repository, so every entry is scored by the same code.
    """
    installed = distribution("writerbench")
    stem = f"writerbench-{installed.version}"
    members = {
        f"{stem}.dist-info/{name}": (installed.read_text(name) or "").encode()
        for name in ("METADATA", "entry_points.txt")
    }
    members[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    for package in PACKAGES:
        root = Path(str(files(package)))
        paths = sorted(path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        members |= {path.relative_to(root.parent).as_posix(): path.read_bytes() for path in paths}
    record_path = f"{stem}.dist-info/RECORD"
    records = [f"{name},sha256={encode_record_digest(data)},{len(data)}\n" for name, data in members.items()]
    members[record_path] = "".join([*records, f"{record_path},,\n"]).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def encode_record_digest(data: bytes) -> str:
    """Return the SHA-256 digest of `data` as a wheel's RECORD file has it."""
    return base64.urlsafe_b64encode(sha256(data).digest()).rstrip(b"=").decode()


def list_pinned_requirements() -> list[str]:
    """Return each dependency at its installed version, except torch, which scoring does not need."""
    requirements = [text for text in distribution("writerbench").requires or () if "extra ==" not in text]
    names = [re.split(r"[^\w.-]", text)[0] for text in requirements]
    return [f"{name}=={version(name)}" for name in names if name != "torch"]


def build_repository_files(
    config: BoardConfig, page_names: list[str], secret_names: list[str]
) -> dict[str, str | bytes]:
    """Return the contents of each file of a new leaderboard's repository, by relative path."""
    wheel_name, wheel = build_wheel()
    variables = {
        "config": config,
        "page_count": len(page_names),
        "secret_names": secret_names,
        "wheel_name": wheel_name,
        "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    return {
        CONFIG_FILE_NAME: tomli_w.dumps(config.model_dump()),
        PAGES_FILE_NAME: "".join(f"{name}\n" for name in sorted(page_names)),
        f"{SUBMISSIONS_DIRECTORY}/{PLACEHOLDER_FILE_NAME}": "",
        "README.md": TEMPLATE_ENVIRONMENT.get_template("README.md.jinja").render(variables),
        WORKFLOW_PATH: TEMPLATE_ENVIRONMENT.get_template("workflow.yml.jinja").render(variables),
        f"evaluator/{wheel_name}": wheel,
        "evaluator/requirements.txt": "".join(f"{line}\n" for line in list_pinned_requirements()),
        ".gitignore": "*.key.json\n*.secrets.env\n/site/\n/.venv/\n.DS_Store\n",
        ".gitattributes": "*.npz binary\n*.whl binary\n",
    }
