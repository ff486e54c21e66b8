import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import escape

import numpy as np
import pytest

from streamfuse.tools.compare import beliefs, render
from tests.conftest import unavailable
from tests.fusion.scenes import scene
from tests.report.scenes import ODD_LABELS, ODD_SOURCES, compared, oddly_named, plain, with_table

OFFLINE = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"


def in_a_browser(page, folder):
    """The document as Chromium understood it."""
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    (folder / "report.html").write_text(page, encoding="utf-8")
    flags = f"--headless --disable-gpu --no-first-run --dump-dom {OFFLINE}".split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", (folder / "report.html").as_uri()]
    ran = subprocess.run([chromium, *flags], capture_output=True, timeout=120, check=True)
    return ran.stdout.decode()


def test_names_stay_text_in_a_browser(tmp_path):
    document = in_a_browser(render(oddly_named(), ["<script>"]), tmp_path)
    assert not re.search("<(script|img)", document)
    for name in *ODD_SOURCES.values(), *ODD_LABELS.values():
        assert f"<bdi>{escape(name, quote=False)}</bdi>" in document
    for name in ODD_SOURCES.values():
        assert f"<title>{escape(name, quote=False)}</title></polyline>" in document


def test_the_page_refers_to_nothing_outside_itself():
    assert not re.search(r"src=|href=|url\(|@import|<script", render(plain(), []))


def test_only_so_many_classes_get_their_own_drawings(monkeypatch):
    every = render(plain(), [])
    monkeypatch.setattr(beliefs, "MOST_DRAWINGS", 3)
    assert (every.count("<figure>"), render(plain(), []).count("<figure>")) == (9, 6)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.select(table.scores > 1),
        lambda table: replace(table, scores=np.full(len(table), 7.0)),
        lambda table: replace(table, scores=table.scores * 30 - 20),
        lambda table: replace(table, scores=np.where(table.scores > 0.8, np.inf, np.nan)),
        lambda table: table.renamed({"car": "bus"}),
    ],
    ids=["no boxes", "one score", "logits", "no finite score", "a label that the truth lacks"],
)
def test_an_awkward_source_leaves_every_number_finite(change):
    fit, test = (with_table(scene(seed), "a", change) for seed in (1, 2))
    assert not re.search(r"\b(nan|inf)\b", render(compared(test, fit), []))
