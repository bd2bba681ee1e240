"""Weights, groups, windows, quantiles and histograms of a stored tensor, beside peers."""

import math
import statistics
import sys
import time
import warnings

import numba
import numpy as np
from questions import GRID, QUESTIONS, field, weighted_mean_without_gaps
from serving import serving, sumac
from timing import in_turns, judge

LIBRARIES = ["xarray", "NumPy", "PyTorch"]
NEAR_THE_READ_LOOP = ["weighted_mean", "climatology"]
# A way that is this much slower than the best at its first try gets no other.
HOPELESS = 1.5


@numba.njit(parallel=True)
def read_all(words):
    """As the read loop of kernels/worker.cc: each thread ORs an equal share."""
    threads = numba.get_num_threads()
    seen = np.zeros(threads, words.dtype)
    share = words.size // threads
    for thread in numba.prange(threads):
        own, bits = words[thread * share : (thread + 1) * share], np.uint64(0)
        for i in range(own.size):
            bits |= own[i]
        seen[thread] = bits
    return seen


def asking(client, stored, question):
    return lambda: client.reduce(stored, question.op, **question.options)[question.op]


def check(name, who, answer, expected, bound):
    answer = np.asarray(answer)
    if answer.shape != expected.shape or not np.allclose(answer, expected, bound, 0, True):
        sys.exit(f"{who} gives a wrong {name}")


def first_tries(ask, values, expected):
    """The seconds of one call, and the way, for the fastest way of each library."""
    for ways in ask(values[:64]).peers.values():
        for way in ways:
            way()  # So that Numba has compiled.
    fastest = {}
    for library, ways in ask(values).peers.items():
        for way in ways:
            start = time.perf_counter()
            answer = way()
            seconds = time.perf_counter() - start
            check(ask.__name__, library, answer, expected, 1e-3)
            if library not in fastest or seconds < fastest[library][0]:
                fastest[library] = seconds, way
    return fastest


def measure(client, stored, ask, values, flags):
    """Prints a row, and gives Sumac's speed against the best peer's and the read loop's."""
    expected = np.asarray(ask(values.astype("f8")).peers["NumPy"][0]())
    tries = {} if flags.alone else first_tries(ask, values, expected)
    least = min((seconds for seconds, _ in tries.values()), default=0)
    ways = {name: way for name, (seconds, way) in tries.items() if seconds < HOPELESS * least}
    ways["Sumac"] = asking(client, stored, ask(values))
    if ask.__name__ in NEAR_THE_READ_LOOP:
        ways["read"] = lambda: read_all(values.reshape(-1).view("u8"))
    seconds, answers = in_turns(ways, flags.rounds)
    check(ask.__name__, "Sumac", answers["Sumac"], expected, 1e-6)

    cells = {name: f"({once * 1e3:.0f})" for name, (once, _) in tries.items()}
    cells |= {name: f"{np.median(each) * 1e3:.1f}" for name, each in seconds.items()}
    ratios = {name: np.median(each / seconds["Sumac"]) for name, each in seconds.items()}
    best = min((ratios[name] for name in LIBRARIES if name in ratios), default=None)
    row = "".join(f"{cells.get(name, ''):>10}" for name in ["Sumac", *LIBRARIES, "read"])
    print(f"{ask.__name__:27}{row}{f'{best:9.2f}x' if best else ''}", flush=True)
    return best, ratios.get("read")


def scaling(client, names, values):
    """Starts from half the input, which is still too large for a cache."""
    short = values[: len(values) // 2]
    sizes = {"short": short, "long": np.tile(short, (10, 1, 1))}
    stored = {size: client.put(size, x) for size, x in sizes.items()}
    for name in names:
        ways = {size: asking(client, stored[size], QUESTIONS[name](x)) for size, x in sizes.items()}
        seconds, _ = in_turns(ways, 3)
        judge(
            f"Ten times the input, {name}", np.median(seconds["long"] / seconds["short"]), most=12
        )


def run(flags):
    warnings.simplefilter("ignore")
    values = field(max((flags.mebibytes << 18) // math.prod(GRID), 2))
    names = flags.question or list(QUESTIONS)
    print(f"\nA stored float32 {list(values.shape)} with gaps, in ms; medians of {flags.rounds}")
    print("A time in brackets is of one call, far behind the best peer's")
    columns = ["Sumac", *LIBRARIES, "read loop", "of best"]
    print(f"{'question':27}" + "".join(f"{column:>10}" for column in columns))
    with (
        serving(flags.build, f"--store-limit={8 * flags.mebibytes + 64}MiB") as target,
        sumac.Client(target) as client,
    ):
        stored = client.put("field", values)
        rows = {name: measure(client, stored, QUESTIONS[name], values, flags) for name in names}
        if not flags.question:
            print("Not counted below, since BLAS too is bound only by memory:")
            whole = np.nan_to_num(values, nan=280)
            stored = client.put("field", whole, overwrite=True)
            measure(client, stored, weighted_mean_without_gaps, whole, flags)
        if not flags.alone:
            ratios = [best for best, _ in rows.values()]
            what = f"Against the best peer (median {np.median(ratios):.2f}x), geometric mean"
            judge(what, statistics.geometric_mean(ratios), least=4)
            judge("Against the best peer, least", min(ratios), least=1.5)
        for name, (_, of_reading) in rows.items():
            if of_reading:
                judge(f"Of the read loop's speed, {name}", of_reading, least=0.7)
        if not flags.alone:
            scaling(client, names, values)
