"""What the tests of deploy/ share: tools, and programs that run on loopback."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "sumac"
BIN = Path(os.environ.get("SUMAC_TEST_BIN", ROOT / "build" / "bin")).resolve()
VERSION = re.search(r"project\(sumac VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]

# Nothing in it leads a tool to the user's own cluster, Docker engine or server.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not re.match("SUMAC_|HELM_|KUBE|DOCKER_|COMPOSE_|ETCD_|(GRAFANA|PROMETHEUS)_PORT", name)
} | {"KUBECONFIG": os.devnull, "DOCKER_HOST": f"unix://{os.devnull}"}


@functools.cache
def tools(name):
    """The programs of scripts/environments/NAME.yml, installed if they are missing."""
    script = 'root=$1; . "$root/scripts/common.sh"; ensure_environment "$2"'
    subprocess.run(["bash", "-euc", script, "bash", ROOT, name], check=True)
    return ROOT / ".env" / name / "bin"


def prometheus_program(name):
    path = shutil.which(name) or shutil.which(name, path=ROOT / ".env/promtool/usr/bin")
    return path or pytest.skip(f"{name} is not installed; Debian has it in 'prometheus'")


def attempt(*command, env=None, stdin="", cwd=None):
    return subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        text=True,
        env=ENVIRONMENT | (env or {}),
        cwd=cwd,
        timeout=300,
    )


def run(*command, **options):
    """The output of a command that must succeed."""
    ended = attempt(*command, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def eventually(find, what):
    """The first true value that `find` gives."""
    deadline = time.monotonic() + 180
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def by_name(objects):
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects if each}


def set_flags(settings):
    return [f"--set={setting}" for setting in settings]


def render(*settings, release="sumac", namespace="default", flags=()):
    """The chart's objects, by KIND/NAME."""
    command = [tools("deploy") / "helm", "template", release, CHART, "--namespace", namespace]
    return by_name(yaml.safe_load_all(run(*command, *flags, *set_flags(settings))))


class Daemon:
    """A program that runs until the end of a `with` block."""

    def __init__(self, *command, env=None):
        self.log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=self.log, stderr=self.log, env=ENVIRONMENT | (env or {})
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.output()[-4000:])
        self.log.close()

    def output(self):
        return Path(self.log.name).read_text()

    def wait_until(self, find, what):
        def check():
            ended = self.process.poll() is not None
            found = find()
            assert found or not ended, f"it ended before {what}: {self.output()[-4000:]}"
            return found

        return eventually(check, what)

    def says(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.output()), pattern)


class Server(Daemon):
    def __init__(self, *flags, env=None):
        super().__init__(BIN / "sumac-server", *flags, env=env)

    @functools.cached_property
    def addresses(self):
        """Of grpc and metrics, once it listens."""
        return self.says(r"listening grpc=(?P<grpc>\S+) metrics=(?P<metrics>\S+)\n").groupdict()

    def sumac(self, *arguments, stdin=""):
        target = {"SUMAC_TARGET": self.addresses["grpc"]}
        return attempt(BIN / "sumac", *arguments, env=target, stdin=stdin)

    def sums(self, *flags):
        """Whether a caller with these flags gets a reduction done."""
        return self.sumac("reduce", "-", "--op=sum", *flags, stdin="[1, 2]").stdout == "3\n"
