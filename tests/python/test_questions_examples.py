"""Operands, windows, quantiles and histograms, in small examples."""

import asyncio
import pickle

import h5py
import numpy as np
import pytest
import sumac
from numpy.testing import assert_array_equal

INF, NAN = np.inf, np.nan
X = np.arange(24.0).reshape(2, 3, 4)


def test_a_weight_of_zero_leaves_out_an_infinity_or_a_nan(client):
    results = client.reduce([1, INF, NAN, 3], ["sum", "mean", "std", "max"], weights=[1, 0, 0, 1])
    assert results == {"sum": 4, "mean": 2, "std": 1, "max": 3}
    assert np.isnan(client.mean([1, NAN], weights=[1, 0.5]))


def test_only_a_sum_takes_negative_weights(client):
    assert client.sum([5, 3], weights=[1, -1]) == 2
    for ops in "mean", ["sum", "count"]:
        with pytest.raises(sumac.InvalidArgumentError, match=r"weights.*-1"):
            client.reduce([5, 3], ops, weights=[1, -1])


def test_every_label_has_an_entry_and_a_negative_one_is_left_out(client):
    x, groups = [1.0, 2, 4, 8], [2, -1, 0, 2]
    assert client.sum(x, groups=groups).tolist() == [4, 0, 9]
    assert client.sum(x, groups=groups, group_count=4).tolist() == [4, 0, 9, 0]
    assert_array_equal(client.sum(x, groups=groups, min_count=1), [4, NAN, 9])
    assert client.sum(x, groups=-1).shape == (0,)


def test_small_integers_do_not_wrap(client):
    x = np.int16([300, 300])
    assert client.mean(x, weights=x) == 300
    assert client.median(np.int16([-30000, 30000])) == 0
    assert client.max(np.uint8([0]), minus=np.uint8([255])) == -255
    magnitude = client.max(np.int8([-128, 5]), absolute=True)
    assert (magnitude, magnitude.dtype) == (128, np.uint8)


def test_a_quantile_beside_an_infinity_is_no_nan(client):
    assert client.quantile([1, 2, INF], [0.5, 0.75, 1]).tolist() == [2, INF, INF]


def test_a_grouped_mean_of_many_float32_does_not_stall(client):
    x = np.broadcast_to(np.float32(300.1), (1 << 23,))
    assert client.mean(x, groups=np.zeros(x.shape, "i1")).tolist() == [np.float32(300.1)]


def test_the_new_ops_are_listed_apart(client):
    assert len(sumac.OPS) == 18
    assert (*sumac.OPS, "sum_weights", "quantile", "histogram") == sumac.KNOWN_OPS
    assert (client.info().ops, client.info().known_ops) == (sumac.OPS, sumac.KNOWN_OPS)


def test_the_axes_of_groups_quantiles_and_bins_have_their_places(client):
    options = {"groups": [0, 4, 1, 1], "q": [0.1, 0.9], "bins": 7, "windows": {-2: 2}}
    results = client.reduce(
        X, ["quantile", "histogram", "sum_weights"], 2, keepdims=True, **options
    )
    assert [result.shape for result in results.values()] == [
        (5, 2, 2, 2, 1),
        (5, 2, 2, 1, 7),
        (5, 2, 2, 1),
    ]
    assert client.quantile(X, 0.5, 0).shape == client.median(X, 0).shape == (3, 4)
    assert client.quantile(X, [0.5], 0).shape == (1, 3, 4)
    assert type(client.quantile(X, 0.5, None, "lower")) is np.float64
    assert client.sum_weights(X, weights=[0, 1, 2, 3]) == 36


def test_windows_alone_reduce_no_other_axis(client, shared_server):
    assert client.sum([[1, 2, 3], [4, 5, 6]], windows={1: 2}).tolist() == [[3, 3], [9, 6]]
    assert client.sum([[1, 2, 3], [4, 5, 6]], windows={}) == 21
    with h5py.File(shared_server.root / "windows.h5", "w") as file:
        file["x"] = X
        for dimension, name in zip(file["x"].dims, ["time", "lat", "lon"], strict=True):
            dimension.label = name
    by_name = client.max(client.file("windows.h5")[1], "lat", windows={"lon": 2})
    assert by_name.tolist() == [21, 23]


@pytest.mark.parametrize("x", [[3.0, -1, 0.5, 2.25, 7], [4, 4], [], [1, NAN, 2]])
def test_a_number_of_bins_covers_the_data_as_in_numpy(client, x):
    counts, edges = np.histogram([value for value in x if not np.isnan(value)], 4)
    results = client.reduce(x, "histogram", bins=4)
    assert_array_equal(results["histogram"], counts)
    assert_array_equal(results.edges, edges)


def test_bins_from_the_data_lose_no_element_to_rounding(client):
    assert client.histogram([-(2**62) - 1, 0, 2**62 + 1], 3).tolist() == [1, 1, 1]
    assert client.histogram([-1.7e308, 1.7e308], 2).tolist() == [1, 1]
    assert client.histogram(np.int8([1, 2, 7]), 2, quantization=(0.1, 0)).tolist() == [2, 1]


@pytest.mark.parametrize("role", ["weights", "where", "minus", "groups"])
def test_a_broadcast_operand_is_sent_small(client, role):
    stored = client.put("broadcast", np.ones((1000, 3)), overwrite=True)
    seen, row = [], np.int8([1, 0, 1])
    got = client.sum(stored, progress=seen.append, **{role: np.broadcast_to(row, stored.shape)})
    assert_array_equal(got, client.sum(stored, **{role: row}))
    assert seen[-1].sent == 3


def test_progress_counts_the_operands_of_a_stream(client):
    x, seen = np.ones(300_000), []
    assert client.sum(x, weights=x * 2, where=x > 0, progress=seen.append) == 600_000
    assert seen[-1].sent == seen[-1].to_send == 17 * x.size


def test_indexed_handles_are_operands(client):
    stored = client.put("indexed", X, overwrite=True)
    assert client.sum(stored[1], minus=stored[0]) == 12 * 12
    got = client.sum(stored[:, :, 0], 0, weights=stored[:, 0, 1, None])
    assert_array_equal(got, X[:, 0, 1] @ X[:, :, 0])
    assert client.sum(stored[1, 1, 1], minus=stored[0, 0, 2]) == 15
    assert client.sum(7, minus=stored[0, 0, 2]) == 5


def test_a_mask_and_a_where_that_is_a_handle_both_apply(client):
    x = np.ma.array([[1, 2, 4], [8, 16, 32]], mask=[[1, 0, 0], [0, 0, 0]])
    for where in [True, True, False], np.ma.array([1, 1, 1], "i1", mask=[0, 0, 1]):
        stored = client.put("where", where, overwrite=True)
        request = sumac.Request(x, "sum", where=stored)
        assert client.sum(x, where=stored) == client.batch([request])[0]["sum"] == 26


def test_a_scalar_q_adds_no_axis_to_a_state_until_that_is_saved(client):
    options = {"q": 0.5, "relative_error": 0.01, "groups": [0, 1, 1], "group_count": 2}
    state = client.partial(np.float32([1, 8, 8]), "quantile", **options)
    merged = pickle.loads(pickle.dumps(client.merge([bytes(state), state])))
    np.testing.assert_allclose(client.finish(merged)["quantile"], [1, 8], 0.01)
    assert client.finish(bytes(merged))["quantile"].shape == (2, 1)


def test_the_states_of_masked_parts_merge_whether_or_not_they_have_gaps(client):
    parts = [np.ma.array([1, 99], mask=[0, 1]), np.ma.array([2, 3])]
    states = [client.partial(part, "mean") for part in parts]
    assert client.finish([*states, client.partial([6], "mean", where=True)])["mean"] == 3


def test_the_asyncio_client_asks_them_too(shared_server):
    async def ask():
        async with sumac.AsyncClient(shared_server.target) as client:
            return await client.median([1, 2, 9]), await client.histogram([1, 2, 9], 2)

    np.testing.assert_equal(asyncio.run(ask()), (2, [2, 1]))


@pytest.mark.parametrize(
    ("ops", "options", "complaint"),
    [
        ("sum", {"weights": [1, 2]}, r"weights has the shape \(2,\).* to \(2, 3, 4\)"),
        ("sum", {"where": np.ones((1, 1, 1, 1), bool)}, "where has the shape"),
        ("sum", {"minus": {1}}, "minus: set cannot be reduced"),
        ("sum", {"groups": ["a"]}, "the dtype of groups is '<U1'"),
        ("sum", {"groups": [0.5]}, "groups is float64"),
        ("sum", {"where": [0.5]}, "where is float64"),
        ("sum", {"weights": NAN}, "weights.*(?i:nan)"),
        ("sum", {"groups": 2, "group_count": 2}, "group_count"),
        ("sum", {"group_count": 2}, "groups is not"),
        ("std", {"weights": 1, "ddof": 1}, "ddof"),
        ("prod", {"weights": 1}, "takes no weights"),
        ("argmax", {"windows": {0: 2}}, "takes no windows"),
        ("sum", {"windows": {0: 0}}, "the size 0"),
        ("sum", {"windows": {3: 1}}, "axis 3 is out of range"),
        ("sum", {"windows": {0: 1, -3: 1}}, "twice"),
        ("sum", {"windows": {0: 1}, "axis": 0}, "twice"),
        ("sum", {"min_count": -1}, "min_count is -1"),
        ("sum", {"q": 0.5}, "are for quantile"),
        ("quantile", {}, "q has 0 entries"),
        ("quantile", {"q": 95}, "use 0 to 1"),
        ("quantile", {"q": [[0.5]]}, "flat list"),
        ("quantile", {"q": 0.5, "method": "cubic"}, "use one of linear"),
        ("quantile", {"q": 0.5, "relative_error": 0.5}, "use 0.0001 to 0.1"),
        ("histogram", {"bins": "auto"}, "use a real number"),
        ("histogram", {"bins": 2.5}, "or a list of edges"),
        ("histogram", {"bins": [2, 1]}, "do not decrease"),
        ("histogram", {"bins": [1, 2], "range": (1, 2)}, "range is for a number of bins"),
        ("histogram", {"bins": 2, "range": (2, 1)}, "the lower first"),
        ("histogram", {"bins": 2, "minus": INF}, "give a finite range"),
    ],
)
def test_bad_options_are_named(client, ops, options, complaint):
    with pytest.raises(sumac.InvalidArgumentError, match=complaint):
        client.reduce(X, ops, **options)


@pytest.mark.parametrize(
    ("ops", "options", "complaint"),
    [
        ("sum", {"groups": 0}, "needs group_count"),
        ("sum", {"windows": {0: 1}}, "give origin and whole_shape"),
        ("quantile", {"q": 0.5}, "set relative_error"),
        ("histogram", {"bins": 2}, "need a range"),
    ],
)
def test_a_state_needs_what_its_parts_must_agree_on(client, ops, options, complaint):
    with pytest.raises(sumac.InvalidArgumentError, match=complaint):
        client.partial(X, ops, **options)
