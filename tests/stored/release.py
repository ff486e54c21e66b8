"""The released version's source, kept under build/ so that its kernels are compiled once."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.conftest import unavailable

COMMIT = "12a8437"
ROOT = Path(__file__).parents[2]


def released_tree():
    tree = ROOT / "build" / "releases" / COMMIT
    if tree.is_dir():
        return tree
    command = ["git", "archive", COMMIT, "streamfuse"]
    archive = shutil.which("git") and subprocess.run(
        command, cwd=ROOT, capture_output=True, check=False
    )
    if not archive or archive.returncode:
        unavailable(f"an upgrade needs git, and commit {COMMIT} in the history")
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
        (whole := Path(folder) / COMMIT).mkdir()
        subprocess.run(["tar", "-x"], cwd=whole, input=archive.stdout, check=True)
        return whole.rename(tree)
