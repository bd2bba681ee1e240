"""sumac.dask, over uneven blocks and two servers, gives what one server gives."""

import concurrent.futures
import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import urllib.request

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import sumac
import sumac.dask
import zarr
from datasets import packed_series
from numpy_answers import (
    COMPLEX,
    COMPLEX_OPS,
    FLOATS,
    INTEGERS,
    assert_close,
    assert_numpy_agrees_on_the_rest,
    sample,
)
from object_server import serving_objects

CHUNKS = ((1, 0, 4, 2), (3, 1), (2, 3))
SHAPE = tuple(map(sum, CHUNKS))
AXES = [None, (), 0, -1, (0, 2), (1, 2)]
INF, NAN = np.inf, np.nan


@pytest.fixture(scope="module")
def pair(shared_server, server_context):
    with server_context(shared_server.root) as second:
        yield shared_server, second


@pytest.fixture(scope="module")
def servers(pair):
    return sumac.dask.Servers([server.target for server in pair])


@pytest.fixture(autouse=True)
def without_a_cluster():
    with dask.config.set(scheduler="synchronous"):
        yield


@contextlib.contextmanager
def local_cluster(processes):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp://",
            host="127.0.0.1",
            # Even without a dashboard, the scheduler would listen on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster),
    ):
        yield


def assert_same(client, lazy, x, axis=None, **options):
    """That the lazy results are one server's for the whole of `x`."""
    expected = client.reduce(x, list(lazy), axis, **options)
    (results,) = dask.compute(lazy)
    shaping = {name: options[name] for name in options.keys() & {"keepdims", "skip_nan", "ddof"}}
    for op, got in results.items():
        assert got.dtype == lazy[op].dtype == expected[op].dtype, op
        assert lazy[op].shape == expected[op].shape, op
        assert_close(op, got, expected[op], x, axis, **shaping)


def check(client, servers, x, chunks, ops=sumac.OPS, axis=None, **options):
    lazy = servers.reduce(da.from_array(x, chunks), ops, axis, **options)
    assert_same(client, lazy, x, axis, **options)


def check_random(client, servers, dtype, axes):
    random = np.random.default_rng(4)
    ops = COMPLEX_OPS if dtype in COMPLEX else sumac.OPS
    for axis, skip_nan in itertools.product(axes, [False, True]):
        x = sample(random, dtype, SHAPE, nan=random.choice([0.3, 0.8] if skip_nan else [0, 0.02]))
        options = {"keepdims": random.random() < 0.5, "ddof": random.integers(3)}
        check(client, servers, x, CHUNKS, ops, axis, skip_nan=skip_nan, **options)


def metric(server, name):
    with urllib.request.urlopen(f"http://{server.metrics}/metrics") as page:
        return sum(map(float, re.findall(rf"^{name}\S* (\S+)", page.read().decode(), re.M)))


@pytest.mark.parametrize("dtype", ["?", "i8", "u1", "bfloat16", "f8", "c8"])
def test_every_op_matches_one_server(client, servers, dtype):
    check_random(client, servers, dtype, AXES if dtype == "f8" else [(0, 2)])


@pytest.mark.long
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS + COMPLEX)
def test_every_op_dtype_and_axis_matches_one_server(client, servers, dtype):
    check_random(client, servers, dtype, AXES)


@pytest.mark.long
def test_every_op_matches_one_server_on_a_cluster_of_processes(client, servers, shared_server):
    x = sample(np.random.default_rng(9), "f4", SHAPE)
    np.save(shared_server.root / "cluster.npy", x)
    with local_cluster(processes=True):
        for dtype in ["i8", "bfloat16", "f8", "c8"]:
            check_random(client, servers, dtype, [None, 0, (1, 2)])
        files = servers.files("cluster.npy", chunk=3)
        assert_same(client, servers.reduce(files, sumac.OPS, 0), x, 0)


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_cluster_outlives_a_server_that_is_killed_midway(
    client, shared_server, server_context, processes
):
    x = sample(np.random.default_rng(5), "f8", (600 if processes else 24, 40), nan=0.1)
    blocks = da.from_array(x, ((1, 3, 2) * (len(x) // 6), (15, 25)))
    with (
        local_cluster(processes),
        concurrent.futures.ThreadPoolExecutor(1) as background,
        server_context(shared_server.root, status=-signal.SIGKILL) as doomed,
    ):
        servers = sumac.dask.Servers([shared_server.target, doomed.target], retries=0)
        lazy = servers.reduce(blocks, sumac.OPS, 0, skip_nan=True)
        assert_same(client, lazy, x, 0, skip_nan=True)
        with pytest.raises(sumac.OutOfRangeError, match="int64"):
            servers.sum(da.full(4, 2**62)).compute()
        assert metric(doomed, "sumac_input_bytes_total") > x.nbytes / 3

        # Frozen first, so that the computation cannot end before the server does.
        doomed.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, doomed.process.pid, os.WSTOPPED)
            lazy = servers.reduce(blocks, sumac.OPS, skip_nan=True)
            checked = background.submit(assert_same, client, lazy, x, skip_nan=True)
            assert not concurrent.futures.wait([checked], 2 if processes else 0.3).done
        finally:
            doomed.process.kill()
        checked.result()


def test_results_computed_together_share_one_pass_on_both_servers(servers, pair):
    x = da.ones((8, 100), chunks=(1, 100))
    lazy = servers.reduce(x, ["min", "mean", "std"], axis=0)
    before = [metric(server, "sumac_input_bytes_total") for server in pair]
    dask.compute(lazy)
    after = [metric(server, "sumac_input_bytes_total") for server in pair]
    assert np.subtract(after, before).tolist() == [x.nbytes / 2] * 2


def test_a_result_is_a_dask_array_like_any_other(servers):
    x = np.arange(12.0).reshape(3, 4)
    blocks = da.from_array(x, 2)
    centred = blocks - servers.mean(blocks + 0, axis=1, keepdims=True)
    assert servers.abs_max(centred, axis=0)[1:].compute().tolist() == [0.5, 0.5, 1.5]
    assert servers.var(blocks[0, 0]).compute() == 0


@pytest.mark.parametrize("skip_nan", [False, True])
def test_special_values_merge_as_they_reduce(client, servers, skip_nan):
    x = np.array(list(itertools.product([NAN, INF, -INF, 0, 2], repeat=4)))
    for chunks in [(-1, 1), (-1, 2)]:
        check(client, servers, x, chunks, axis=1, skip_nan=skip_nan)


def test_an_arg_over_several_axes_is_the_first_in_the_whole_array(servers):
    for tie in [9, NAN]:
        x = da.from_array(np.array([[0, 0, tie], [tie, 0, 0]]), (2, 2))
        assert servers.argmax(x).compute() == 2


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_variance_keeps_its_digits_far_from_zero(client, servers, dtype):
    x = (1e9 + 1e3 * np.random.default_rng(6).normal(size=(50, 8))).astype(dtype)
    check(client, servers, x, ((7, 1, 2, 40), 8), ["variance", "std"], 0)


def test_a_variance_of_files_keeps_its_digits_too(client, servers, shared_server):
    x = 1e6 + np.random.default_rng(6).normal(size=(50, 8))
    np.save(shared_server.root / "far.npy", x)
    got = servers.var(servers.files("far.npy", chunk=7), axis=0).compute()
    np.testing.assert_allclose(got, client.var(x, axis=0), rtol=2**-40)


@pytest.mark.parametrize("value", [0.1, 1e308, 2**63 - 1])
def test_equal_values_have_no_variance(servers, value):
    assert servers.var(da.from_array(np.full(23, value), ((3, 7, 13),))).compute() == 0


def test_merging_leaves_no_range_that_the_result_keeps(client, servers):
    x = np.array([1e300] * 20 + [1e-300] * 20)
    check(client, servers, x, 1, ["prod", "l2", "logsumexp"])
    check(client, servers, x * 1j, 1, ["prod"])
    check(client, servers, np.array([3e38, 3e38, -3e38, 1], "f4"), 2, ["sum", "mean", "l2"])


@pytest.mark.parametrize(
    ("values", "op", "dtype", "expected"),
    [
        ([2**63 - 1, 1, -2], "sum", None, 2**63 - 2),
        ([2**63 - 1, 1], "sum", "u8", 2**63),
        ([2**63 - 1, 1], "sum", None, None),
        (np.array([2**64 - 1, 1], "u8"), "sum", None, None),
        ([100, 100], "sum", "i1", None),
        ([-(2**62), 2], "prod", None, -(2**63)),
        ([2**62] * 20 + [0], "prod", None, 0),
        ([2**32, 2**32], "prod", "u8", None),
        ([2**40, 2**40], "prod", "f8", 2.0**80),
        ([-7, 0], "mean", "i8", -3),
        ([2**63 - 1, 2**63 - 3], "mean", "i8", 2**63 - 2),
        ([2**60, 2**60 + 1], "argmax", "f8", 1),
        ([300, 400], "min", "u1", None),
    ],
)
def test_integers_are_exact_or_fail(servers, values, op, dtype, expected):
    lazy = getattr(servers, op)(da.from_array(np.array(values), 1), dtype=dtype)
    if expected is None:
        with pytest.raises(sumac.OutOfRangeError, match="does not fit"):
            lazy.compute()
    else:
        assert lazy.compute().item() == expected


def test_only_the_whole_result_must_fit(client, servers):
    x = da.from_array(np.array([2**62] * 3 + [-(2**62)] * 2), 3)
    assert servers.mean(x).compute() == 2**62 / 5
    assert servers.sum(x).compute() == 2**62
    assert servers.prod(da.from_array(np.array([2**62, 2**62, 0]), 2)).compute() == 0
    check(client, servers, np.array([1e300] * 4 + [1e-300] * 4), 4, ["prod", "l2"])


def test_the_nans_of_complex_files_are_skipped(servers, shared_server):
    np.save(shared_server.root / "gaps.npy", [1j, NAN, 3j, complex(0, NAN), 5j])
    assert servers.mean(servers.files("gaps.npy", chunk=2), skip_nan=True).compute() == 3j


def test_a_deep_tree_of_merges_matches_one_server(client, servers):
    x = sample(np.random.default_rng(3), "f8", (70, 3), nan=0.1)
    check(client, servers, x, (1, 3), ["variance", "argmax", "mean"], 0, skip_nan=True)


@pytest.mark.parametrize("options", [{}, {"result_quantization": (0.5, 3)}, {"dtype": "f2"}])
def test_quantized_blocks_match_one_server(client, servers, options):
    x = np.random.default_rng(7).integers(-9, 9, (4, 30), "i1")
    check(client, servers, x, (3, 30), axis=0, quantization=(0.25, -1), **options)


def test_an_array_with_no_elements_has_one_servers_answers(client, servers):
    ops = [op for op in sumac.OPS if not op.startswith("arg")]
    for axis in [0, 1]:
        check(client, servers, np.zeros((0, 5)), 2, ops, axis)
    with pytest.raises(sumac.InvalidArgumentError, match="empty axis"):
        servers.argmax(da.zeros((0, 5)), axis=0)


@pytest.mark.parametrize(("join", "chunk"), [(0, None), (-2, 2)])
def test_joined_files_match_one_server_and_send_nothing(client, servers, pair, join, chunk):
    x = sample(np.random.default_rng(8), "f4", (6, 6, 2), nan=0.2)
    names = [f"part{i}.npz" for i in range(4)]
    for name, part in zip(names, np.split(x, [1, 1, 4], join), strict=True):
        np.savez(pair[0].root / name, rain=part, other=[0])
    files = servers.files(names, "rain", axis=join, chunk=chunk)
    assert (files.shape, files.dtype) == (x.shape, x.dtype)
    for axis in [None, 0, (1, 2)]:
        lazy = servers.reduce(files, sumac.OPS, axis, skip_nan=True)
        assert_same(client, lazy, x, axis, skip_nan=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("sumac._arrays.describe")  # Which every array that is sent goes through.
        dask.compute(lazy)


def assert_mean_and_args(servers, files, whole, axis):
    lazy = servers.reduce(files, ["mean", "argmax", "count"], axis)
    assert_numpy_agrees_on_the_rest(dask.compute(lazy)[0], whole, np.isnan(whole), axis)


def test_tasks_follow_the_chunks_of_files_with_their_own_decodings(
    servers, shared_server, monkeypatch
):
    paths, parts = packed_series(np.random.default_rng(1), shared_server.root, "dask", [7, 5])
    np.savez(shared_server.root / "plain.npz", sst=np.ones((2, 5, 6), "i2"))
    whole = np.concatenate([*parts, np.ones((2, 5, 6), "f4")])
    files = servers.files([*paths, "plain.npz"], "sst", chunk=4)
    assert (files.shape, files.dtype) == (whole.shape, whole.dtype)
    for block in files.blocks[:-1]:
        assert block.selection[0].start % block.chunks[0] == 0
    for axis in 0, (1, 2), None:
        assert_mean_and_args(servers, files, whole, axis)
    assert servers.mean(files, "time").shape == (5, 6)
    stacked = servers.files(paths[:1] * 2, "sst", axis=1, stack=True)
    assert_mean_and_args(servers, stacked, np.stack([parts[0]] * 2, 1), 1)

    monkeypatch.setattr("sumac.dask._inputs._BLOCK_BYTES", 400)
    zarr.create_array(shared_server.root / "long.zarr", data=parts[0], chunks=(7, 2, 3))
    files = servers.files("long.zarr")
    assert files.chunks == ((7,), (2, 2, 1), (6,))
    got = servers.max(files, 0, decoding=sumac.Decoding(missing=NAN)).compute()
    np.testing.assert_equal(got, np.nanmax(parts[0], 0))


def test_a_server_that_stops_while_it_reads_loses_nothing(server_context, tmp_path):
    paths, parts = packed_series(np.random.default_rng(2), tmp_path, "sst", [40] * 4, (64, 64))
    whole = np.concatenate(parts)
    with (
        serving_objects(tmp_path) as objects,
        server_context(tmp_path, f"--mount=m={tmp_path}") as healthy,
        server_context(tmp_path, f"--mount=m={objects.endpoint}/bucket", status=-9) as doomed,
    ):
        servers = sumac.dask.Servers([healthy.target, doomed.target], retries=0)
        files = servers.files([f"m:{path}" for path in paths], "sst")
        objects.fault = lambda request: request.headers["If-Match"] and doomed.process.kill()
        assert_mean_and_args(servers, files, whole, 0)


def test_a_file_is_read_by_a_server_that_has_it(serve, shared_server, tmp_path):
    np.save(tmp_path / "here.npy", [1, 2])
    np.save(shared_server.root / "there.npy", [4])
    servers = sumac.dask.Servers([shared_server.target, serve(tmp_path).target])
    assert servers.sum(servers.files(["here.npy", "there.npy"])).compute() == 7
    with pytest.raises(sumac.NotFoundError, match="nowhere"):
        servers.files(["here.npy", "nowhere.npy"])


def test_with_every_server_down_the_error_names_each(tmp_path):
    servers = sumac.dask.Servers([f"unix:{tmp_path}/a", f"unix:{tmp_path}/b"], retries=1)
    with pytest.raises(sumac.UnavailableError, match=r"(?s)/a is unavailable.*/b is unavailable"):
        servers.sum(da.ones(2))


def test_bad_input_is_named(servers, shared_server):
    for name, x in {"wide": np.ones((1, 3)), "narrow": np.ones((1, 2))}.items():
        np.save(shared_server.root / f"{name}.npy", x)
    x = da.arange(4, chunks=2)
    for bad, complaint in [
        (lambda: servers.files(["wide.npy", "narrow.npy"]), "narrow.npy.* only along axis 0"),
        (lambda: servers.files([]), "paths is empty"),
        (lambda: servers.sum(x[x > 1]), "compute_chunk_sizes"),
        (lambda: servers.sum(x, axis=1), "axis 1 is out of range"),
        (lambda: servers.max(x * 1j), "complex128 lacks"),
        (lambda: servers.sum(x.map_blocks(np.sqrt, dtype=int)).compute(), "says int64"),
        (lambda: sumac.dask.Servers([]), "targets is empty"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            bad()
    with pytest.raises(TypeError, match="use a Dask array"):
        servers.sum([1])


QUERY_PLANNING = """
import sys, dask, dask.array as da, numpy as np, sumac.dask

servers = sumac.dask.Servers(sys.argv[1])
x = np.arange(60.0).reshape(3, 4, 5)
lazy = (da.from_array(x, chunks=2) + 1)[1:].rechunk(3)
assert hasattr(lazy, "expr"), "query planning is off"
for axis, keepdims in [(None, False), (1, False), ((0, 2), True)]:
    results = servers.reduce(lazy, ["sum", "max"], axis, keepdims=keepdims)
    total, greatest = dask.compute(results["sum"] * 2, results["max"])
    assert np.array_equal(total, 2 * (x + 1)[1:].sum(axis, keepdims=keepdims))
    assert np.array_equal(greatest, (x + 1)[1:].max(axis, keepdims=keepdims))
assert servers.sum(servers.max(lazy, 0)).compute() == (x + 1)[2].sum()
assert servers.sum(servers.files(["planned.npy"] * 2, chunk=2), 0).compute() == 6
assert servers.sum(da.from_array(np.array(7))).compute() == 7
assert servers.sum(da.zeros((0, 2)), 0).compute().tolist() == [0, 0]
"""


def test_it_works_with_dasks_query_planning(shared_server):
    np.save(shared_server.root / "planned.npy", np.ones(3))
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    command = [sys.executable, "-c", QUERY_PLANNING, shared_server.target]
    subprocess.run(command, env=environment, check=True, timeout=300)
