"""Measures whole jobs on arrays, stored tensors and files, from call to result, beside peers.

Exits with 1 only if an answer is wrong. A missed bar prints MISSED.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import dataset_jobs
import numpy as np
import question_jobs
import safetensors.numpy
import sender_jobs
import shared_jobs
import torch
from questions import QUESTIONS
from safetensors import safe_open
from serving import ROOT, serving, sumac
from timing import in_turns, judge

# The name, shape, order, op and axis. The file's size decides the -1.
ARRAYS = [
    ("rows", (-1, 4096), "C", "sum", 1),
    ("columns", (-1, 4096), "C", "sum", 0),
    ("short rows", (-1, 3), "C", "sum", 1),
    ("a middle axis", (-1, 512, 512), "C", "mean", 1),
    ("Fortran argmax", (256, -1), "F", "argmax", None),
]


def array_job(client, path, op, axis, rounds):
    """Prints the times, and gives Sumac's speed against the better peer's."""
    # Each of the three has opened the file, and the first round is not counted.
    handle = client.file(path.name)
    mapped = np.load(path, mmap_mode="r")
    tensor = torch.from_numpy(mapped)
    ways = {
        "Sumac": lambda: getattr(client, op)(handle, axis=axis),
        "NumPy": lambda: getattr(mapped, op)(axis),
        "PyTorch": lambda: getattr(tensor, op)(axis),
    }
    seconds, answers = in_turns(ways, rounds)
    expected = answers["NumPy"] if op == "argmax" else getattr(mapped, op)(axis, "f8")
    if not np.allclose(answers["Sumac"], expected, rtol=0 if op == "argmax" else 1e-6, atol=0):
        sys.exit(f"Sumac's {op} of {path.name} is wrong")
    best = min(seconds["NumPy"], seconds["PyTorch"], key=np.median)
    ratio = np.median(best / seconds["Sumac"])
    times = "".join(f"{np.median(each) * 1e3:10.1f}" for each in seconds.values())
    print(f"{path.stem:16}{times}{ratio:9.2f}x", flush=True)
    return ratio


def torch_stats(path):
    with safe_open(path, "pt") as file:
        tensors = ((name, file.get_tensor(name)) for name in file.offset_keys())
        return {
            name: [float(f) for f in (x.min(), x.max(), x.mean(), x.std(), (~x.isfinite()).sum())]
            for name, x in tensors
        }


def stats_job(command, path, count, rounds, peer):
    """The seconds of each way."""
    values = np.random.default_rng(0).random((count, 256), "f4")
    safetensors.numpy.save_file({f"layer.{i}.weight": x for i, x in enumerate(values)}, path)
    ways = {"Sumac": lambda: subprocess.check_output([*command, path.name])}
    if peer:
        ways["PyTorch"] = lambda: torch_stats(path)
    seconds, answers = in_turns(ways, rounds)
    found = {row["name"]: row["max"] for row in json.loads(answers["Sumac"])["tensors"]}
    if any(np.float32(found[f"layer.{i}.weight"]) != x for i, x in enumerate(values.max(1))):
        sys.exit(f"Sumac's stats of {count} tensors are wrong")
    times = ", ".join(f"{name} {np.median(each):.3f} s" for name, each in seconds.items())
    print(f"stats --remote of {count:,} tensors of 1 KiB: {times}", flush=True)
    return seconds


def tensor_jobs(flags):
    values = np.random.default_rng(0).random(flags.mebibytes << 18, "f4")
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(flags.build, f"--data-root={folder}") as target,
        sumac.Client(target) as client,
    ):
        print(f"{flags.mebibytes} MiB of float32; milliseconds, medians of {flags.rounds} rounds")
        print(f"{'job':16}{'Sumac':>10}{'NumPy':>10}{'PyTorch':>10}{'of best':>10}")
        ratios = []
        for name, shape, order, op, axis in ARRAYS:
            path = Path(folder, f"{name}.npy")
            whole = values[: values.size - values.size % -math.prod(shape)]
            np.save(path, whole.reshape(shape, order=order))
            ratios.append(array_job(client, path, op, axis, flags.rounds))
            path.unlink()
        judge("Geometric mean", statistics.geometric_mean(ratios), least=1.8)
        judge("Least", min(ratios), least=0.95)

        command = [flags.build / "bin/sumac", "stats", "--remote", "--json", f"--target={target}"]
        path = Path(folder, "model.safetensors")
        seconds = stats_job(command, path, 4000, flags.rounds, peer=True)
        judge("Against PyTorch", np.median(seconds["PyTorch"] / seconds["Sumac"]), least=2)
        few, many = (stats_job(command, path, n, 3, peer=False)["Sumac"] for n in (20_000, 200_000))
        judge("Ten times the tensors", np.median(many) / np.median(few), most=12)


def main():
    groups = {
        "tensors": tensor_jobs,
        "shared": shared_jobs.run,
        "senders": sender_jobs.run,
        "datasets": dataset_jobs.run,
        "questions": question_jobs.run,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--mebibytes", type=int, default=256, help="the size of each tensor")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--steps", type=int, default=128, help="the time steps of each dataset")
    parser.add_argument("--only", choices=groups)
    parser.add_argument("--question", action="append", choices=QUESTIONS, help="by default all")
    parser.add_argument("--alone", action="store_true", help="asks the questions of no peer")
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    for name in [flags.only] if flags.only else groups:
        groups[name](flags)


if __name__ == "__main__":
    main()
