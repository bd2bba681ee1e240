"""Servers stop and come back under calls from every kind of client."""

import contextlib
import subprocess
import threading
import time

import grpc
import numpy as np
import pytest
import sumac
from load_runs import interrupt, loading, wait_for_traffic
from name_server import name_server
from protocol import call, connect, eventually


@contextlib.contextmanager
def threads_calling(count, function, endings):
    """Adds the status and the message of each call to `endings`."""
    done = threading.Event()

    def loop():
        while not done.is_set():
            try:
                function()
                endings.append(("OK", ""))
            except sumac.SumacError as error:
                endings.append((error.code.name, error.message))
                time.sleep(0.001)
            except grpc.RpcError as error:
                endings.append((error.code().name, error.details()))
                time.sleep(0.001)

    threads = [threading.Thread(target=loop) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


@contextlib.contextmanager
def python_client(server, target, endings):
    with (
        sumac.Client(target, retries=0, timeout=60) as client,
        threads_calling(8, lambda: client.sum(np.ones(4)), endings),
    ):
        yield


@contextlib.contextmanager
def generated_stub(server, target, endings):
    fields = {"ops": ["OP_SUM"], "tensor": {"dtype": "DTYPE_INT8", "values": [1]}}
    with (
        connect(target) as channel,
        threads_calling(8, lambda: call(channel, "Reduce", **fields), endings),
    ):
        yield


@contextlib.contextmanager
def cpp_client(server, target, endings):
    program = server.program.parents[1] / "test-bin/sumac_caller"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program, target], env=server.environment, **pipes) as caller:
        try:
            yield
            for line in caller.communicate(timeout=60)[0].splitlines():
                code, _, message = line.split(" ", 2)
                endings.append((code, message))
        finally:
            caller.kill()


@contextlib.contextmanager
def load_tester(server, target, endings):
    with loading(server, f"--target={target}", "--connections=2") as load:
        yield
        report = interrupt(load)
        endings += [(code, report["error_messages"].get(code)) for code in report["status_codes"]]


@pytest.mark.parametrize("caller", [python_client, generated_stub, cpp_client, load_tester])
def test_twenty_sigterms_under_load_give_only_ok_and_unavailable(server_context, tmp_path, caller):
    endings = []
    for _ in range(20):
        with server_context(tmp_path) as server, caller(server, server.target, endings):
            wait_for_traffic(server)
            server.process.terminate()
            assert server.process.wait() == 0
    assert "OK" in dict(endings).keys() <= {"OK", "UNAVAILABLE"}


@pytest.mark.parametrize("moved", [True, False], ids=["new_addresses", "same_addresses"])
@pytest.mark.parametrize("caller", [python_client, cpp_client, load_tester])
def test_restarting_two_replicas_in_turn_fails_no_call(serve, tmp_path, caller, moved):
    replicas = {"127.0.0.1": serve(tmp_path, "--drain-delay=0.5")}
    port = replicas["127.0.0.1"].target.rpartition(":")[2]

    def start(address):
        replicas[address] = serve(tmp_path, "--drain-delay=0.5", f"--listen={address}:{port}")
        zone.addresses = list(replicas)

    endings = []
    with name_server() as zone:
        start("127.0.0.2")
        with caller(replicas["127.0.0.1"], f"{zone.host}:{port}", endings):
            for replica in replicas.values():
                wait_for_traffic(replica)
            for old, new in [("127.0.0.1", "127.0.0.3"), ("127.0.0.2", "127.0.0.4")]:
                leaving = replicas.pop(old)
                zone.addresses = list(replicas)
                leaving.process.terminate()
                leaving.process.wait()
                start(new if moved else old)
            wait_for_traffic(next(iter(replicas.values())))
    assert dict(endings).keys() == {"OK"}, dict(endings)


def test_the_last_replica_answers_while_it_drains(server_context, tmp_path):
    with server_context(tmp_path, "--drain-delay=600") as server:
        target = f"dns:///{server.target}"
        with sumac.Client(target, retries=0) as before, sumac.Client(target, retries=0) as after:
            assert before.sum([1, 2]) == 3
            server.process.terminate()
            eventually(lambda: server.run("health").stdout == "NOT_SERVING\n")
            for client in before, after:
                assert [client.sum(x) for x in ([1, 2], np.ones(300_000))] == [3, 300_000]
        assert (
            server.run("reduce", "-", "--op=sum", "--target", target, stdin="[3]").stdout == "3\n"
        )


def test_patience_with_a_name_ends_and_is_not_spent_twice(server):
    with sumac.Client(f"dns:///{server.target}", retries=0) as client:
        assert client.sum([1]) == 1
        server.process.terminate()
        server.process.wait()
        # A hundred waits of three seconds would pass this deadline.
        deadline = time.monotonic() + 120
        for _ in range(100):
            with pytest.raises(sumac.UnavailableError):
                client.sum([1])
            assert time.monotonic() < deadline
