"""Finds and runs the programs that the deployment files are for."""

import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import unavailable

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULES, DASHBOARD = DEPLOY / "chart/files/rules.yaml", DEPLOY / "chart/files/dashboard.json"
# Where `make tools` installs those that Debian lacks.
INSTALLED = ROOT / "build/tools/bin", ROOT / "build/npm/node_modules/.bin"


def program(name):
    found = (shutil.which(name, path=folder) for folder in (*INSTALLED, None))
    return next(filter(None, found), None) or unavailable(
        f"{name} is not installed; see `make tools` and .ci/run"
    )


def run(name, *arguments, fails=False, **options):
    """Its output, or its errors if it is meant to fail."""
    command = [program(name), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout


@contextmanager
def running(command, log):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def until(condition, explain, seconds=300):
    """The deadline only ends a test that has failed, so it is far off."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.25)
