"""A blocked log, proxies, worker processes and limits on descriptors stop nothing."""

import concurrent.futures
import copy
import json
import multiprocessing
import os
import pickle
import resource
import socketserver
import subprocess
import sys
import threading

import grpc
import numpy as np
import pytest
import sumac
import tblib.pickling_support
from protocol import connect, path_of, request_of, scrape
from torch._utils import ExceptionWrapper

ERRORS = [getattr(sumac, name) for name in sumac.__all__ if name.endswith("Error")]

AFTER_FORK = """
import multiprocessing, sys, sumac

client = sumac.Client(sys.argv[1], timeout=60)

def work(new):
    try:
        return str((sumac.Client(sys.argv[1]) if new else client).sum([1, 2]))
    except RuntimeError as error:
        return str(error)

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(work, [False, True]).get(30), sep="\\n")
    assert client.sum([3]) == 3
"""


def fail_calls(client, count):
    for _ in range(count):
        with pytest.raises(sumac.NotFoundError):
            client.delete("x" * 1000)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_log_that_nobody_reads_holds_up_neither_calls_nor_the_end(
    server_context, tmp_path, blocking
):
    unread, log = os.pipe()
    os.set_blocking(log, blocking)
    with (
        open(unread, "rb"),
        open(log, "wb"),
        server_context(tmp_path, stderr=log) as server,
        sumac.Client(server.target, timeout=30) as client,
    ):
        try:
            fail_calls(client, 500)
            assert client.sum([1, 2]) == 3
            assert server.run("health").returncode == 0
            assert 0 < scrape(server)["sumac_log_lines_dropped_total"] < 500
            server.process.terminate()
            assert server.process.wait(30) == 0
        finally:
            server.process.kill()


def test_a_log_that_is_read_again_accounts_for_every_line(server_context, tmp_path):
    unread, log = os.pipe()
    with open(unread) as pipe, concurrent.futures.ThreadPoolExecutor(1) as reader:
        with open(log, "wb"), server_context(tmp_path, stderr=log) as server:
            try:
                with sumac.Client(server.target, timeout=30) as client:
                    fail_calls(client, 500)
            finally:
                lines = reader.submit(lambda: list(map(json.loads, pipe)))
        events = [line["event"] for line in lines.result()]
    dropped = sum(line.get("lines_dropped", 0) for line in lines.result())
    assert events[-1] == "stopped"
    assert dropped > 0
    # Beside the failures: started, draining and stopped.
    assert len(events) + dropped >= 503 >= events.count("failed_call") + dropped


def test_a_low_soft_limit_on_descriptors_fails_no_call(server_context, tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    np.save(tmp_path / "x.npy", np.ones(1 << 19))
    # Room for few jobs, so that the others wait with their files open.
    flags = ["--threads=1", "--max-message-size=64KiB", "--memory-limit=8MiB"]
    request = request_of("Reduce", file={"path": "x.npy"}, ops=["OP_STD"]).SerializeToString()

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))

    with (
        server_context(tmp_path, *flags, preexec_fn=limit) as server,
        connect(server.target) as channel,
    ):
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (hard, hard)
        calls = [channel.unary_unary(path_of("Reduce")).future(request, 120) for _ in range(300)]
        assert {call.code() for call in calls} == {grpc.StatusCode.OK}


class RefusingProxy(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.asked.append(self.rfile.readline().split()[1].decode())
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")


@pytest.fixture
def proxy(monkeypatch, shared_server):
    """Gives what it was asked to connect to. Both clients find it in their environment."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        for name in "grpc_proxy", "https_proxy", "no_proxy", "no_grpc_proxy":
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delitem(shared_server.environment, name, raising=False)
        url = f"http://user:secret@127.0.0.1:{proxy.server_address[1]}"
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setitem(shared_server.environment, "http_proxy", url)
        yield proxy.asked
        proxy.shutdown()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///127.0.0.1", "ipv4:127.0.0.1"])
def test_loopback_is_reached_without_the_proxy(shared_server, proxy, host):
    target = f"{host}:{shared_server.target.rpartition(':')[2]}"
    with sumac.Client(target, retries=0) as client:
        assert client.sum([1, 2]) == 3
    assert shared_server.run("health", "--target", target).stdout == "SERVING\n"
    assert proxy == []


def test_a_proxy_that_fails_is_named(shared_server, proxy):
    # Only the proxy would look this name up.
    with (
        sumac.Client("sumac.test:1", retries=0) as client,
        pytest.raises(ConnectionError) as raised,
    ):
        client.sum([1])
    python = "\n".join([str(raised.value), *raised.value.__notes__])
    for text in python, shared_server.run("info", "--target=sumac.test:1").stderr:
        assert "the proxy in $http_proxy" in text
        assert "tls" not in text.lower()
        assert "secret" not in text
    assert set(proxy) == {"sumac.test:1"}


def test_a_client_can_be_sent_to_a_worker(serve, tmp_path, certificates):
    (tmp_path / "token").write_text("secret")
    tls = [f"--tls-cert={certificates}/server.pem", f"--tls-key={certificates}/server.key"]
    target = serve(tmp_path, *tls, f"--token-file={tmp_path}/token").target
    options = {"tls_ca": certificates / "ca.pem", "token_file": tmp_path / "token"}
    spawn = multiprocessing.get_context("spawn")
    with (
        sumac.Client(target, **options) as client,
        concurrent.futures.ProcessPoolExecutor(1, spawn) as pool,
    ):
        stored = client.put("w", [1, 2])
        assert pool.submit(client.sum, stored).result() == 3
        assert isinstance(pool.submit(client.delete, "absent").exception(), sumac.NotFoundError)
        with copy.deepcopy(client) as other:
            assert other.sum(stored) == 3
        assert client.sum(stored) == 3
    assert (
        type(pickle.loads(pickle.dumps(sumac.AsyncClient(target, **options)))) is sumac.AsyncClient
    )


def test_after_a_fork_a_call_is_answered_or_says_to_spawn(shared_server):
    command = [sys.executable, "-c", AFTER_FORK, shared_server.target]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    # The first child's parent had made no call.
    assert lines[:2] == ["3", "3"]
    assert [line == "3" or "with 'spawn'" in line for line in lines[2:]] == [True, True]


def as_a_data_loader_does(error):
    try:
        raise error
    except Exception:
        wrapper = ExceptionWrapper()
    with pytest.raises(Exception, match=r"Caught") as raised:
        wrapper.reraise()
    return raised.value


def as_dask_does(error):
    rebuild, arguments = tblib.pickling_support.pickle_exception(error)[:2]
    return rebuild(*arguments)


@pytest.mark.parametrize("kind", ERRORS)
def test_an_error_survives_however_workers_rebuild_it(kind):
    error = kind("the cause")
    for rebuilt in (
        pickle.loads(pickle.dumps(error)),
        as_dask_does(error),
        as_a_data_loader_does(error),
    ):
        assert (type(rebuilt), rebuilt.code) == (kind, kind.code)
        assert rebuilt.message.strip().endswith("the cause")
