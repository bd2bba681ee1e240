"""Reading, parsing and inflating are scheduled and budgeted like any other work."""

import concurrent.futures
import contextlib
import re
import time
import zipfile
from pathlib import Path

import grpc
import numpy as np
import protocol
import pytest
from sumac import Client, NotFoundError
from tensor_files import by_hand, entry, save

MIB = 1 << 20


def proc_field(server, file, name):
    text = Path(f"/proc/{server.process.pid}/{file}").read_text()
    return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])


def bytes_read(server):
    return proc_field(server, "io", "rchar")


def is_sanitized(server):
    return "libasan" in Path(f"/proc/{server.process.pid}/maps").read_text()


def assert_peak_within(server, limit_mib):
    # AddressSanitizer's own memory would count. The release build runs these tests too.
    if not is_sanitized(server):
        assert proc_field(server, "status", "VmHWM") << 10 < (limit_mib + 256) * MIB


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100


def many_tensors(path, count):
    entries = (entry(f"layer.{i}.weight", "U8", 1, i, i + 1) for i in range(count))
    path.write_bytes(by_hand("{" + ",".join(entries).replace(" ", "") + "}", b"\1" * count))
    return path.stat().st_size


@pytest.fixture(scope="module")
def huge_count(shared_server):
    """Under AddressSanitizer each description of the full count would take ten seconds."""
    return 40_000 if is_sanitized(shared_server) else 400_000


@pytest.fixture(scope="module")
def root(tmp_path_factory, huge_count):
    """Holds a header of `huge_count` tensors, and a deflated member of 1 GiB."""
    folder = tmp_path_factory.mktemp("heavy")
    many_tensors(folder / "many.safetensors", huge_count)
    with (
        zipfile.ZipFile(folder / "deep.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x.npy", "w") as member,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (1024, MIB)}
        np.lib.format.write_array_header_1_0(member, header)
        for _ in range(1024):
            member.write(b"\1" * MIB)
    return folder


def last_row():
    file = {"path": "deep.npz", "name": "x"}
    request = protocol.request_of("Reduce", file=file, slices=[{"start": -1}], ops=["OP_SUM"])
    return request.SerializeToString()


def test_a_header_is_not_read_again_for_each_tensor(server, tmp_path):
    size = many_tensors(tmp_path / "m.safetensors", 4000)
    before = bytes_read(server)
    ended = server.run("stats", "--remote", "m.safetensors")
    assert ended.returncode == 0
    assert ended.stdout.count("layer.") == 4000
    assert bytes_read(server) - before < 30 * size


def test_a_file_that_is_rewritten_in_place_is_never_stale(client, shared_server):
    path = shared_server.root / "rewritten.safetensors"
    for i in range(40):
        names = ["a", "b"] if i % 2 else ["b", "a"]
        entries = [entry(name, "U8", 1, at, at + 1) for at, name in enumerate(names)]
        path.write_bytes(by_hand("{" + ", ".join(entries) + "}", bytes([i, 100])))
        time.sleep(0.05 * (i % 10 == 0))
        assert client.sum(client.file(path.name, names[0])) == i


def test_inflating_to_a_distant_slice_stops_at_the_deadline(serve, root):
    server = serve(root, "--threads=2")
    with protocol.connect(server.target) as channel:
        reduce = channel.unary_unary(protocol.path_of("Reduce"))
        before = bytes_read(server)
        for call in [reduce.future(last_row(), 0.1) for _ in range(2)]:
            assert call.exception().code() == grpc.StatusCode.DEADLINE_EXCEEDED
        used = None
        while used != (used := cpu_seconds(server)):
            time.sleep(0.2)
        size = (root / "deep.npz").stat().st_size
        assert bytes_read(server) - before < size
        reply = protocol.call(channel, "Reduce", last_row())
    assert np.frombuffer(reply.results[0].data, "<u8") == [MIB]


def test_calls_that_wait_for_a_deflated_member_hold_no_inflater(serve, root):
    server = serve(root, "--memory-limit=64MiB", "--max-waiting-calls=5000", "--threads=2")
    with contextlib.ExitStack() as stack:
        channels = [stack.enter_context(protocol.connect(server.target)) for _ in range(40)]
        methods = [channel.unary_unary(protocol.path_of("Reduce")) for channel in channels]
        calls = [method.future(last_row(), 4) for method in methods for _ in range(100)]
        codes = {call.code() for call in calls}
    assert grpc.StatusCode.DEADLINE_EXCEEDED in codes
    assert_peak_within(server, 64)


def test_describing_a_huge_header_many_times_at_once(serve, root, huge_count):
    server = serve(root, "--memory-limit=128MiB", "--threads=8")

    def describe(_):
        with protocol.connect(server.target) as channel:
            return len(protocol.call(channel, "DescribeFile", path="many.safetensors").tensors)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(describe, range(8))) == [huge_count] * 8
    assert_peak_within(server, 128)


def test_callers_that_do_not_read_a_huge_description_stop_nobody(serve, root):
    server = serve(root, "--memory-limit=128MiB", "--threads=8")
    request = protocol.request_of("DescribeFile", path="many.safetensors").SerializeToString()
    with contextlib.ExitStack() as stack:
        calls = []
        for _ in range(48):
            options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
            channel = stack.enter_context(grpc.insecure_channel(server.target, options))
            calls.append(channel.unary_stream(protocol.path_of("DescribeFile"))(request, 60))
        client = stack.enter_context(Client(server.target))
        used = None
        while used != (used := round(cpu_seconds(server), 1)):
            assert client.sum([1, 2, 3, 4], timeout=30) == 10
            time.sleep(0.5)
        assert_peak_within(server, 128)


def test_argmax_of_a_wide_fortran_file_reads_it_once(server, tmp_path):
    x = np.random.default_rng(0).integers(0, 100, (256, 1 << 18), "u1").astype(">u2", order="F")
    np.save(tmp_path / "f.npy", x)
    before = bytes_read(server)
    with Client(server.target) as client:
        assert client.argmax(client.file("f.npy")) == x.argmax()
    assert x.nbytes <= bytes_read(server) - before < 1.1 * x.nbytes


def test_one_stored_tensor_of_many_is_found_with_one_call(server):
    with Client(server.target) as client:
        for i in range(1100):
            client.put(f"t{i}", [i])
        assert client.sum(client.stored("t999")) == 999
        with pytest.raises(NotFoundError):
            client.stored("t")
    with protocol.connect(server.target) as channel:
        listed = protocol.call(channel, "ListTensors", name="t10").tensors
    assert [tensor.name for tensor in listed] == ["t10"]
    counts = protocol.scrape(server).items()
    assert sum(n for name, n in counts if "requests_total" in name and "ListTensors" in name) <= 3


def test_one_long_name_does_not_widen_every_row(sumac, place, tmp_path):
    save(tmp_path / "m.safetensors", **{f"t{i}": [1] for i in range(500)}, **{"x" * 100_000: [1]})
    ended = sumac.run("stats", *place("m.safetensors"))
    assert "x" * 100_000 in ended.stdout
    assert len(ended.stdout) < 200_000
