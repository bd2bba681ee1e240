"""Each cause of a slow call shows in its own phase, in the reply, the metrics and the log.

A test makes one thing take PAUSE, and asks only that this is where that time went.
"""

import threading
import time

import grpc
import numpy as np
import pytest
import sumac
import zarr
from object_server import serving_objects
from protocol import call, connect, eventually, path_of, reply_of, request_of, scrape

PAUSE = 0.6
PHASES = sumac.Phases._fields


@pytest.fixture
def server(serve, tmp_path):
    with serving_objects(tmp_path) as web:
        server = serve(
            tmp_path, "--slow-call-time=0", "--threads=1", f"--mount=web={web.endpoint}/bucket"
        )
        server.web = web
        yield server


def logged(server, method):
    """The phases of the latest call of that method, and its line."""
    eventually(lambda: any(line["method"] == method for line in server.events("slow_call")))
    line = [line for line in server.events("slow_call") if line["method"] == method][-1]
    phases = {name: line.get(f"{name}_seconds", 0) for name in PHASES}
    assert sum(phases.values()) == pytest.approx(line["seconds"], rel=0.01, abs=0.005)
    return phases, line


def assert_only(phase, phases, least=0.8 * PAUSE):
    assert phases[phase] >= least, phases
    assert all(seconds < phases[phase] / 2 for name, seconds in phases.items() if name != phase), (
        phases
    )


def told(message):
    return {name: getattr(message.phases, f"{name}_seconds") for name in PHASES}


@pytest.mark.parametrize("more", [{}, {"absolute": True}])
def test_a_slow_sender_is_receive(server, more):
    def messages():
        tensor = {"dtype": "DTYPE_UINT8", "shape": [3000]}
        yield request_of("ReduceStream", request={"tensor": tensor, "ops": ["OP_SUM"], **more})
        for _ in range(3):
            time.sleep(PAUSE / 3)
            yield request_of("ReduceStream", data=bytes(1000))

    with connect(server.target) as channel:
        method = channel.stream_stream(path_of("ReduceStream"), lambda m: m.SerializeToString())
        head, *_ = method(messages(), 60)
    assert_only("receive", told(reply_of("ReduceStream", head).response))
    assert_only("receive", logged(server, "ReduceStream")[0])
    eventually(
        lambda: scrape(server)['sumac_phase_duration_seconds_sum{phase="receive"}'] > 0.8 * PAUSE
    )


@pytest.mark.parametrize("slow_key", ["x.zarr/zarr.json", "x.zarr/c/1"])
def test_a_slow_store_is_read(server, tmp_path, slow_key):
    zarr.create_array(tmp_path / "x.zarr", data=np.arange(40.0), chunks=(10,))
    with sumac.Client(server.target) as client:
        handle = client.file("web:x.zarr")
        server.web.fault = lambda request: time.sleep(PAUSE) if request.key == slow_key else None
        phases = client.reduce(handle, "sum").phases
    assert_only("read", phases._asdict())
    assert phases.decode > 0
    phases, line = logged(server, "Reduce")
    assert_only("read", phases)
    assert [line[key] for key in ("input", "dtype", "shape", "ops")] == [
        "file web:x.zarr",
        "float64",
        "[40]",
        "sum",
    ]


def test_a_slow_reader_is_send(server):
    with sumac.Client(server.target) as client:
        client.put("x", np.zeros(8 << 20, "u1"))
    options = [("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(server.target, options) as channel:
        request = request_of("GetTensor", stored={"name": "x"}).SerializeToString()
        replies = channel.unary_stream(path_of("GetTensor"))(request, 60)
        next(replies)
        time.sleep(2 * PAUSE)
        list(replies)
    assert float(dict(replies.trailing_metadata())["sumac-send-seconds"]) >= PAUSE
    assert_only("send", logged(server, "GetTensor")[0])


def test_a_full_pool_is_queue(server):
    over = threading.Event()
    with sumac.Client(server.target) as client:
        x = client.put("x", np.ones(2 << 20, "f8"))

        def hog():
            while not over.is_set():
                client.logsumexp(x)

        alone = client.reduce(x, "logsumexp").phases
        hogs = [threading.Thread(target=hog) for _ in range(12)]
        for thread in hogs:
            thread.start()
        try:
            eventually(lambda: scrape(server)["sumac_requests_in_flight"] > 8)
            crowded = [client.reduce(x, "logsumexp").phases for _ in range(3)]
        finally:
            over.set()
            for thread in hogs:
                thread.join()
    assert alone.read == alone.decode == 0 < alone.compute
    assert_only("queue", dict(zip(PHASES, np.sum(crowded, 0), strict=True)), least=0)


def test_a_failed_calls_line_has_its_trace(server):
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    headers = [("traceparent", trace), ("x-request-id", "r" * 1000)]
    with connect(server.target) as channel, pytest.raises(grpc.RpcError):
        call(
            channel, "Reduce", headers=headers, stored={"name": "absent"}, ops=["OP_MIN", "OP_STD"]
        )
    (line,) = server.events("failed_call", 1)
    assert (line["traceparent"], line["request_id"]) == (trace, "r" * 256)
    assert (line["input"], line["ops"]) == ("stored absent", "min,std")


def test_the_process_has_metrics_of_its_own(server):
    before = scrape(server)
    with sumac.Client(server.target) as client:
        client.put("x", np.ones(64 << 20, "u1"))
        (item,) = client.batch([sumac.Request([1], "sum")])
        after = scrape(server)
    assert item.phases.compute > 0
    assert after["process_resident_memory_bytes"] > before["process_resident_memory_bytes"] + 60e6
    assert after["process_cpu_seconds_total"] > before["process_cpu_seconds_total"]
    assert after["process_open_fds"] > before["process_open_fds"]
