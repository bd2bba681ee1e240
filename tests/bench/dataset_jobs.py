"""The time mean of a compressed variable with gaps, from opening it to the result, beside peers."""

import concurrent.futures
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import tensorstore
import xarray
from serving import serving, sumac
from timing import in_turns, judge

GRID = (721, 1440)
DELAY = 0.05
WAYS = ["Sumac", "xarray", "CDO", "TensorStore", "decoder", "HTTP", "delayed"]


def field(steps):
    """Smooth, with noise that keeps a compressor busy, and with a fifth of the map missing."""
    lat, lon = np.meshgrid(*(np.linspace(0, 6, n, dtype="f4") for n in GRID), indexing="ij")
    values = np.random.default_rng(0).standard_normal((steps, *GRID), "f4")
    values += 280 + 20 * np.sin(lat / 2) + 5 * np.cos(3 * lon)
    values[:, np.sin(2 * lat) * np.cos(lon) > 0.45] = np.nan
    return xarray.Dataset(
        {"t": (("time", "lat", "lon"), values)},
        {"time": ("time", np.arange(steps), {"units": "days since 2000-01-01"})},
    )


def write_forms(dataset, folder):
    """Writes each form in turn, with its library's default codec, and gives its name and path."""
    maps, series = (1, *GRID), (dataset.sizes["time"], 64, 64)
    path = folder / "t.nc"
    encoding = {"chunksizes": maps, "zlib": True, "shuffle": True}
    dataset.to_netcdf(path, encoding={"t": encoding}, unlimited_dims="time")
    yield "netCDF-4, deflate", path
    path.unlink()
    path = folder / "t.zarr"
    for name, form, chunks in [
        ("Zarr 3, zstd", 3, maps),
        ("Zarr 2, blosc-lz4", 2, maps),
        ("Zarr 3, long in time", 3, series),
    ]:
        dataset.to_zarr(path, zarr_format=form, encoding={"t": {"chunks": chunks}})
        yield name, path
        shutil.rmtree(path)


def with_xarray(path):
    with xarray.open_dataset(path, chunks={}) as dataset:
        return dataset.t.mean("time").values


def with_cdo(path):
    program = Path(sys.executable).with_name("cdo")
    command = [program, "-s", "-P", str(os.cpu_count()), "timmean", path, path.with_name("mean.nc")]
    subprocess.run(command, check=True, capture_output=True)


def with_tensorstore(path):
    """Each core reads runs of whole chunks, and adds them up."""
    driver = "zarr3" if (path / "zarr.json").exists() else "zarr"
    array = tensorstore.open({"driver": driver, "kvstore": f"file://{path}/t/"}).result()
    steps, rows, _ = array.chunk_layout.read_chunk.shape
    steps = max(steps, 4)

    def add_up(key):
        block = array[key].read().result()
        valid = ~np.isnan(block)
        return block.sum(0, where=valid), valid.sum(0, "i4")

    total, count = np.zeros(GRID), np.zeros(GRID, "i4")
    keys = [
        np.s_[start : min(start + steps, array.shape[0]), row : min(row + rows, GRID[0])]
        for start in range(0, array.shape[0], steps)
        for row in range(0, GRID[0], rows)
    ]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for key, (sums, counts) in zip(keys, pool.map(add_up, keys), strict=True):
            total[key[1]] += sums
            count[key[1]] += counts
    return total / count


@contextlib.contextmanager
def helper(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def measure(client, path, expected, flags):
    """The seconds of each way that can read that form."""

    def with_sumac(prefix):
        os.utime(path)  # So that no header of it is cached.
        return client.mean(client.file(prefix + path.name, "t"), axis="time")

    def bare():
        print(file=decoder.stdin, flush=True)
        if not decoder.stdout.readline():
            sys.exit("the bare decoder failed")

    ways = {
        "Sumac": lambda: with_sumac(""),
        "xarray": lambda: with_xarray(path),
        "decoder": bare,
        "HTTP": lambda: with_sumac("near:"),
        "delayed": lambda: with_sumac("far:"),
    }
    if path.is_dir():
        ways["TensorStore"] = lambda: with_tensorstore(path)
    else:
        ways["CDO"] = lambda: with_cdo(path)
    with helper(flags.build / "test-bin/bare_decoder", path, "t") as decoder:
        seconds, answers = in_turns(ways, flags.rounds)
    for way, answer in answers.items():
        bound = 1e-4 if way in ("xarray", "TensorStore") else 2e-7
        if answer is not None and not np.allclose(answer, expected, bound, 0, equal_nan=True):
            sys.exit(f"the mean of {path.name} by {way} is wrong")
    return seconds


def run(flags):
    warnings.simplefilter("ignore")
    dataset = field(flags.steps)
    expected = dataset.t.values.mean(0, "f8")
    print(f"\nThe time mean of {dataset.t.nbytes / 1e6:.0f} MB, in ms; medians of {flags.rounds}")
    print(f"{'form':21}" + "".join(f"{way:>12}" for way in WAYS))
    ratios = {"xarray": [], "best": [], "decoder": [], "delay": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        helper(sys.executable, Path(__file__).with_name("slow_web.py"), folder) as web,
    ):
        url = web.stdout.readline().strip()
        mounts = f"--mount=near={url}/0", f"--mount=far={url}/{DELAY}"
        with (
            serving(flags.build, f"--data-root={folder}", *mounts) as target,
            sumac.Client(target) as client,
        ):
            for name, path in write_forms(dataset, Path(folder)):
                seconds = measure(client, path, expected, flags)
                times = (
                    f"{np.median(seconds[way]) * 1e3:.0f}" if way in seconds else "" for way in WAYS
                )
                print(f"{name:21}" + "".join(f"{each:>12}" for each in times), flush=True)
                best = min((seconds[way] for way in WAYS[1:4] if way in seconds), key=np.median)
                ratios["xarray"].append(np.median(seconds["xarray"] / seconds["Sumac"]))
                ratios["best"].append(np.median(best / seconds["Sumac"]))
                ratios["decoder"].append(np.median(seconds["decoder"] / seconds["Sumac"]))
                ratios["delay"].append(np.median(seconds["HTTP"] / seconds["delayed"]))
    for key, what, least in [
        ("xarray", "Against xarray with Dask", 2.5),
        ("best", "Against the best peer", 1.7),
        ("decoder", "Of the bare decoder's speed", 0.7),
        ("delay", f"With {DELAY * 1e3:.0f} ms of delay, of the speed with none", 0.75),
    ]:
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios[key])
        judge(f"{what} ({each}), geometric mean", statistics.geometric_mean(ratios[key]), least)
    judge("Against the best peer, least", min(ratios["best"]), least=1.15)
