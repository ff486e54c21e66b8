"""The built wheel, in an environment that has only its declared dependencies."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service import on_kafka

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_publishing_and_help_load_nothing_heavy():
    for statement, heavy in (
        ("from streamfuse import Publisher", "numba"),
        ("import streamfuse.cli", "numpy"),
    ):
        loaded = run(sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)")
        assert "streamfuse" in loaded.split()
        assert heavy not in loaded.split()


@pytest.mark.skipif(not os.environ.get("CI"), reason="installs a wheel; runs when CI is set")
def test_the_wheel_works_outside_the_checkout(tmp_path, kafka, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "-q", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    program = tmp_path / "env/bin/streamfuse"
    assert "fused" in run(program, "demo")

    for name, end in ("truth", "1,1,1"), ("a", "0.9"), ("b", "0.7"):
        rows = [f"{frame},1,{10 * frame},20,30,60,{end}\n" for frame in range(1, 41)]
        Path(f"{name}.txt").write_text("".join(rows))
    sources = "--source", "a=a.txt", "--source", "b=b.txt"
    run(program, "fit", "--truth", "truth.txt", *sources, "--out", "model.json")
    run(program, "fuse", "--model", "model.json", *sources, "--out", "out.txt")
    scores = run(program, "evaluate", "--truth", "truth.txt", "--source", "f=out.txt", "--json")
    assert json.loads(scores)["f"]["ap"] == pytest.approx(1)

    monkeypatch.setattr(on_kafka, "COMMAND", [program])
    site = on_kafka.OnKafka(tmp_path, kafka, {"a": 1, "b": 1}, model="model.json")
    try:
        assert site.command("replay", *sources).returncode == 0
        site.start()
        assert [frame.closed for frame in site.wait_for(40, seconds=300)] == ["complete"] * 40
    finally:
        site.close()
