"""Saves the exports that every later version must open: `write.py TARGET VERSION`.

It never replaces a file, since one that has been released must stay as it is.
"""

import sys
from pathlib import Path

import numpy as np
import sumac

# The ops, the axis and the options.
CASES = {
    "elementwise": (["mean", "sum_weights"], (), {}),
    "statistics": (["std", "max", "histogram"], 0, {"bins": [0, 5, 50], "where": [1, 1, 0]}),
    "windows": (["mean", "l2"], 0, {"windows": {1: 2}, "weights": [1, 2, 3]}),
}


def contributions():
    x = np.arange(6).reshape(2, 3)
    return [
        {
            "float32": (x * i / 4).astype("f4"),
            "bfloat16": (x + i).astype("bfloat16"),
            "int64": x - i,
        }
        for i in (1, 2, 3)
    ]


if __name__ == "__main__":
    folder = Path(__file__).with_name(sys.argv[2])
    folder.mkdir(exist_ok=True)
    with sumac.Client(sys.argv[1]) as client:
        for name, (ops, axis, options) in CASES.items():
            total = client.accumulator(name, ops, axis, **options)
            total.add(contributions()[0], id="first", weight=2)
            total.add(contributions()[1], id="second")
            with open(folder / f"{name}.state", "xb") as file:
                file.write(total.export())
