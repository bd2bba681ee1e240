"""write.py FOLDER: saves the states that test_kept_states.py opens, through $SUMAC_TARGET.

Run it once for a new version of the format, into a folder named for that. Never save over old ones.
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


def state_of(client, x, ops, options, start, stop):
    return client.partial(x[start:stop], ops, 0, origin=(start, 0), whole_shape=SHAPE, **options)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    with sumac.Client() as client:
        for name, *case in cases():
            (folder / f"{name}.state").write_bytes(bytes(state_of(client, *case, 0, CUT)))
