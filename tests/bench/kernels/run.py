"""Times Sumac's CPU kernels beside other libraries and a loop that only reads the memory."""

import argparse
import contextlib
import dataclasses
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import report
from cases import Case, allowed_error, error_of, read_cases, right_answer
from peers import PEERS
from workers import UnsupportedError, Worker

# What a contestant gets in a round, unless one run takes longer.
TURN_SECONDS = 0.04
# A peer this many times slower than the best one is timed in the first rounds only.
HOPELESS = 3
PEER_SETTINGS = (
    "TF_CPP_MIN_LOG_LEVEL=3",
    "CUDA_VISIBLE_DEVICES=",
    # Like Sumac, every peer keeps the pages that it frees, and gets huge ones.
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=1073741824",
)


@contextlib.contextmanager
def started(options: argparse.Namespace, threads: int, folder: Path) -> Iterator[dict[str, Worker]]:
    script = str(Path(__file__).with_name("peers.py").resolve())
    settings = [*PEER_SETTINGS, f"OMP_NUM_THREADS={threads}"]
    commands = {"Sumac": [str(options.worker.resolve())]}
    commands |= {peer: ["env", *settings, sys.executable, script, peer] for peer in options.peers}
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(contextlib.closing(Worker(command, threads, folder)))
            for name, command in commands.items()
        }


def take_turns(turns: dict[str, tuple[Worker, str]], rounds: int) -> dict[str, list[float]]:
    """For each contestant, the median of its runs in each round."""
    first = {name: min(worker.time(what, 2)) for name, (worker, what) in turns.items()}
    best = min((first[name] for name in turns if name in PEERS), default=0)
    seconds = {
        name: [] if name not in PEERS or first[name] < HOPELESS * best else None for name in turns
    }
    for _ in range(rounds):
        for name, (worker, what) in turns.items():
            if (times := seconds[name]) is not None:
                count = max(1, round(TURN_SECONDS / first[name]))
                times.append(statistics.median(worker.time(what, count)))
    return {name: times or [first[name]] * rounds for name, times in seconds.items()}


def measure(case: Case, workers: dict[str, Worker], options: argparse.Namespace) -> report.Row:
    sumac = workers["Sumac"]
    x = case.input()
    x.tofile(sumac.folder / "input")
    right = right_answer(case, x) if options.check else None
    turns, errors, result_bytes = {"read": (sumac, "read")}, {}, 0
    for name, worker in workers.items():
        with contextlib.suppress(UnsupportedError):
            worker.load(case)
            result = worker.result()
            errors[name] = 0 if right is None else error_of(result, right)
            turns[name] = worker, "reduce"
            if worker is sumac:
                result_bytes = result.nbytes
                if errors[name] > allowed_error(result):
                    sys.exit(f"{case.name}: Sumac's answer is off by {errors[name]:.3g}")
    seconds = take_turns(turns, options.rounds)
    for worker in workers.values():
        worker.drop()
    return report.Row(case, result_bytes, seconds, errors)


def compare(cases: list[Case], options: argparse.Namespace, folder: Path) -> None:
    rows = []
    print(report.heading(options.peers))
    for threads, cached in ((options.threads, False), (1, True)):
        some = [case for case in cases if (case.group == "cached") == cached]
        if not some:
            continue
        with started(options, threads, folder) as workers:
            versions = ", ".join(f"{name} {worker.version}" for name, worker in workers.items())
            for case in some:
                rows.append(measure(case, workers, options))
                print(report.line(rows[-1], options.peers), flush=True)
    print(f"\n{report.summary(rows, options.peers)}\n\n{options.threads} threads; {versions}")
    if options.json:
        options.json.write_text(json.dumps([dataclasses.asdict(row) for row in rows]))
    if options.plot:
        report.plot(rows, options.peers, options.plot)


def scale(cases: list[Case], options: argparse.Namespace, folder: Path) -> None:
    """Both inputs are far larger than the caches, or this would measure those."""
    print("| Name | Time for ten times the input |\n|---|--:|")
    options.peers = []
    ratios = {}
    with (
        started(options, options.threads, folder) as a,
        started(options, options.threads, folder) as b,
    ):
        turns = {"short": (a["Sumac"], "reduce"), "long": (b["Sumac"], "reduce")}
        for case in (case for case in cases if case.group != "cached"):
            for sized, (worker, _) in zip((case, case.longer(10)), turns.values(), strict=True):
                worker.drop()
                sized.input().tofile(folder / "input")
                worker.load(sized)
            seconds = take_turns(turns, options.rounds)
            pairs = zip(seconds["long"], seconds["short"], strict=True)
            ratios[case.name] = statistics.median(long / short for long, short in pairs)
            print(report.table_line([case.name, f"{ratios[case.name]:.1f}x"]), flush=True)
    most, name = max((ratio, name) for name, ratio in ratios.items())
    print(f"\nMedian {statistics.median(ratios.values()):.1f}x; most {most:.1f}x ({name})")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench kernels", description=__doc__)
    add = parser.add_argument
    add("--worker", type=Path, required=True, help=argparse.SUPPRESS)
    add("--only", default="", metavar="REGEX", help="the shapes whose names match")
    add("--cases", type=Path, metavar="FILE", help="your own shapes: name, op, dtype, shape, axes")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=7)
    add("--no-check", dest="check", action="store_false", help="do not check the answers")
    add("--scaling", action="store_true", help="time each shape beside one ten times as long")
    add("--json", type=Path, metavar="FILE", help="write every round's times there")
    add("--plot", type=Path, metavar="FILE", help="draw the large shapes there, as SVG or PNG")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.cases:
        table = options.cases.read_text()
    else:
        table = subprocess.check_output([options.worker], text=True)
    cases = [case for case in read_cases(table) if re.search(options.only, case.name)]
    if not cases:
        sys.exit(f"no shape's name matches '{options.only}'")
    with tempfile.TemporaryDirectory() as folder:
        (scale if options.scaling else compare)(cases, options, Path(folder))


if __name__ == "__main__":
    main()
