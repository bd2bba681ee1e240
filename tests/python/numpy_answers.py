"""What each op should give, worked out by NumPy in extended precision, and how closely."""

import warnings

import ml_dtypes
import numpy as np

INTEGERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
FLOATS = ["f2", "bfloat16", "f4", "f8", "float8_e4m3fn", "float8_e5m2"]
FLOATS += ["float8_e4m3fnuz", "float8_e5m2fnuz"]
COMPLEX = ["c8", "c16"]
COMPLEX_OPS = ["sum", "mean", "prod"]

# The accuracy table of docs/semantics.md: powers of 2 for narrow, single and double precision.
BOUNDS = (
    dict.fromkeys(["sum", "mean", "l1", "sum_squares"], (-16, -32, -44))
    | dict.fromkeys(["variance", "std", "l2", "prod"], (-14, -21, -40))
    | {"logsumexp": (-14, -19, -40)}
)


def sample(random, dtype, shape, nan=0.0):
    """Values with many ties, of which no product leaves its range."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        values = random.choice([1, -1] if dtype.kind == "i" else [1], shape).reshape(-1)
        few = random.integers(0, max(values.size, 1), min(values.size, 8))
        values[few] *= random.integers(0, 9, few.size)
        return values.reshape(shape).astype(dtype)
    values = random.choice([-1, 1], shape) * random.choice(np.geomspace(0.7, 1 / 0.7, 20), shape)
    if dtype.kind == "c":
        values = values * np.exp(1j * random.uniform(0, 7, shape))
    return np.where(random.random(shape) < nan, np.nan, values).astype(dtype)


def result_dtype(op, dtype):
    if op in ("any", "all"):
        return np.dtype(bool)
    if op.startswith(("arg", "count")):
        return np.dtype("i8")
    dtype = np.dtype(dtype.name)
    if dtype.kind in "biu":
        total = "u8" if dtype.kind == "u" else "i8"
        return np.dtype({"sum": total, "prod": total, "min": dtype, "max": dtype}.get(op, "f8"))
    narrowest = 2 if op in ("min", "max", "abs_max") else 4
    return dtype if dtype.itemsize >= narrowest else np.dtype("f4")


def widened(x):
    if x.dtype.kind in "biu":
        return x.astype(np.longdouble)
    return x.astype(np.clongdouble) if x.dtype.kind == "c" else x.astype("f8").astype(np.longdouble)


def arg(name, x, axis, keepdims, skip_nan):
    """NumPy's args take one axis, so this makes one of the reduced axes."""
    axes = range(x.ndim) if axis is None else sorted(np.array(axis, int).ravel() % max(x.ndim, 1))
    kept = [i for i in range(x.ndim) if i not in axes]
    rows = x.transpose(*kept, *axes).reshape(*(x.shape[i] for i in kept), -1)
    if skip_nan:
        nothing = np.isnan(rows).all(-1)
        index = getattr(np, f"nan{name}")(np.where(nothing[..., None], 0, rows), -1)
        index = np.where(nothing, -1, index)
    else:
        index = getattr(np, name)(rows, -1)
    return np.reshape(index, np.sum(x, axis, keepdims=keepdims).shape)


def answer(op, x, axis=None, keepdims=False, skip_nan=False, ddof=0):
    def numpy(name, values, **options):
        function = getattr(np, f"nan{name}" if skip_nan else name)
        return function(values, axis, keepdims=keepdims, **options)

    x = widened(np.asarray(x))
    counted = ~(np.isnan(x) & skip_nan)
    with warnings.catch_warnings(action="ignore"):
        return {
            "any": lambda: np.any(x, axis, keepdims=keepdims, where=counted),
            "all": lambda: np.all(x, axis, keepdims=keepdims, where=counted),
            "argmin": lambda: arg(op, x, axis, keepdims, skip_nan),
            "argmax": lambda: arg(op, x, axis, keepdims, skip_nan),
            # NumPy gives infinity where ddof leaves nothing to divide by.
            "variance": lambda: np.nan_to_num(numpy("var", x, ddof=ddof), True, np.nan, np.nan),
            "std": lambda: np.nan_to_num(numpy("std", x, ddof=ddof), True, np.nan, np.nan),
            "l1": lambda: numpy("sum", abs(x)),
            "l2": lambda: np.sqrt(numpy("sum", x * x)),
            "sum_squares": lambda: numpy("sum", x * x),
            "abs_max": lambda: numpy("max", abs(x)),
            "logsumexp": lambda: np.log(numpy("sum", np.exp(x))),
            "count": lambda: np.sum(~np.isnan(x), axis, keepdims=keepdims),
            "count_nonfinite": lambda: np.sum(~np.isfinite(x), axis, keepdims=keepdims),
        }.get(op, lambda: numpy(op, x))()


def assert_close(op, got, expected, x, axis=None, **options):
    """That `got` is `expected`, within the promised accuracy of `op` on `x`."""
    got, expected, x = np.asarray(got), widened(np.asarray(expected)), np.asarray(x)
    case = f"{op} of {x.dtype}{list(x.shape)}, axis={axis}, {options}"
    assert got.shape == expected.shape, case
    if op not in BOUNDS or got.dtype.kind in "biu":
        np.testing.assert_array_equal(widened(got), expected, case)
        return
    precision = 64 if x.dtype.kind in "biu" else ml_dtypes.finfo(x.dtype.name).bits
    magnitude = abs(expected)
    if op in ("sum", "mean"):
        magnitude = answer(op, abs(widened(x)), axis, **options)
    elif op == "logsumexp":
        magnitude = np.maximum(magnitude, 1)
    limits = ml_dtypes.finfo(got.dtype)
    bound = float(limits.eps) * abs(expected) + float(limits.smallest_subnormal)
    bound += 2.0 ** BOUNDS[op][(precision > 16) + (precision > 32)] * magnitude
    got = widened(got)
    with np.errstate(invalid="ignore"):
        close = (got == expected) | (np.isnan(got) & np.isnan(expected))
        close |= np.isfinite(expected) & (abs(got - expected) <= bound)
    assert close.all(), f"{case}: {got[~close]} is not {expected[~close]}"


def assert_numpy_agrees(results, x, axis=None, **options):
    x = np.asarray(x)
    assert results
    for op, got in results.items():
        assert got.dtype == result_dtype(op, x.dtype), op
        assert_close(op, got, answer(op, x, axis, **options), x, axis, **options)


def assert_numpy_agrees_on_the_rest(results, x, missing, axis=None, skip_nan=False):
    """For floats of which the `missing` ones count for nothing, whatever they hold."""
    rest = np.where(missing, np.nan, x).astype(x.dtype)
    nans = np.isnan(x) & ~missing
    spoilt = nans.any(axis) & (not skip_nan)
    assert results
    for op, got in results.items():
        expected = answer(op, rest, axis, skip_nan=True)
        if op == "count_nonfinite":
            expected = np.sum(~np.isfinite(x) & ~missing, axis)
        elif op.startswith("arg"):
            expected = np.where(spoilt, arg("argmax", nans, axis, False, False), expected)
        elif op not in ("count", "all"):
            expected = np.where(spoilt, True if op == "any" else np.nan, expected)
        assert got.dtype == result_dtype(op, x.dtype), op
        assert_close(op, got, expected, rest, axis, skip_nan=True)
