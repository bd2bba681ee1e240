"""Missing and packed values of sent and stored tensors."""

import numpy as np
import pytest
import sumac
from datasets import pick
from numpy_answers import assert_numpy_agrees_on_the_rest, sample
from sumac import Decoding

NAN, INF = np.nan, np.inf
# Each has its own way through the kernels.
SHAPES = [(300,), (70, 3), (3, 70), (40, 5, 4), (9, 2, 2, 3), (700, 5), (6, 5000), (50, 130)]


@pytest.mark.parametrize("seed", range(60))
def test_every_op_leaves_missing_codes_out(client, seed):
    random = np.random.default_rng(seed)
    dtype = np.dtype(pick(random, "i1", "u1", "i2", "u2", "i4", "u4", "f2", "bfloat16", "f4", "f8"))
    shape = pick(random, *SHAPES)
    codes = sample(random, dtype, shape, nan=pick(random, 0, 0.01))
    codes[random.random(shape) < pick(random, 0.1, 0.9)] = 64
    codes[random.random(shape) < 0.05] = 96
    scale, offset = pick(random, (None, None), (-0.5, 0.25), (None, 0.125))
    nan_is_missing = random.random() < 0.3
    gaps = pick(random, {"missing": [64, 96]}, {"missing": [64], "valid_max": 70.5})
    gaps["missing"] += [NAN] * nan_is_missing
    wide = codes.astype("f8")
    missing = (wide > 60) | (np.isnan(wide) & nan_is_missing)
    narrow = dtype.itemsize <= 2 or dtype == "f4"
    values = (wide * (scale or 1) + (offset or 0)).astype("f4" if narrow else "f8")

    axis = tuple(i for i in range(codes.ndim) if random.random() < 0.5)
    skip_nan = random.random() < 0.3
    ops = [op for op in sumac.OPS if op != "prod" or scale is offset is None]
    options = {"decoding": Decoding(scale=scale, offset=offset, **gaps), "skip_nan": skip_nan}
    results = client.reduce(codes, ops, axis, **options)
    assert_numpy_agrees_on_the_rest(results, values, missing, axis, skip_nan)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_missing_nan_is_not_even_non_finite(client, dtype, shape):
    x = sample(np.random.default_rng(0), dtype, shape, nan=0.4)
    results = client.reduce(x, sumac.OPS, -1, decoding=Decoding(missing=NAN))
    assert_numpy_agrees_on_the_rest(results, x, np.isnan(x), -1)


def test_a_stream_and_a_stored_tensor_give_the_same_bits(client):
    codes = np.random.default_rng(0).integers(-9, 999, (1500, 700), "i2")
    decoding = Decoding(valid_min=0, scale=0.01, offset=273.15)
    stored = client.put("codes", codes, decoding=decoding, overwrite=True)
    assert stored.decoding == decoding
    for axis in 0, 1:
        sent = client.reduce(codes, ["mean", "std"], axis, decoding=decoding)
        np.testing.assert_equal(client.reduce(stored, ["mean", "std"], axis), sent)
        expected = np.ma.masked_less(codes, 0).mean(axis) * 0.01 + 273.15
        np.testing.assert_allclose(sent["mean"], expected, rtol=2e-7)
    assert client.min(stored, decoding=Decoding()) == -9
    client.delete(stored)


def test_a_mask_never_hides_a_real_nan(client):
    x = np.array([[1e20, INF, NAN, NAN], [1e20, -INF, 1e20, -INF], [1e20] * 4], "f4")
    ops = ["mean", "max", "argmax", "argmin", "count", "count_nonfinite", "prod", "all"]
    results = client.reduce(x, ops, 1, decoding=Decoding(missing=1e20))
    expected = [[NAN, -INF, NAN], [NAN, -INF, NAN], [2, 1, -1], [2, 1, -1], [1, 2, 0], [3, 2, 0]]
    np.testing.assert_equal(list(results.values()), [*expected, [NAN, INF, 1], [True] * 3])


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("transposed", [False, True])
def test_wide_integers_stay_exact(client, dtype, transposed):
    big, limits = (1 << 62) + 1, np.iinfo(dtype)
    x = np.array([[big, big + 1, big + 2], [big + 1] * 3, [limits.max, 2, 3]], dtype)
    decoding = Decoding(missing=big + 1, valid_max=big + 2)
    ops = ["sum", "min", "max", "argmax", "count", "variance", "mean"]
    if dtype == "i8":
        ops.remove("sum")
        with pytest.raises(sumac.OutOfRangeError):
            client.sum(x, decoding=decoding)
    results = client.reduce(x.T if transposed else x, ops, int(not transposed), decoding=decoding)
    expected = {
        "sum": [2 * big + 2, 0, 5],
        "min": [big, limits.max, 2],
        "max": [big + 2, limits.min, 3],
        "argmax": [2, -1, 2],
        "count": [2, 0, 2],
        "variance": [1.0, NAN, 0.25],
        "mean": [float(big), NAN, 2.5],
    }
    np.testing.assert_equal([results[op].tolist() for op in ops], [expected[op] for op in ops])
    stored = client.put("wide", x, decoding=decoding, overwrite=True)
    assert client.get(stored[2]).tolist() == [None, 2, 3]
    client.delete(stored)


def test_codes_are_compared_after_unsigned_and_before_unpacking(client):
    codes = np.array([-1, -2, 5, 100], "i1")
    decoding = Decoding(unsigned=True, missing=255, valid_min=6, scale=-2, offset=1)
    assert client.reduce(codes, ["min", "max"], decoding=decoding) == {"min": -507, "max": -199}
    assert client.count(codes, decoding=Decoding(missing=[5.5, 1e30, NAN])) == 4
    assert client.count(np.float32([INF, 1]), decoding=Decoding(missing=1e300)) == 2


def test_states_of_differently_packed_parts_merge(client):
    first = client.partial(np.int16([2, -1]), ["mean"], decoding=Decoding(missing=-1, scale=0.5))
    second = client.partial(np.float32([3, NAN]), ["mean"], decoding=Decoding(missing=NAN))
    assert client.finish([first, second]) == {"mean": 2}
    with pytest.raises(sumac.InvalidArgumentError, match="decoded"):
        client.finish([first, client.partial(np.float32([1]), ["mean"])])


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        ([1j], {"decoding": Decoding()}, "real dtypes"),
        ([1.0], {"decoding": Decoding(unsigned=True)}, "for integers"),
        ([1], {"decoding": Decoding(scale=NAN)}, "finite"),
        ([1], {"decoding": Decoding(valid_min=2, valid_max=1)}, "no number lies"),
        ([1], {"decoding": Decoding(missing=range(65))}, "the most is 64"),
        (np.int8([1]), {"decoding": Decoding(), "quantization": (1, 0)}, "set one"),
        ([1], {"decoding": {"scale": 2}}, "sumac.Decoding"),
    ],
)
def test_a_decoding_that_makes_no_sense_is_refused(client, x, options, words):
    with pytest.raises(sumac.InvalidArgumentError, match=words):
        client.sum(x, **options)
