"""`sumac load` against replicas that stall, stop, come and go."""

import os
import time
from pathlib import Path

import pytest
from load_runs import SMALL, interrupt, loading, reduced_bytes, wait_for_traffic
from name_server import name_server
from protocol import eventually, scrape


@pytest.mark.parametrize("max_in_flight", [1, 4096])
def test_a_stall_shows_in_every_request_that_was_due_in_it(server, max_in_flight):
    with loading(server, "--rate=100", f"--max-in-flight={max_in_flight}") as load:
        with server.stalled():
            time.sleep(0.6)
        report = interrupt(load)
    assert report["requests"] == pytest.approx(100 * report["duration_seconds"], abs=1)
    assert report["latency_seconds"]["max"] > 0.5
    assert sum(bin["requests"] for bin in report["histogram"] if bin["up_to_seconds"] > 0.2) >= 30


def test_requests_that_a_stalled_server_never_answers_are_all_counted(server):
    with loading(server, "--rate=500", "--max-in-flight=10") as load, server.stalled():
        time.sleep(0.2)
        report = interrupt(load)
    assert report["requests"] == pytest.approx(500 * report["duration_seconds"], abs=1)
    assert report["status_codes"]["UNANSWERED"] == 10
    assert report["status_codes"]["NOT_SENT"] >= 50
    assert report["latency_seconds"]["p99"] >= 2


def test_timeouts_count_against_the_replica_that_stalled(serve, tmp_path):
    well, ill = serve(tmp_path), serve(tmp_path)
    targets = f"--target={well.target},{ill.target}"
    with loading(well, targets, "--rate=100", "--timeout=0.5") as load, ill.stalled():
        for _ in range(3):
            wait_for_traffic(well)
        report = interrupt(load)
    assert (
        report["status_codes"]["DEADLINE_EXCEEDED"] >= report["replicas"][ill.target]["errors"] > 0
    )
    assert report["latency_seconds"]["max"] >= 0.49


@pytest.mark.parametrize("mode", ["unary", "stream", "batch"])
@pytest.mark.parametrize(("timeout", "code"), [(0.5, "DEADLINE_EXCEEDED"), (600, "UNANSWERED")])
def test_requests_end_although_their_socket_is_full(serve, tmp_path, mode, timeout, code):
    # A Unix socket holds a fraction of one request.
    server = serve(tmp_path, f"--listen=unix:{tmp_path}/socket", "--stream-window=64MiB")
    flags = [f"--mode={mode}", f"--timeout={timeout}", "--concurrency=2", "--inputs=2"]
    flags += ["--batch-size=2"] if mode == "batch" else []
    with loading(server, *flags, shape=["--shape=600000"]) as load, server.stalled():
        time.sleep(0.2)
        report = interrupt(load)
    assert report["status_codes"][code] >= 2
    assert set(report["status_codes"]) <= {"OK", code}


@pytest.mark.long
def test_a_connection_that_stalled_for_long_is_used_again(server):
    with loading(server, "--rate=300", "--timeout=0.5", "--connections=1") as load:
        with server.stalled():
            time.sleep(1.6)
        # More than can have been sent into the stall.
        resumed = reduced_bytes(server)
        eventually(lambda: reduced_bytes(server) > resumed + 450 * 16 * 32 * 4)
        report = interrupt(load)
    assert report["errors"] >= 256
    assert report["requests"] == pytest.approx(300 * report["duration_seconds"], abs=1)


@pytest.mark.long
@pytest.mark.parametrize("mode", ["unary", "stream"])
def test_memory_stays_bounded_under_a_stalled_server(server, mode):
    def resident():
        return int(Path(f"/proc/{load.pid}/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGESIZE"
        )

    flags = [f"--mode={mode}", "--rate=3000", "--timeout=1", "--max-in-flight=1000"]
    with loading(server, *flags) as load, server.stalled():
        time.sleep(5)
        early = resident()
        time.sleep(10)
        assert resident() < early + (16 << 20)
        assert interrupt(load)["errors"] > 40_000


@pytest.mark.parametrize(
    ("mode", "naming"),
    [
        ("unary", "--target={} --target={}"),
        ("stream", "--target={},{}"),
        ("batch", "--target={},{}"),
        ("stored", "--target=ipv4:{},{}"),
    ],
)
def test_stopping_one_of_two_replicas_fails_no_call(serve, tmp_path, mode, naming):
    staying, leaving = serve(tmp_path), serve(tmp_path, "--drain-delay=0.5")
    targets = naming.format(staying.target, leaving.target).split()
    with loading(leaving, *targets, "--mode", mode, "--concurrency=4") as load:
        leaving.process.terminate()
        leaving.process.wait()
        wait_for_traffic(staying)
        report = interrupt(load)
    assert report["error_messages"] == {}
    assert set(report["replicas"]) == {staying.target, leaving.target}
    assert scrape(staying)["sumac_stored_bytes"] == 0


@pytest.mark.long
def test_no_stream_stops_halfway_when_its_connection_is_renewed(serve, tmp_path):
    server = serve(tmp_path, "--max-connection-age=0.1")
    server.json("load", *SMALL, "--mode=stream", "--concurrency=16", "--duration=4", "--timeout=3")
    begun = [call for call in server.events("failed_call") if call["bytes_received"] > 0]
    assert [call for call in begun if call["seconds"] > 2] == []


def test_calls_fail_once_the_last_replica_is_gone(server):
    with loading(server, "--rate=200") as load:
        server.process.terminate()
        server.process.wait()
        time.sleep(0.1)
        report = interrupt(load)
    assert report["unreached"] > 0
    assert report["status_codes"]["UNAVAILABLE"] >= report["unreached"]


def test_stored_tensors_are_on_every_replica_until_the_end(serve, tmp_path):
    servers = [serve(tmp_path), serve(tmp_path)]
    targets = [f"--target={server.target}" for server in servers]
    with loading(servers[0], *targets, "--mode=stored", "--inputs=3", "--rate=100") as load:
        assert [scrape(server)["sumac_stored_bytes"] > 0 for server in servers] == [True, True]
        wait_for_traffic(servers[1])
        assert interrupt(load)["errors"] == 0
    assert [scrape(server)["sumac_stored_bytes"] for server in servers] == [0, 0]


def test_a_name_is_followed_as_its_addresses_change(serve, tmp_path, certificates):
    tls = [f"--tls-cert={certificates}/server.pem", f"--tls-key={certificates}/server.key"]
    first = serve(tmp_path, *tls, "--drain-delay=0.5")
    port = first.target.rsplit(":", 1)[1]
    second, third = (serve(tmp_path, *tls, f"--listen=127.0.0.{n}:{port}") for n in (2, 3))
    with name_server() as zone:
        zone.addresses = ["127.0.0.1", "127.0.0.2"]
        flags = [f"--target={zone.host}:{port}", f"--tls-ca={certificates}/ca.pem", "--mode=stored"]
        with loading(first, *flags) as load:
            first.process.terminate()
            first.process.wait()
            wait_for_traffic(second)
            zone.addresses = ["127.0.0.2", "127.0.0.3"]
            wait_for_traffic(third)
            report = interrupt(load)
    assert report["error_messages"] == {}
    assert set(report["replicas"]) == {first.target, second.target, third.target}
    assert [scrape(server)["sumac_stored_bytes"] for server in (second, third)] == [0, 0]
