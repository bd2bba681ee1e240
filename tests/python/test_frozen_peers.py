"""A server, or a caller, that has stopped reading, so that the socket between them fills."""

import asyncio
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sumac
from protocol import eventually, scrape

# A Unix socket holds a fraction of either.
MESSAGE = np.ones(1 << 20, np.uint8)
STREAM = np.ones(8 << 20, np.uint8)

CALLS = {
    "message": lambda client: client.sum(MESSAGE, timeout=0.1),
    "stream": lambda client: client.sum(STREAM, timeout=0.1),
    "batch": lambda client: client.batch([sumac.Request(MESSAGE, "sum")], timeout=0.1),
    "put": lambda client: client.put("x", STREAM, timeout=0.1),
}


@pytest.fixture
def server(serve, tmp_path):
    return serve(tmp_path, f"--listen=unix:{tmp_path}/socket", "--stream-window=64MiB")


def wait(outcome):
    return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome


@pytest.fixture(params=[sumac.Client, sumac.AsyncClient])
def client(request, server):
    """One that has learnt the server's window and its message limit."""
    client = request.param(server.target)
    wait(client.sum(MESSAGE))
    yield client
    wait(client.close())


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_timeout_ends_the_call_and_those_behind_it(server, client, call):
    with server.stalled():
        with pytest.raises(sumac.DeadlineExceededError):
            wait(call(client))
        with pytest.raises(sumac.DeadlineExceededError):
            wait(client.info(timeout=0.01))
    assert wait(client.sum(STREAM)) == STREAM.size
    assert wait(client.list_tensors()) == []


def test_the_client_closes(server, client):
    with server.stalled():
        with pytest.raises(sumac.DeadlineExceededError):
            wait(CALLS["stream"](client))
        wait(client.close())
    with pytest.raises(ValueError, match="closed"):
        wait(client.info())


@contextlib.contextmanager
def running(server, source):
    environment = server.environment | {"PYTHONPATH": str(Path(sumac.__file__).parents[1])}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", source], env=environment, **pipes) as program:
        try:
            yield program
        finally:
            program.kill()


TIMES_OUT = """
import numpy, sumac
with sumac.Client() as client:
    x = numpy.ones(1 << 20, numpy.uint8)
    print(client.sum(x), flush=True)
    input()
    client.sum(x, timeout=0.1)
"""


def test_a_program_ends_with_its_error(server):
    with running(server, TIMES_OUT) as program:
        assert int(program.stdout.readline()) == MESSAGE.size
        with server.stalled():
            errors = program.communicate(b"\n", timeout=60)[1]
    assert (program.returncode, b"DeadlineExceededError" in errors) == (1, True)


# Its window takes far more than the socket does, but only half of the reply.
FREEZES = """
import numpy, signal, sumac
window = {"grpc.http2.lookahead_bytes": 32 << 20, "grpc.http2.bdp_probe": 0}
sumac.Client(channel_options=window).sum(
    numpy.ones((1 << 23, 0), numpy.int64),
    axis=1,
    progress=lambda now: now.received and signal.raise_signal(signal.SIGSTOP),
)
"""


@contextlib.contextmanager
def frozen_caller(server):
    with running(server, FREEZES) as program:
        assert os.WIFSTOPPED(os.waitpid(program.pid, os.WUNTRACED)[1]), program.stderr.read()
        yield


def test_a_frozen_caller_loses_its_memory(serve, tmp_path):
    server = serve(tmp_path, f"--listen=unix:{tmp_path}/socket", "--stream-idle-timeout=2")
    with frozen_caller(server), sumac.Client(server.target) as client:
        eventually(lambda: scrape(server)["sumac_memory_used_bytes"] == 0)
        assert server.events("failed_call", 1)[0]["code"] == "CANCELLED"
        assert np.array_equal(client.max(STREAM[:, None], axis=1), STREAM)


def test_a_frozen_caller_does_not_keep_the_server_from_ending(serve, tmp_path):
    flags = ["--drain-timeout=0.1", "--stream-idle-timeout=600"]
    server = serve(tmp_path, f"--listen=unix:{tmp_path}/socket", *flags)
    with frozen_caller(server):
        server.process.terminate()
        assert server.process.wait(60) == 0
