"""Whole calls on arrays of the caller's, through a private server, and the cost of a batch item."""

import math
import os
import statistics
import sys
import time

import numpy as np
import torch
from serving import sumac
from timing import in_turns, judge

# The name, shape, op and axis. The array's size decides the -1.
ARRAYS = [
    ("rows", (-1, 4096), "sum", 1),
    ("columns", (-1, 4096), "sum", 0),
    ("rows of 3", (-1, 3), "sum", 1),
    ("8 long rows", (8, -1), "mean", 0),
    ("argmax", (-1, 4096), "argmax", 1),
    ("std", (-1, 4096), "std", 1),
]


def in_hand(result):
    """Reads each page, since one that is only mapped is not yet in hand."""
    result = np.asarray(result)
    result.reshape(-1).view("u1")[::4096].max()
    return result


def array_job(client, name, x, op, axis, rounds):
    """Prints the times, and gives Sumac's speed against the better peer's."""
    own = x.copy()
    tensor = torch.from_numpy(own)
    options = {"correction": 0} if op == "std" else {}
    ways = {
        "Sumac": lambda: in_hand(getattr(client, op)(x, axis=axis)),
        "NumPy": lambda: in_hand(getattr(own, op)(axis)),
        "PyTorch": lambda: in_hand(getattr(tensor, op)(axis, **options)),
    }
    start = time.perf_counter()
    ways["Sumac"]()
    first = time.perf_counter() - start
    seconds, answers = in_turns(ways, rounds)
    expected = answers["NumPy"] if op == "argmax" else getattr(own, op)(axis, "f8")
    if not np.allclose(answers["Sumac"], expected, rtol=0 if op == "argmax" else 1e-6, atol=0):
        sys.exit(f"Sumac's answer for {name} is wrong")
    best = min(seconds["NumPy"], seconds["PyTorch"], key=np.median)
    ratio = np.median(best / seconds["Sumac"])
    times = "".join(f"{np.median(each) * 1e3:10.1f}" for each in seconds.values())
    print(f"{name:16}{first * 1e3:10.1f}{times}{ratio:9.2f}x", flush=True)
    return ratio


def ordinary_job(client, rounds):
    x = np.random.default_rng(0).random(50_000_000, "f4")
    copy = x.copy()
    ways = {"Sumac": lambda: client.sum(x), "copyto": lambda: np.copyto(copy, x)}
    seconds, answers = in_turns(ways, rounds)
    if not np.isclose(answers["Sumac"], x.sum(dtype="f8"), rtol=1e-6):
        sys.exit("Sumac's sum of an ordinary array is wrong")
    times = ", ".join(f"{name} {np.median(each) * 1e3:.1f} ms" for name, each in seconds.items())
    print(f"The sum of an ordinary 200 MB array: {times}")
    judge("Against one copy", np.median(seconds["Sumac"] / seconds["copyto"]), most=1.5)


def batch_job(client, rounds):
    values = np.random.default_rng(0).random((4000, 256), "f4")
    batches = {"alike": list(values), "of 128 sizes": [x[i % 128 :] for i, x in enumerate(values)]}
    ways = {
        name: lambda arrays=arrays: client.batch(sumac.Request(x, "max") for x in arrays)
        for name, arrays in batches.items()
    }
    seconds, answers = in_turns(ways, rounds)
    for name, arrays in batches.items():
        if answers[name] != [{"max": x.max()} for x in arrays]:
            sys.exit("Sumac's answers to a batch are wrong")
        each = np.median(seconds[name]) / len(arrays)
        print(f"A batch of 1 KiB arrays, {name}: {each * 1e6:.1f} microseconds an item")


def run(flags):
    os.environ["PATH"] = f"{flags.build / 'bin'}:{os.environ['PATH']}"
    with sumac.serve(cuda="off") as client:
        print(f"{flags.mebibytes} MiB of float32 in shared memory; milliseconds")
        print(f"{'job':16}{'first':>10}{'Sumac':>10}{'NumPy':>10}{'PyTorch':>10}{'of best':>10}")
        ratios = []
        for name, shape, op, axis in ARRAYS:
            values = client.empty(flags.mebibytes << 18, "f4")
            if values.base is None:
                sys.exit("/dev/shm is too small; use fewer --mebibytes")
            np.random.default_rng(0).random(dtype="f4", out=values)
            x = values[: values.size - values.size % -math.prod(shape)].reshape(shape)
            ratios.append(array_job(client, name, x, op, axis, flags.rounds))
            del values, x
        judge("Geometric mean", statistics.geometric_mean(ratios), least=2)
        judge("Least", min(ratios), least=0.9)
        ordinary_job(client, flags.rounds)
        batch_job(client, flags.rounds)
