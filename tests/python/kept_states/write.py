"""write.py FOLDER: saves the states that test_kept_states.py opens, through $SUMAC_TARGET.

The folder is named for the version of the format. A state that is already there is left alone.
"""

import sys
from pathlib import Path

import numpy as np
import sumac

SHAPE = (9, 3)
# The kept states are of the rows before this one.
CUT = 5
DTYPES = ["bool", "int8", "int64", "uint64", "float8_e4m3fn", "float16", "bfloat16", "float32"]
DTYPES += ["float64", "complex64", "complex128"]


def cases():
    """For each file's name: the whole tensor, the ops and the options."""
    counting = np.arange(np.prod(SHAPE)).reshape(SHAPE) * 7 % 11
    for name in DTYPES:
        kind = np.dtype(name).kind
        ops = ["sum", "mean", "prod"] if kind == "c" else sumac.OPS
        if kind in "biu":
            yield name, (counting - (4 if kind == "i" else 0)).astype(name), ops, {}
            continue
        x = (counting - 4) * (0.25 + 0.5j if kind == "c" else 0.25)
        x[1, 1] = np.nan
        yield name, x.astype(name), ops, {}
        yield f"{name}-skip-nan", x.astype(name), ops, {"skip_nan": True, "ddof": 1}
    codes = {"quantization": (0.5, 3), "result_quantization": (0.25, -1), "keepdims": True}
    yield "quantized", counting.astype("int8"), sumac.OPS, codes
    yield "widened", counting.astype("float32"), sumac.OPS, {"dtype": "float64"}


def further_cases():
    """The same for the format's further keys and kinds. An array among the options has x's rows."""
    counting = np.arange(np.prod(SHAPE)).reshape(SHAPE) * 7 % 11
    x = ((counting - 4) * 0.25).astype("float32")
    x[1, 1] = np.nan
    weights, groups = counting * 0.5 + 1, (np.arange(SHAPE[0]) % 2)[:, None]
    bins, sketch = [-1, 0, 0.5, 2], {"q": [0.25, 0.9], "relative_error": 0.1, "skip_nan": True}
    weighed = ["sum", "mean", "l1", "l2", "sum_squares", "variance", "sum_weights", "histogram"]
    yield "decoded", counting.astype("int16"), sumac.OPS, {"decoding": sumac.Decoding(missing=[7])}
    yield "weights", x, weighed, {"weights": weights, "bins": bins, "skip_nan": True}
    yield "complex-weights", x * (1 + 2j), ["sum", "mean"], {"weights": weights}
    yield "where", x, sumac.OPS, {"where": counting > 2, "min_count": 4}
    yield "minus", x, sumac.OPS, {"minus": weights, "absolute": True}
    yield "groups", counting.astype("int8"), sumac.OPS, {"groups": groups, "group_count": 2}
    yield "bins", x, ["histogram"], {"bins": bins}
    yield "float32-sketch", x[:, 1:2], ["quantile"], sketch
    yield "int8-sketch", (counting - 4).astype("int8"), ["quantile"], sketch


def rows_of(options, start, stop):
    return {
        key: value[start:stop] if isinstance(value, np.ndarray) else value
        for key, value in options.items()
    }


def state_of(client, x, ops, options, start, stop):
    place = {"origin": (start, 0), "whole_shape": x.shape}
    return client.partial(x[start:stop], ops, 0, **place, **rows_of(options, start, stop))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    with sumac.Client() as client:
        for name, *case in [*cases(), *further_cases()]:
            path = folder / f"{name}.state"
            if not path.exists():
                path.write_bytes(bytes(state_of(client, *case, 0, CUT)))
