import subprocess
from importlib.metadata import version

from tests.service.on_kafka import COMMAND


def test_it_prints_its_version():
    printed = subprocess.check_output([*COMMAND, "--version"], text=True)
    assert printed == f"{version('streamfuse')}\n"
