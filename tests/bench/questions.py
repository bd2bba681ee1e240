"""The questions that question_jobs.py times, and the fastest ways that we know to answer them.

The input is a daily map with gaps, so each way has to skip NaN. NumPy and PyTorch get tuned code
where that beats their one-liners, and whatever depends only on the map is prepared beforehand.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import xarray

GRID = (180, 360)
REGIONS = 24
WINDOW = 4
BINS, RANGE = 64, (248, 312)


class Question(NamedTuple):
    op: str
    options: dict
    # Each library's ways. NumPy's first is also the reference, when it is given float64.
    peers: dict[str, list[Callable]]


def field(steps):
    """A fifth of the map is always missing, and clouds hide a twentieth of the rest."""
    lat, lon = np.meshgrid(*(np.linspace(0, 6, n, dtype="f4") for n in GRID), indexing="ij")
    random = np.random.default_rng(0)
    values = random.standard_normal((steps, *GRID), "f4")
    values += 275 + 20 * np.sin(lat / 2) + 5 * np.cos(3 * lon)
    values += 4 * np.sin(np.arange(steps, dtype="f4") / 58)[:, None, None]
    values[:, np.sin(2 * lat) * np.cos(lon) > 0.45] = np.nan
    values.reshape(-1, 20)[random.random(values.size // 20) < 0.05] = np.nan
    return values


def labelled(x):
    return xarray.DataArray(x, dims=("time", "lat", "lon"))


def runs(labels):
    """The start of each run of equal labels."""
    return np.flatnonzero(np.diff(labels, prepend=-1))


def with_each_engine(grouped):
    return [lambda engine=e: grouped.mean(engine=engine) for e in ("numbagg", "flox")]


def area_weights(x):
    return np.cos(np.deg2rad(np.linspace(-89.5, 89.5, GRID[0]))).astype(x.dtype)


def weighted_mean(x):
    area = area_weights(x)
    array, tensor, by_lat = labelled(x), torch.from_numpy(x), xarray.DataArray(area, dims="lat")

    def with_numpy():
        valid = x == x
        return (x.sum(2, where=valid) @ area) / (valid.sum(2, "u2") @ area)

    def with_torch():
        counts = (tensor == tensor).view(torch.uint8).sum(2, dtype=torch.int16)
        return (tensor.nansum(2).numpy() @ area) / (counts.numpy() @ area)

    peers = {
        "xarray": [
            lambda: array.weighted(by_lat).mean(["lat", "lon"]),
            lambda: array.sum("lon").dot(by_lat) / array.count("lon").dot(by_lat),
        ],
        "NumPy": [with_numpy],
        "PyTorch": [with_torch],
    }
    return Question("mean", {"axis": (1, 2), "weights": area[:, None], "skip_nan": True}, peers)


def weighted_mean_without_gaps(x):
    """For an input without NaN, where BLAS can answer."""
    area = area_weights(x)
    shares = np.repeat(area / (area.sum(dtype="f8") * GRID[1]), GRID[1]).astype(x.dtype)
    rows = x.reshape(len(x), -1)
    peers = {
        "NumPy": [lambda: rows @ shares],
        "PyTorch": [
            lambda: torch.from_numpy(rows) @ torch.from_numpy(shares),
            lambda: torch.from_numpy(x).mean(2).numpy() @ area / area.sum(),
        ],
    }
    return Question("mean", {"axis": (1, 2), "weights": area[:, None]}, peers)


def climatology(x):
    month = np.arange(len(x)).astype("M8[D]").astype("M8[M]").astype(int) % 12
    spans = list(itertools.pairwise([*runs(month), len(x)]))
    tensor = torch.from_numpy(x)

    def month_by_month(add_up):
        totals, counts = np.zeros((2, month.max() + 1, *GRID), x.dtype)
        for start, stop in spans:
            total, count = add_up(slice(start, stop))
            totals[month[start]] += total
            counts[month[start]] += count
        return totals / counts

    def with_numpy(days):
        valid = x[days] == x[days]
        return x[days].sum(0, where=valid), valid.view("u1").sum(0, "u1")

    def with_torch(days):
        valid = (tensor[days] == tensor[days]).view(torch.uint8)
        return tensor[days].nansum(0).numpy(), valid.sum(0, dtype=torch.uint8).numpy()

    peers = {
        "xarray": with_each_engine(labelled(x).groupby(xarray.DataArray(month, dims="time"))),
        "NumPy": [lambda: month_by_month(with_numpy)],
        "PyTorch": [lambda: month_by_month(with_torch)],
    }
    return Question("mean", {"axis": 0, "groups": month[:, None, None], "skip_nan": True}, peers)


def regional_means(x):
    """Each cell belongs to the nearest of some random centres."""
    centres = np.random.default_rng(1).random((REGIONS, 2, 1, 1)) * np.reshape(GRID, (2, 1, 1))
    region = np.square(np.indices(GRID) - centres).sum(1).argmin(0).astype("i4")
    labels, rows = region.ravel(), x.reshape(len(x), -1)
    starts, members = runs(labels), np.eye(REGIONS, dtype=x.dtype)

    def with_numpy():
        valid = rows == rows
        totals = np.add.reduceat(np.where(valid, rows, 0), starts, 1)
        counts = np.add.reduceat(valid, starts, 1, "u2")
        return ((totals @ members[labels[starts]]) / (counts @ members[labels[starts]])).T

    def with_torch(add_up):
        parts = torch.from_numpy(rows).split(16)
        means = [add_up(part.nan_to_num()) / add_up((part == part).float()) for part in parts]
        return torch.cat(means).T

    matrix, index = torch.from_numpy(members[labels]), torch.from_numpy(labels).long()

    def scatter(part):
        return torch.zeros(len(part), REGIONS).scatter_add_(1, index.expand_as(part), part)

    grouped = labelled(x).groupby(xarray.DataArray(region, dims=("lat", "lon")))
    peers = {
        "xarray": [lambda way=way: way().T for way in with_each_engine(grouped)],
        "NumPy": [with_numpy],
        "PyTorch": [lambda: with_torch(lambda part: part @ matrix), lambda: with_torch(scatter)],
    }
    return Question("mean", {"axis": (1, 2), "groups": region, "skip_nan": True}, peers)


def windows(x):
    def add_up(part):
        rows = part.reshape(len(part), -1, WINDOW, GRID[1]).sum(2, part.dtype)
        return sum(rows[..., i::WINDOW] for i in range(WINDOW))

    def with_numpy():
        parts = ((x[i : i + 4], x[i : i + 4] == x[i : i + 4]) for i in range(0, len(x), 4))
        return np.concatenate(
            [add_up(np.where(valid, part, 0)) / add_up(valid.view("u1")) for part, valid in parts]
        )

    def with_torch():
        def pool(part):
            return torch.nn.functional.avg_pool2d(part, WINDOW)

        parts = torch.from_numpy(x).split(16)
        return torch.cat([pool(part.nan_to_num()) / pool((part == part).float()) for part in parts])

    peers = {
        "xarray": [lambda: labelled(x).coarsen(lat=WINDOW, lon=WINDOW).mean()],
        "NumPy": [with_numpy],
        "PyTorch": [with_torch],
    }
    return Question("mean", {"windows": {1: WINDOW, 2: WINDOW}, "skip_nan": True}, peers)


def percentile_map(x, q=0.95):
    def with_numpy():
        """Its vectorized sort puts NaN last, and is far faster than its nanquantile."""
        answer = np.empty(GRID, x.dtype)
        for row in range(GRID[0]):
            series = x[:, row].T.copy()
            series.sort()
            ranks = np.maximum((series == series).sum(1) - 1, 0) * q
            low, high = (series[range(GRID[1]), f(ranks).astype(int)] for f in (np.floor, np.ceil))
            answer[row] = low + (high - low) * (ranks % 1)
        return answer

    peers = {
        "xarray": [lambda: labelled(x).quantile(q, "time")],
        "NumPy": [with_numpy],
        "PyTorch": [lambda: torch.from_numpy(x).nanquantile(q, 0)],
    }
    return Question("quantile", {"axis": 0, "q": q, "skip_nan": True}, peers)


def one_percentile(x, q=0.999):
    def with_numpy():
        """Only a partition around a single rank is vectorized."""
        valid = x[x == x]
        rank, share = divmod((valid.size - 1) * q, 1)
        valid.partition(int(rank))
        low = valid[int(rank)]
        return low + (valid[int(rank) + 1 :].min() - low) * share

    def with_torch():
        """Its nanquantile refuses so many elements."""
        tensor = torch.from_numpy(x).flatten()
        count = int((tensor == tensor).count_nonzero())
        rank, share = divmod((count - 1) * q, 1)
        high, low = tensor.nan_to_num(-np.inf).topk(count - int(rank)).values[-2:]
        return low + (high - low) * share

    peers = {
        "xarray": [lambda: labelled(x).quantile(q)],
        "NumPy": [with_numpy],
        "PyTorch": [with_torch],
    }
    return Question("quantile", {"q": q, "skip_nan": True}, peers)


def histogram(x):
    """xarray has none of its own."""
    peers = {
        "NumPy": [lambda: np.histogram(x, BINS, RANGE)[0]],
        "PyTorch": [lambda: torch.from_numpy(x).histc(BINS, *RANGE)],
    }
    return Question("histogram", {"bins": np.linspace(*RANGE, BINS + 1)}, peers)


QUESTIONS = {
    ask.__name__: ask
    for ask in (
        weighted_mean,
        climatology,
        regional_means,
        windows,
        percentile_map,
        one_percentile,
        histogram,
    )
}
