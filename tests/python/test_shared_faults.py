"""Shared memory as any language names it, and callers that misuse it."""

import itertools
import os
import queue
import threading
import time

import grpc
import numpy as np
import protocol
import pytest
from protocol import call, connect, eventually

MIB = 1 << 20
Code = grpc.StatusCode


@pytest.fixture
def channel(sharing):
    with connect(sharing.target) as channel:
        yield channel


def tensor(region, shape, dtype="DTYPE_INT32", **place):
    return {"dtype": dtype, "shape": shape, "shared": {"region": region, **place}}


def refusal(channel, name="Reduce", /, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(channel, name, **fields)
    return caught.value.code(), caught.value.details()


def test_results_go_only_where_they_were_asked_for(channel, shm):
    np.arange(12, dtype="i4").tofile(shm / "in")
    (shm / "out").write_bytes(b"\xee" * 300)
    ask = {"tensor": tensor("in", [3, 4]), "ops": ["OP_SUM", "OP_MAX"], "axes": [1]}
    for offset in 3, 128:
        (shm / "out").write_bytes(b"\xee" * 300)
        reply = call(
            channel, "Reduce", **ask, output={"region": "out", "offset": offset, "size": 76}
        )
        assert [(r.shared.offset, r.data) for r in reply.results] == [
            (offset, b""),
            (offset + 64, b""),
        ]
        expected = bytearray(b"\xee" * 300)
        expected[offset : offset + 24] = np.array([6, 22, 38], "i8").tobytes()
        expected[offset + 64 : offset + 76] = np.array([3, 7, 11], "i4").tobytes()
        assert (shm / "out").read_bytes() == expected
    reply = call(channel, "Reduce", **ask, output={"region": "out", "size": 75})
    assert reply.results[1].data == np.array([3, 7, 11], "i4").tobytes()
    assert (shm / "out").read_bytes() == expected


def test_a_shared_tensor_is_stored_as_a_copy(channel, shm):
    np.arange(6, dtype="i4").tofile(shm / "in")
    call(channel, "PutTensor", name="x", tensor=tensor("in", [3], offset=20, strides=[-8]))
    (shm / "in").write_bytes(bytes(24))
    reply = call(channel, "Reduce", stored={"name": "x"}, ops=["OP_SUM"], return_values=True)
    assert reply.results[0].int_values == [5 + 3 + 1]


def test_nothing_outside_the_folder_or_a_region_can_be_named(channel, shm, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(64))
    (shm / "link").symlink_to(tmp_path / "secret")
    (shm / "in").write_bytes(bytes(64))
    (shm / "twice").write_bytes(bytes(64))
    (shm / "sub").mkdir()
    os.link(shm / "twice", shm / "sub" / "again")
    os.mkfifo(shm / "pipe")
    for name in "link", "twice", "sub", "sub/again", "pipe", "..", ".", str(tmp_path / "secret"):
        for fields in (
            {"tensor": tensor(name, [1])},
            {"tensor": tensor("in", [1]), "output": {"region": name, "size": 8}},
        ):
            assert refusal(channel, ops=["OP_SUM"], **fields)[0] == Code.PERMISSION_DENIED, name
        assert call(channel, "GetServerInfo", shared_probe=name).shared_proof == b""
    for shape, place in [
        ([17], {}),
        ([1], {"offset": 61}),
        ([1], {"offset": -1}),
        ([2], {"strides": [-4]}),
        ([2, 2], {"strides": [4]}),
        ([3], {"strides": [1 << 62]}),
        ([2], {"offset": (1 << 63) - 1}),
    ]:
        code, _ = refusal(channel, ops=["OP_SUM"], tensor=tensor("in", shape, **place))
        assert code == Code.INVALID_ARGUMENT, place
    for output in {"size": 65}, {"offset": -8, "size": 8}, {"offset": 8, "size": (1 << 63) - 1}:
        ask = {"tensor": tensor("in", [1]), "output": {"region": "in", **output}}
        assert refusal(channel, ops=["OP_SUM"], **ask)[0] == Code.INVALID_ARGUMENT
    code, message = refusal(channel, ops=["OP_SUM"], tensor=tensor("absent", [1]))
    assert code == Code.NOT_FOUND
    assert "cannot reach shared memory" in message


def test_a_server_without_the_flag_names_it(shared_server):
    with connect(shared_server.target) as channel:
        code, message = refusal(channel, ops=["OP_SUM"], tensor=tensor("in", [1]))
    assert code == Code.FAILED_PRECONDITION
    assert "--shared-memory" in message


def cut(path):
    os.truncate(path, 4096)


@pytest.mark.parametrize("harm", [cut, os.unlink])
@pytest.mark.parametrize("victim", ["in", "out", "ring"])
def test_a_region_that_is_lost_in_mid_call_fails_that_call(channel, shm, harm, victim):
    for name in "in", "out", "ring":
        (shm / name).write_bytes(bytes(2 * MIB + 1))
    request = {
        "tensor": {"dtype": "DTYPE_UINT8", "shape": [2, MIB]},
        "minus": {"tensor": tensor("in", [MIB], "DTYPE_UINT8")},
        "ops": ["OP_ANY"],
        "axes": [0],
        "output": {"region": "out", "size": MIB},
    }
    piece = {"bytes": {"region": "ring", "size": MIB}, "done_offset": 2 * MIB}
    messages = queue.Queue()

    def send(**fields):
        messages.put(protocol.request_of("ReduceStream", **fields).SerializeToString())

    replies = channel.stream_stream(protocol.path_of("ReduceStream"))(iter(messages.get, None), 60)
    send(request=request)
    send(shared_data=piece)
    eventually(lambda: (shm / "ring").read_bytes()[-1] == 1)
    harm(shm / victim)
    send(shared_data=piece)
    messages.put(None)
    with pytest.raises(grpc.RpcError) as caught:
        list(replies)
    assert caught.value.code() == Code.FAILED_PRECONDITION
    assert f'"{victim}"' in caught.value.details()
    assert call(channel, "GetServerInfo").version


def test_regions_that_change_at_any_moment_harm_only_their_own_calls(channel, shm):
    count = MIB
    rng = np.random.default_rng(3)
    patterns = [rng.integers(0, 4, count, "i4").tobytes(), rng.bytes(4 * count), bytes(4 * count)]
    np.arange(count, dtype="i4").tofile(shm / "steady")
    (shm / "wild").write_bytes(patterns[0])
    over = threading.Event()

    def churn():
        with open(shm / "wild", "r+b", buffering=0) as file:
            for turn in itertools.takewhile(lambda _: not over.is_set(), itertools.count()):
                if turn % 5 == 4:
                    file.truncate(turn * 4099 % count)
                os.pwrite(file.fileno(), patterns[turn % 3], 0)
                time.sleep(0.002 * (turn % 7))

    floats, labels = tensor("wild", [count], "DTYPE_FLOAT32"), {"tensor": tensor("wild", [count])}
    questions = [
        {"ops": ["OP_SUM", "OP_ARGMAX", "OP_STD", "OP_LOGSUMEXP"]},
        {"ops": ["OP_ARGMIN"], "skip_nan": True},
        {"ops": ["OP_MEAN"], "weights": {"tensor": floats}},
        {"ops": ["OP_MEAN"], "groups": labels, "group_count": 4},
        {"ops": ["OP_QUANTILE"], "q": [0.5]},
        {"ops": ["OP_QUANTILE"], "q": [0.5], "where": labels},
        {"ops": ["OP_QUANTILE"], "q": [0.5], "groups": labels, "group_count": 4},
        {"ops": ["OP_QUANTILE"], "q": [0.5], "relative_error": 0.01},
        {"ops": ["OP_HISTOGRAM"], "bins": [-1, 0, 1e-44, 1, 2]},
        {
            "ops": ["OP_MAX"],
            "noop_with_empty_axes": True,
            "output": {"region": "wild", "size": 4 * count},
        },
    ]
    churning = threading.Thread(target=churn)
    churning.start()
    codes = set()
    try:
        for question in questions * 6:
            try:
                call(channel, "Reduce", tensor=floats, **question)
                codes.add(Code.OK)
            except grpc.RpcError as error:
                codes.add(error.code())
            reply = call(
                channel,
                "Reduce",
                tensor=tensor("steady", [count]),
                ops=["OP_SUM"],
                return_values=True,
            )
            assert reply.results[0].int_values == [count * (count - 1) // 2]
    finally:
        over.set()
        churning.join()
    assert Code.OK in codes <= {Code.OK, Code.INVALID_ARGUMENT, Code.FAILED_PRECONDITION}


def in_region(name, size, offset=0):
    return {
        "shared_memory_region": {"string_param": name},
        "shared_memory_byte_size": {"int64_param": size},
        "shared_memory_offset": {"int64_param": offset},
    }


def test_tritons_extension_names_parts_of_regions(channel, shm):
    assert "system_shared_memory" in call(channel, "ServerMetadata").extensions
    np.arange(12, dtype="f4").tofile(shm / "key")
    call(channel, "SystemSharedMemoryRegister", name="r", key="/key", offset=8, byte_size=40)
    (status,) = call(channel, "SystemSharedMemoryStatus").regions.values()
    assert (status.name, status.key, status.offset, status.byte_size) == ("r", "/key", 8, 40)

    def infer(x, y):
        inputs = [{"name": "x", "datatype": "FP32", "shape": [4], "parameters": x}]
        return {"model_name": "sum", "inputs": inputs, "outputs": [{"name": "y", "parameters": y}]}

    call(channel, "ModelInfer", **infer(in_region("r", 16, 4), in_region("r", 4, 36)))
    assert np.fromfile(shm / "key", "f4").tolist() == [*range(11), 3 + 4 + 5 + 6]
    for x, y, code in [
        (in_region("r", 16, 28), {}, Code.INVALID_ARGUMENT),
        (in_region("r", 12), {}, Code.INVALID_ARGUMENT),
        (in_region("r", 16, -8), {}, Code.INVALID_ARGUMENT),
        (in_region("r", 16), in_region("r", 3), Code.INVALID_ARGUMENT),
        (in_region("other", 16), {}, Code.NOT_FOUND),
    ]:
        assert refusal(channel, "ModelInfer", **infer(x, y))[0] == code
    for fields, code in [
        ({"name": "r", "key": "key"}, Code.ALREADY_EXISTS),
        ({"name": "s", "key": "key", "byte_size": 49}, Code.INVALID_ARGUMENT),
        ({"name": "s", "key": "key", "offset": (1 << 64) - 1}, Code.INVALID_ARGUMENT),
        ({"name": "s", "key": "/../key"}, Code.PERMISSION_DENIED),
    ]:
        assert refusal(channel, "SystemSharedMemoryRegister", **fields)[0] == code
    call(channel, "SystemSharedMemoryUnregister")
    assert not call(channel, "SystemSharedMemoryStatus").regions
