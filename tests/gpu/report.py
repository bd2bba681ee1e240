"""Prints gpu_benchmark's measurements as tables, beside PyTorch's if that is installed.

usage: report.py MEASUREMENTS.jsonl

docs/cuda.md says what each column includes.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

Row = dict[str, Any]

# As in gpu_benchmark.cc.
SAMPLES = 7
BACK_TO_BACK = 5


def find_torch() -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def torch_reduction(torch: Any, row: Row) -> Callable[[], Any]:
    """The call that a PyTorch user would write, on a random tensor of the row's kind."""
    dtype = getattr(torch, row["dtype"])
    if dtype.is_floating_point or dtype.is_complex:
        x = torch.rand(row["shape"], dtype=dtype, device="cuda")
    else:
        x = torch.randint(
            2 if dtype == torch.bool else 100, row["shape"], dtype=dtype, device="cuda"
        )
    others = {"min": "amin", "max": "amax", "variance": "var"}
    name = others.get(row["op"], row["op"])
    function = torch.linalg.vector_norm if name == "l2" else getattr(torch, name)
    axes = row["axes"]
    return lambda: function(x, dim=axes[0] if len(axes) == 1 else axes)


def torch_question(torch: Any, row: Row) -> Callable[[], Any]:
    """The same for one of questions.h. Its operands are on the GPU already."""
    days, rows, columns = row["shape"]
    x = torch.rand(row["shape"], device="cuda") * 2 - 1
    weights = torch.arange(1.0, rows + 1, device="cuda")[:, None]
    months = torch.arange(days, device="cuda") // 30 % 12
    regions = torch.arange(rows * columns, device="cuda") // 45 % 24

    def grouped(axis: int, labels: Any, groups: int) -> Any:
        flat = x.view(days, -1)
        shape = (groups, rows * columns) if axis == 0 else (days, groups)
        sums, counts = (
            torch.zeros(shape, device="cuda").index_add_(axis, labels, terms)
            for terms in (flat.nan_to_num(), (~flat.isnan()).float())
        )
        return sums / counts

    def quantile() -> Any:
        # torch.quantile refuses so many elements, and the few greatest are quicker than a sort.
        return x.view(-1).nan_to_num(-torch.inf).topk(x.numel() // 1000, sorted=False)[0].min()

    questions: dict[str, Callable[[], Any]] = {
        "weighted_mean": lambda: (x * weights).nansum((1, 2)) / (~x.isnan() * weights).sum((1, 2)),
        "monthly_means": lambda: grouped(0, months, 12),
        "regional_means": lambda: grouped(1, regions, 24),
        "window_means": lambda: x.view(days, rows // 4, 4, columns // 4, 4).nanmean((2, 4)),
        "quantile": quantile,
        "histogram": lambda: torch.histc(x, 64, -1, 1),
    }
    return questions[row["name"]]


def median_of(sample: Callable[[], float]) -> float:
    return median([sample() for _ in range(SAMPLES + 1)][1:])


def time_call(reduce: Callable[[], Any]) -> float:
    def call() -> float:
        start = time.perf_counter()
        reduce().cpu()
        return time.perf_counter() - start

    return median_of(call)


def time_torch(torch: Any, row: Row) -> None:
    reduce = torch_reduction(torch, row)

    def kernels() -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        reduce()
        start.record()
        for _ in range(BACK_TO_BACK):
            reduce()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) * 1e-3 / BACK_TO_BACK

    row["torch_kernels"] = median_of(kernels)
    row["torch_call"] = time_call(reduce)


def print_table(title: str, rows: Sequence[Row], columns: dict[str, str]) -> dict[str, float]:
    """Prints GB/s of input for each of `columns` that all rows have, and returns their means."""
    columns = {key: head for key, head in columns.items() if all(key in row for row in rows)}
    print(f"\n{title}, GB/s of input\n")
    print("| Shape | " + " | ".join(columns.values()) + " |")
    print("|---|" + "--:|" * len(columns))
    speeds = {row["name"]: {key: row["bytes"] / row[key] for key in columns} for row in rows}
    means = {key: geometric_mean(speed[key] for speed in speeds.values()) for key in columns}
    for name, speed in (speeds | {"Geometric mean": means}).items():
        cells = (f"{value / 1e9:.{0 if value > 1e11 else 1}f}" for value in speed.values())
        print(f"| {name} | " + " | ".join(cells) + " |")
    print()
    return means


def report_stored(title: str, rows: Sequence[Row], yardsticks: Row) -> None:
    columns = {
        "kernels": "Kernels",
        "torch_kernels": "PyTorch's",
        "call": "Call",
        "torch_call": "PyTorch's",
    }
    means = print_table(title, rows, columns)
    for key in ("kernels", "call"):
        line = f"{columns[key]}: {means[key] / yardsticks[f'cub_{key}']:.0%} of CUB's sum"
        if f"torch_{key}" in means:
            line += f", {means[key] / means[f'torch_{key}']:.2f} times PyTorch's speed"
        print(line)


def report_host(rows: Sequence[Row], yardsticks: Row) -> None:
    means = print_table("Host inputs", rows, {"call": "Call"})
    print(f"Call: {means['call'] / yardsticks['pinned_copy']:.0%} of a pinned copy")


def report_questions(rows: Sequence[Row], torch: Any) -> None:
    for row in rows if torch else []:
        row["torch_call"] = time_call(torch_question(torch, row))
    means = print_table("Questions", rows, {"call": "Call", "torch_call": "PyTorch's"})
    if torch:
        print(f"Call: {means['call'] / means['torch_call']:.2f} times PyTorch's speed")


def main(path: Path) -> None:
    groups: dict[str, list[Row]] = {}
    for line in path.read_text().splitlines():
        row = json.loads(line)
        groups.setdefault(row["group"], []).append(row)
    yardsticks = groups["yardsticks"][0]
    torch = find_torch()
    print(yardsticks["gpu"], f"with PyTorch {torch.__version__}" if torch else "without PyTorch")
    for key, name in (
        ("copy", "Device-to-device copy (each byte is read and written)"),
        ("cub_kernels", "cub::DeviceReduce::Sum of 1 GiB of float32, kernels"),
        ("cub_call", "The same, as a call"),
        ("pinned_copy", "Pinned copy to the device"),
    ):
        print(f"{name}: {yardsticks[key] / 1e9:.1f} GB/s")

    for row in groups.get("stored", []) if torch else []:
        time_torch(torch, row)
    for group, title in (("stored", "Stored tensors"), ("odd", "Awkward stored tensors")):
        if group in groups:
            report_stored(title, groups[group], yardsticks)
    if "host" in groups:
        report_host(groups["host"], yardsticks)
    if "questions" in groups:
        report_questions(groups["questions"], torch)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
