"""Follows the README and the tutorial as a reader would, block by block, from the pages themselves.

A block whose first line is `# NAME` is saved under that name. Other `sh` and `python` blocks are
run, and a `text` or `json` block is what the one before it prints, whatever the numbers are.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from tests.kafka.broker import free_port

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds, since the kernels may have to be compiled


def without_numbers(text):
    return " ".join(re.sub(r"\d+", "0", text).split())


def clone(folder):
    """A clone whose `.venv` has our packages, and a pip that does nothing: see test_package.py."""
    for name in "Makefile", "pyproject.toml", "constraints.txt", "tests":
        (folder / name).symlink_to(ROOT / name)
    venv.create(folder / ".venv", symlinks=True)
    packages = next(folder.glob(".venv/lib/*/site-packages"))
    (packages / "ours.pth").write_text("\n".join([str(ROOT), *sys.path]))
    (folder / ".venv/bin/pip").symlink_to(shutil.which("true"))
    program = folder / ".venv/bin/streamfuse"
    program.write_text(f'#!/bin/sh\nexec "{program.parent}/python" -m streamfuse "$@"\n')
    program.chmod(0o755)


class Reader:
    def __init__(self, folder):
        clone(folder)
        self.folder, self.port = folder, free_port()
        self.terminals, self.installed = [], False
        self.environment = os.environ | {
            "KAFKA_PORT": str(self.port),
            "STREAMFUSE_HTTP__HOST": "127.0.0.1",
            "STREAMFUSE_HTTP__PORT": "0",
            "TMPDIR": str(folder),  # where the broker keeps its data
        }

    def follow(self, page):
        self.activation = ""
        text = page.read_text().replace(":9092", f":{self.port}")
        prose = re.sub(pattern := r"(?ms)^```(\w*)\n(.*?)^```$", "", text)
        assert not re.search(r"(?m)```|~~~|^    |^\t", prose), "a block that is not plainly fenced"
        for language, block in re.findall(pattern, text):
            if name := re.match(r"# (\w+\.(py|yaml))\n", block):
                (self.folder / name[1]).write_text(block)
            else:
                getattr(self, f"do_{language}")(block.strip())

    def do_sh(self, command):
        if command == "make demo":  # which both pages begin with
            if self.installed:
                return
            self.installed = True
        if command == "make test":  # which is what runs this test
            assert command in (ROOT / ".ci/run").read_text().splitlines()
            command = "make --dry-run test"
        self.screen = self.folder / f"{len(self.terminals)}.log"
        with self.screen.open("wb") as screen:
            terminal = subprocess.Popen(
                ["bash", "-ec", f"{self.activation}\n{command}"],
                cwd=self.folder,
                env=self.environment,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
            )
        self.terminals.append(terminal)
        if not command.endswith("# keeps running"):
            assert terminal.wait(PATIENCE) == 0, self.screen.read_text()
        if command.startswith(". "):
            self.activation = command

    def do_python(self, code):
        (self.folder / "block.py").write_text(code)
        self.do_sh("python block.py")

    def do_text(self, shown):
        deadline, lines = time.monotonic() + PATIENCE, shown.splitlines()
        while True:
            over = self.terminals[-1].poll() is not None or time.monotonic() > deadline
            printed = self.screen.read_text()
            if all(without_numbers(line) in without_numbers(printed) for line in lines):
                return
            assert not over, f"the page shows\n{shown}\nbut it printed\n{printed}"
            time.sleep(0.1)

    def do_json(self, shown):
        self.message, shown = json.loads(self.screen.read_text()), json.loads(shown)
        assert self.message.keys() == shown.keys()
        for field in "stream", "sources", "missing", "weights", "carried":
            assert self.message[field] == shown[field]

    def close(self):
        for terminal in reversed(self.terminals):
            if terminal.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(terminal.pid, signal.SIGKILL)
                terminal.wait()


@pytest.fixture
def reader(tmp_path):
    with contextlib.closing(Reader(tmp_path)) as reader:
        yield reader


def test_the_readme_and_the_tutorial_end_in_fused_tracks_with_each_field_explained(reader, request):
    reader.follow(ROOT / "README.md")
    request.getfixturevalue("java")
    reader.follow(page := ROOT / "docs/tutorial.md")

    first_cells = re.findall(r"(?m)^\| (`.*?) \|", page.read_text())
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == reader.message.keys()
    scores = dict(zip(reader.message["labels"], reader.message["scores"], strict=True))
    assert scores["fire"] == pytest.approx(0.8)
    assert scores["person"] > 0.65
    assert sorted(reader.message["track_ids"]) == [1, 2]
    assert {"celsius": 410} in reader.message["attributes"]


@pytest.mark.parametrize(
    "block",
    [
        "```ruby\nputs 1\n```",
        "```yaml\nsaved: nowhere\n```",
        "    an indented command",
        "```sh\nfalse\ntrue\n```",
        "```sh\necho this\n```\n```text\nthat\n```",
    ],
)
def test_a_block_that_is_unknown_or_wrong_fails(reader, block):
    (page := reader.folder / "page.md").write_text(f"{block}\n")
    with pytest.raises((AssertionError, AttributeError)):
        reader.follow(page)
