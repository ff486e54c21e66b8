"""Builds the image and runs it: `make image`, as root.

It installs the packages and compiles every kernel, so pytest collects this file only by name.
"""

import json
import os
import signal
import subprocess
from contextlib import closing

import pytest

from streamfuse.fitting import fit
from streamfuse.tools.demo.scene import simulate
from tests.deploy.image import Image, copy_context
from tests.deploy.programs import DEPLOY, ROOT, program, run
from tests.service import on_kafka


class Contained(on_kafka.Process):
    def __init__(self, settings, command):
        self.path, self.log = settings, settings.with_suffix(".log")
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(command, stderr=output, start_new_session=True)

    def kill(self):
        # As another user's process, the service would outlive bubblewrap.
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    program("bwrap")
    folder = tmp_path_factory.mktemp("image")
    copy_context(ROOT, folder / "context")
    return Image(DEPLOY / "Dockerfile", folder / "context", folder)


@pytest.mark.parametrize(
    ("scratch", "settings"),
    [
        (["--perms", "1777", "--tmpfs", "/tmp"], {"model": "model.json"}),
        ([], {"fusion": {"method": "dbf", "weights": "shapley"}, "output": {"format": "json"}}),
    ],
    ids=["with /tmp", "wholly read-only"],
)
def test_the_image_fuses_as_its_user_without_compiling(image, tmp_path, kafka, scratch, settings):
    fit(*simulate(4, 100, seed=3), methods=["evidence"]).save(tmp_path / "model.json")
    with closing(on_kafka.OnKafka(tmp_path, kafka, {"careful": 1, "eager": 1}, **settings)) as site:
        path = site.write_settings().rename(tmp_path / "streamfuse.yaml")
        for each in tmp_path, path, tmp_path / "model.json":
            each.chmod(0o755)
        mounts = [*scratch, "--ro-bind", tmp_path, "/etc/streamfuse"]
        command = image.command(*image.declared["ENTRYPOINT"], mounts=mounts)
        site.replicas.append(replica := Contained(path, [*command, *image.declared["CMD"]]))
        site.play(range(40), sources=site.partitions)
        site.until(replica.ready)
        assert [frame.closed for frame in site.wait_for(40)] == ["complete"] * 40
        assert "compiling" not in site.logs()


def test_the_images_user_can_change_nothing_in_it(image):
    look = "import json, os; print(json.dumps([os.getuid(), [os.access(p, os.W_OK) for p in %r]]))"
    command = image.command("python", "-c", look % ["/", "/tmp", "/opt/streamfuse/kernels"])
    assert json.loads(run(*command)) == [65532, [False] * 3]
