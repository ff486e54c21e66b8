"""Follows a Dockerfile without a container engine. Needs root and bubblewrap.

This machine's /usr stands in for the base image, and a folder for each stage's /opt.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from string import Template

BASE = [word for top in ("/usr", "/proc") for word in ("--ro-bind", top, top)]
BASE += [word for top in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{top}", top)]
BASE += ["--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]


def instructions(dockerfile):
    lines = dockerfile.read_text().replace("\\\n", "").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def copy_context(root, folder):
    """What .dockerignore lets through."""
    first, *rules = (root / ".dockerignore").read_text().split()
    assert first == "*"
    ignored = [rule.removeprefix("**/") for rule in rules if not rule.startswith("!")]
    for path in (rule[1:] for rule in rules if rule.startswith("!")):
        _copy(root / path, folder / path, shutil.ignore_patterns(*ignored))


def _copy(source, target, ignore=None):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


class Image:
    def __init__(self, dockerfile, context, folder):
        self._context, self._folder, self._stages = context, folder, {}
        self.declared = {}
        for verb, rest in instructions(dockerfile):
            if verb in ("USER", "EXPOSE", "ENTRYPOINT", "CMD"):
                self.declared[verb] = json.loads(rest) if rest.startswith("[") else rest
            else:
                getattr(self, f"_{verb.lower()}")(rest)

    def _from(self, rest):
        self.root = self._stages[rest.split()[-1]] = self._folder / f"stage-{len(self._stages)}"
        (self.root / "opt").mkdir(parents=True)
        self._cwd, self.env = Path("/"), {"PATH": "/usr/bin"}

    def _workdir(self, rest):
        self._cwd = Path(rest)

    def _env(self, rest):
        name, value = rest.split("=", 1)
        self.env[name] = Template(value).substitute(self.env)

    def _copy(self, rest):
        *sources, target = rest.split()
        origin = self._context
        if sources[0].startswith("--from="):
            origin = self._stages[sources.pop(0).removeprefix("--from=")]
        target = self.root / (self._cwd / target).relative_to("/")
        target.mkdir(parents=True, exist_ok=True)
        for source in sources:
            _copy(origin / source.lstrip("/"), target)

    def _run(self, rest):
        mounts = ["--bind", self.root / "opt", "/opt", "--tmpfs", "/tmp", "--chdir", self._cwd]
        # pip needs this machine's settings to reach its packages.
        mounts += ["--ro-bind", "/etc", "/etc"]
        env = os.environ | self.env
        subprocess.run(["bwrap", *BASE, *mounts, "sh", "-c", rest], env=env, check=True)

    def command(self, *words, mounts=()):
        """Runs `words` as the image's user, with nothing writable but /dev/shm and `mounts`."""
        user, group = self.declared["USER"].split(":")
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return [
            *("bwrap", "--die-with-parent", *BASE, "--ro-bind", self.root / "opt", "/opt"),
            *("--dir", "/tmp", "--dir", "/etc", *mounts, "--remount-ro", "/", "--chdir", "/"),
            *("setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"),
            *("env", "-i", *variables, *words),
        ]
