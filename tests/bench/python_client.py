"""Measures the Python client beside bare grpcio, in turns, against one real server.

Exits with 1 only if an answer is wrong. A missed bar prints MISSED.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

import grpc
import numpy as np
from serving import ROOT, serving, sumac

pb = sumac._pb

MIB = 1 << 20
BAR = 0.85
BARE = "bare grpcio"


def messages(x):
    """What a program with generated stubs would send."""
    tensor = pb.Tensor(dtype=pb.DTYPE_FLOAT32, shape=x.shape)
    request = pb.ReduceRequest(tensor=tensor, ops=[pb.OP_SUM])
    yield pb.ReduceStreamRequest(request=request).SerializeToString()
    data = memoryview(x).cast("B")
    for start in range(0, len(data), MIB):
        yield pb.ReduceStreamRequest(data=bytes(data[start : start + MIB])).SerializeToString()


def bare_sum(channel, requests):
    replies = channel.stream_stream("/sumac.v1.ReducerService/ReduceStream")(iter(requests))
    data = b"".join(pb.ReduceStreamResponse.FromString(reply).data for reply in replies)
    return np.frombuffer(data, "<f4")[0]


def measure(target, x, rounds):
    """The seconds of each way in each round."""
    encoded, swapped = list(messages(x)), x.astype(">f4")
    with (
        grpc.insecure_channel(target) as channel,
        sumac.Client(target) as client,
        asyncio.Runner() as loop,
    ):
        awaited = sumac.AsyncClient(target)
        ways = {
            BARE: lambda: bare_sum(channel, messages(x)),
            "bare grpcio, messages encoded beforehand": lambda: bare_sum(channel, encoded),
            "Client": lambda: client.sum(x),
            "AsyncClient": lambda: loop.run(awaited.sum(x)),
            "Client, Fortran order": lambda: client.sum(x.T),
            "Client, big-endian": lambda: client.sum(swapped),
        }
        expected = np.float32(x.sum(dtype="f8"))
        seconds = {name: [] for name in ways}
        order = np.random.default_rng(0)
        for _ in range(1 + rounds):
            for name in order.permutation(list(ways)):
                start = time.perf_counter()
                total = ways[name]()
                seconds[name].append(time.perf_counter() - start)
                if total != expected:
                    sys.exit(f"{name} gave {total}, not {expected}")
        loop.run(awaited.close())
    # The first round makes the connections.
    return {name: times[1:] for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--mebibytes", type=int, default=256, help="the size of the tensor")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--json", type=Path, help="a file to write the figures to")
    flags = parser.parse_args()

    x = np.random.default_rng(0).integers(0, 100, (flags.mebibytes * 64, 4096), "i1").astype("f4")
    with serving(flags.build) as target:
        seconds = measure(target, x, flags.rounds)

    print(f"The sum of {flags.mebibytes} MiB of float32; medians of {flags.rounds} rounds")
    print(f"{'way':42}{'GB/s':>6}{'of bare':>9}")
    figures = []
    for name, times in seconds.items():
        speed = x.nbytes / statistics.median(times)
        ratio = statistics.median(np.divide(seconds[BARE], times))
        figure = {"way": name, "bytes_per_second": speed, "of_bare": ratio}
        verdict = ""
        if name in ("Client", "AsyncClient"):
            figure |= {"at_least": BAR, "met": bool(ratio >= BAR)}
            verdict = f"  at least {BAR:.0%}: {'met' if figure['met'] else 'MISSED'}"
        print(f"{name:42}{speed / 1e9:6.2f}{ratio:9.0%}{verdict}")
        figures.append(figure)
    if flags.json:
        flags.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
