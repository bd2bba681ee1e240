"""The Python client gives NumPy's answers, for whatever form an array comes in."""

import array
import itertools
import tracemalloc

import dask.array
import numpy as np
import pytest
import sumac
from numpy_answers import COMPLEX, COMPLEX_OPS, FLOATS, INTEGERS, assert_numpy_agrees, sample

AXES = [None, (), 0, -1, (0, 2), (2, -3), (0, 1, 2)]

LAYOUTS = {
    "fortran": np.asfortranarray,
    "permuted": lambda x: x.transpose(1, 2, 0),
    "reversed": lambda x: x[::-1, :, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=2)[:, :, ::2],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "big_endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "big_endian_fortran": lambda x: x.astype(x.dtype.newbyteorder(">"), order="F"),
    "unaligned": lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "field": lambda x: np.rec.fromarrays([x, x > 0])["f0"],
}


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS + COMPLEX)
def test_every_op_agrees_with_numpy(client, dtype):
    random = np.random.default_rng(1)
    ops = COMPLEX_OPS if dtype in COMPLEX else sumac.OPS
    for axis, skip_nan in itertools.product(AXES, [False, True]):
        x = sample(random, dtype, random.integers(1, 6, 3), nan=random.choice([0, 0.1, 0.7]))
        options = {"keepdims": random.random() < 0.5, "ddof": random.integers(3)}
        results = client.reduce(x, ops, axis, skip_nan=skip_nan, **options)
        assert list(results) == list(ops)
        assert_numpy_agrees(results, x, axis, skip_nan=skip_nan, **options)


@pytest.mark.parametrize("axis", [None, (), 1, (0, 2)])
def test_every_op_is_a_method(client, axis):
    x = sample(np.random.default_rng(2), "f4", (2, 3, 4))
    assert set(client.info().ops) == set(sumac.OPS)
    assert_numpy_agrees({op: getattr(client, op)(x, axis) for op in sumac.OPS}, x, axis)
    assert_numpy_agrees({"variance": client.var(x, axis=axis, ddof=1)}, x, axis, ddof=1)


def test_a_result_is_a_scalar_or_an_array_to_write_to(client):
    assert type(client.sum([1, 2])) is np.int64
    assert client.sum([[1, 2]], axis=0).flags.writeable
    assert client.sum([[1, 2]], axis=np.array([0, 1]), keepdims=True).tolist() == [[3]]


def test_results_say_where_and_how_long(client):
    results = client.reduce([1.0], "sum", device="cpu")
    assert results == {"sum": 1.0}
    assert results.device == "cpu"
    assert results.queue_seconds >= 0 < results.compute_seconds


@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 300, 230)], ids=["message", "stream"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_answer_of_its_elements(client, layout, shape):
    x = LAYOUTS[layout](np.random.default_rng(3).integers(-999, 999, shape).astype("f8"))
    stored = client.put("layout", x, overwrite=True)
    np.testing.assert_array_equal(client.max(stored, axis=()), x)
    for axis in [None, (), 0, (0, 2)]:
        np.testing.assert_array_equal(client.sum(x, axis), x.sum(axis))
    np.testing.assert_array_equal(client.argmax(x, 1, keepdims=True), x.argmax(1, keepdims=True))
    assert client.argmin(x) == x.argmin()


def test_a_big_endian_complex_array_swaps_each_part(client):
    assert client.sum(np.array([1 + 2j, 3 - 5j], ">c8")) == 4 - 3j


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_input_is_never_copied_whole(client, layout):
    x = LAYOUTS[layout](np.ones((2, 1000, 1000)))
    tracemalloc.start()
    try:
        results = client.reduce(x, ["sum", "argmax"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert results == {"sum": x.size, "argmax": 0}
    assert peak < x.nbytes / 2


@pytest.mark.parametrize(
    ("x", "total"),
    [
        ([[1, 2], [3, 4]], np.int64(10)),
        (((0.5,), (2,)), np.float64(2.5)),
        ([True, True], np.int64(2)),
        ([2**63, 1], np.uint64(2**63 + 1)),
        ([2.0**63, 1], np.float64(2**63)),
        ([], np.float64(0)),
        (range(5), np.int64(10)),
        (7, np.int64(7)),
        (np.float32(1.5), np.float32(1.5)),
        (array.array("h", [-1, 3]), np.int64(2)),
        (np.ma.array([1, 2]), np.int64(3)),
        (np.ma.array([1, 2], mask=[0, 1]), np.int64(1)),
    ],
)
def test_lists_scalars_and_buffers_are_arrays(client, x, total):
    got = client.sum(x)
    assert (got, type(got)) == (total, type(total))


@pytest.mark.parametrize("order", "CF")
def test_a_memory_map_is_an_array(client, tmp_path, order):
    x = np.arange(300_000, dtype="i4").reshape(600, 500).copy(order)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    np.testing.assert_array_equal(client.sum(mapped[1:], axis=0), x[1:].sum(axis=0))


def test_empty_arrays_have_answers(client):
    assert client.max(np.zeros((0, 2)), axis=0).tolist() == [-np.inf] * 2
    assert client.sum(np.zeros((0, 2)), axis=1).shape == (0,)
    assert client.sum(np.zeros((200_000, 0)), axis=1).tolist() == [0] * 200_000
    assert client.put("empty", np.zeros((0, 2)), overwrite=True).shape == (0, 2)


def test_dtype_and_quantization_reach_the_server(client):
    assert type(client.mean([1, 4], dtype=np.int8)) is np.int8
    codes = np.array([3, 5], "i1")
    assert client.sum(codes, quantization=(0.5, 1)) == 3.0
    stored = client.put("codes", codes, quantization=sumac.Quantization(0.5, 1), overwrite=True)
    assert stored.quantization == (0.5, 1)
    assert client.sum(stored, result_quantization=(0.25, -2)) == np.int8(10)


@pytest.mark.parametrize(
    ("x", "options", "error", "complaint"),
    [
        (dask.array.ones(2), {}, TypeError, "use sumac.dask"),
        ([2**63, -1], {}, TypeError, "neither int64 nor uint64"),
        ([2**64], {}, sumac.InvalidArgumentError, "neither int64 nor uint64"),
        (["a"], {}, sumac.InvalidArgumentError, "dtype is '<U1'; use one of bool"),
        ([1], {"axis": 1}, sumac.InvalidArgumentError, "axis 1 is out of range for rank 1"),
        ([1], {"axis": 0.0}, TypeError, "axis is 0.0"),
        ([1], {"axis": True}, TypeError, "axis is True"),
        ([1], {"keep_dims": True}, TypeError, "no option 'keep_dims'; use .* keepdims"),
        ([1], {"device": "gpu"}, sumac.InvalidArgumentError, "'gpu'; use one of cpu, cuda"),
        ([1], {"device": "cuda"}, sumac.FailedPreconditionError, "(?i)cuda"),
        ([1], {"ops": "median"}, sumac.InvalidArgumentError, "'median'; use one of sum"),
        ([1], {"ops": []}, sumac.InvalidArgumentError, "ops is empty"),
        ([1j], {"ops": "max"}, sumac.InvalidArgumentError, "complex128 lacks"),
        ([2**62] * 2, {}, sumac.OutOfRangeError, "int64"),
    ],
)
def test_bad_input_is_named(client, x, options, error, complaint):
    with pytest.raises(error, match=complaint):
        client.reduce(x, **{"ops": "sum"} | options)
