"""Fixtures that run the built server and command line."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from certificates import make_authority
from sumac import Client

BIN = Path(os.environ.get("SUMAC_TEST_BIN", Path(__file__).parents[2] / "build" / "bin")).resolve()


class Sumac:
    """The command line, aimed at one server."""

    def __init__(self, target, environment):
        self.target = target
        self.program = BIN / "sumac"
        self.environment = environment | {
            "SUMAC_TARGET": target,
            "PATH": f"{BIN}{os.pathsep}{environment['PATH']}",
        }

    def run(self, *arguments, stdin=""):
        command = [self.program, *map(str, arguments)]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, env=self.environment, timeout=300
        )

    def json(self, *arguments, stdin="", status=0):
        ended = self.run(*arguments, "--json", stdin=stdin)
        assert ended.returncode == status, ended.stderr
        return json.loads(ended.stdout)


class Server(Sumac):
    """A running server, and the command line aimed at it."""

    def __init__(self, process, log, environment):
        ready = process.stdout.readline()
        assert ready.startswith("listening grpc="), f"the server did not start: {log.read_text()}"
        addresses = dict(word.split("=", 1) for word in ready.split()[1:])
        super().__init__(addresses["grpc"], environment)
        self.metrics = addresses["metrics"]
        self.process = process
        self.log = log

    @contextlib.contextmanager
    def stalled(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def received(self):
        """The bytes that calls have brought so far. The server must log them all as slow."""
        marker = len(self.events("failed_call"))
        self.run("delete", "nothing")
        self.events("failed_call", marker + 1)
        return sum(line["bytes_received"] for line in self.events("slow_call"))

    def events(self, name, count=0):
        """The log's lines of one event, once there are at least `count`."""
        deadline = time.monotonic() + 60
        while True:
            lines = map(json.loads, self.log.read_text().split("\n")[:-1])
            found = [line for line in lines if line["event"] == name]
            if len(found) >= count:
                return found
            assert time.monotonic() < deadline, f"no {name} in the log"
            time.sleep(0.02)


@contextlib.contextmanager
def running_server(data_root, *flags, status=0, variables=(), **options):
    """The options are Popen's."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SUMAC_", "AWS_"))}
    environment.update(variables, AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1")
    command = [
        BIN / "sumac-server",
        "--listen=127.0.0.1:0",
        "--metrics-listen=127.0.0.1:0",
        "--cuda=off",
        "--drain-delay=0",
        f"--data-root={data_root}",
        *map(str, flags),
    ]
    with (
        tempfile.NamedTemporaryFile("a") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment, **{"stderr": log} | options
        ) as process,
    ):
        try:
            yield Server(process, Path(log.name), environment)
        finally:
            process.terminate()
            process.wait()
            print(Path(log.name).read_text(), end="")
    assert process.returncode == status


@pytest.fixture
def serve():
    """Starts a server on a data root, with any further flags, and gives its Server."""
    with contextlib.ExitStack() as servers:
        yield lambda *given, **named: servers.enter_context(running_server(*given, **named))


@pytest.fixture
def server(serve, tmp_path):
    """One of a test's own, to stop or to watch for traffic."""
    return serve(tmp_path)


@pytest.fixture
def shm():
    """A new folder in memory."""
    with tempfile.TemporaryDirectory(prefix="sumac-test-", dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture
def sharing(serve, tmp_path, shm):
    """A server whose shared memory is `shm`."""
    return serve(tmp_path, "--shared-memory", shm, "--slow-call-time=0")


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder as make_authority fills it, and in it `other`, of an unrelated authority."""
    folder = tmp_path_factory.mktemp("certificates")
    make_authority(folder)
    make_authority(folder / "other")
    return folder


@pytest.fixture
def sumac(serve, tmp_path):
    """The command line, for a server whose data root is `tmp_path`."""
    return serve(tmp_path)


@pytest.fixture(scope="session")
def server_context():
    """`running_server`, for a server that outlives a test or is to end with another status."""
    return running_server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One server for the tests that need none of their own. Its data root is `.root`."""
    root = tmp_path_factory.mktemp("root")
    with running_server(root) as server:
        server.root = root
        yield server


@pytest.fixture
def client(shared_server):
    """The Python client, for the shared server."""
    with Client(shared_server.target) as client:
        yield client


@pytest.fixture(params=["local", "remote"])
def place(request, tmp_path):
    """Gives the arguments that name a file in `tmp_path`: to the command line, or to the server."""
    return lambda name: [tmp_path / name] if request.param == "local" else [name, "--remote"]
