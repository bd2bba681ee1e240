"""Federated averaging: contributions beside plain streams, and their mean beside NumPy's."""

import sys
import time

import numpy as np
from serving import serving, sumac
from timing import in_turns, judge

SENDERS = 40


def model_like(rng):
    """The shapes of a transformer of 22 million weights."""
    shapes = [(30522, 384), (512, 384)]
    shapes += ([(384, 384), (384,)] * 4 + [(1536, 384), (1536,), (384, 1536)] + [(384,)] * 5) * 6
    return {f"tensor{i}": rng.random(shape, "f4") for i, shape in enumerate(shapes)}


def numpy_mean(updates, weights):
    """One tensor at a time, as a federated server's aggregation goes."""
    total = sum(weights)
    mean = {}
    for name, first in updates[0].items():
        mean[name] = first * np.float32(weights[0] / total)
        for update, weight in zip(updates[1:], weights[1:], strict=True):
            mean[name] += update[name] * np.float32(weight / total)
    return mean


def run(flags):
    rng = np.random.default_rng(0)
    updates = [model_like(rng) for _ in range(SENDERS)]
    weights = list(range(1, SENDERS + 1))
    flat = np.concatenate([x.ravel() for x in updates[0].values()])
    with serving(flags.build) as target, sumac.Client(target) as client:
        warm = client.accumulator("warm", "mean", axis=())
        ways = {"contribution": lambda: warm.add(updates[0]), "stream": lambda: client.sum(flat)}
        seconds, _ = in_turns(ways, 3 * flags.rounds)
        speeds = (
            f"{name} {flat.nbytes / np.median(s) / 1e9:.2f} GB/s" for name, s in seconds.items()
        )
        print(
            f"{len(updates[0])} tensors of {flat.nbytes / 1e6:.0f} MB in all: {', '.join(speeds)}"
        )
        judge("Against a stream", np.median(seconds["stream"] / seconds["contribution"]), least=0.7)

        total = client.accumulator("round", "mean", axis=())
        start = time.perf_counter()
        for update, weight in zip(updates, weights, strict=True):
            total.add(update, weight=weight)
        print(f"{SENDERS} contributions: {time.perf_counter() - start:.2f} s")
        ready = []

        def result():
            answer = total.result()
            ready.append(answer.phases.queue + answer.phases.compute)
            return answer

        ways = {"Sumac": result, "NumPy": lambda: numpy_mean(updates, weights)}
        seconds, answers = in_turns(ways, flags.rounds)
    for name, expected in answers["NumPy"].items():
        if not np.allclose(answers["Sumac"][name]["mean"], expected, rtol=1e-5, atol=0):
            sys.exit(f"Sumac's mean of {name} is wrong")
    times = ", ".join(f"{name} {np.median(each) * 1e3:.0f} ms" for name, each in seconds.items())
    print(f"The mean, in hand after the last: {times}")
    print(f"Of NumPy's time: {np.median(seconds['Sumac'] / seconds['NumPy']):.2f}x")
    print(f"The mean, ready on the server: {np.median(ready) * 1e3:.0f} ms")
    judge("Of NumPy's time", np.median(ready) / np.median(seconds["NumPy"]), most=0.1)
