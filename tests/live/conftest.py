import contextlib
import shutil

import pytest

from tests.conftest import unavailable
from tests.live.browser import Browser
from tests.live.site import Site


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    with contextlib.closing(Browser(chromium, tmp_path_factory.mktemp("chromium"))) as started:
        yield started


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *names, **settings: stack.enter_context(
            contextlib.closing(Site(tmp_path, names or "abc", **settings))
        )
