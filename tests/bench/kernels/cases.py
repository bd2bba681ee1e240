"""The reductions to measure, their inputs, and their right answers."""

import csv
import dataclasses
import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Elements in the pattern that fills an input: a prime, so that no two rows are alike.
PERIOD = 1_000_003


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    op: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def group(self) -> str:
        prefix = self.name.split("_")[0]
        return prefix if prefix in ("cached", "odd") else "large"

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * numpy_dtype(self.dtype).itemsize

    def longer(self, times: int) -> "Case":
        """The same kind of shape, with its first long dimension that many times as long."""
        axis = next((i for i, size in enumerate(self.shape) if size > 16), 0)
        shape = tuple(size * times if i == axis else size for i, size in enumerate(self.shape))
        return dataclasses.replace(self, shape=shape)

    def pattern(self) -> Array:
        """Values that keep a product in range, and let no any or all stop early."""
        random = np.random.default_rng(1)
        dtype = numpy_dtype(self.dtype)
        if self.op in ("any", "all"):
            return ((np.arange(PERIOD) == PERIOD // 2) == (self.op == "any")).astype(dtype)
        if dtype.kind in "iub":
            return random.integers(0, 100, PERIOD).astype(dtype)
        values: Array = random.standard_normal(PERIOD)
        if dtype.kind == "c":
            values = values + 1j * random.standard_normal(PERIOD)
        if self.op == "prod":
            values = np.exp((values - values.mean()) / 1000)
        return values.astype(dtype)

    def input(self) -> Array:
        return np.resize(self.pattern(), self.shape)


def read_cases(table: str) -> list[Case]:
    """Reads tab-separated name, op, dtype, shape and axes, under a line of those words."""
    return [
        Case(
            row["name"],
            "variance" if row["op"] == "var" else row["op"],
            row["dtype"],
            tuple(map(int, row["shape"].split(","))),
            tuple(map(int, row["axes"].split(","))),
        )
        for row in csv.DictReader(table.splitlines(), delimiter="\t")
    ]


def widened(x: Array) -> Array:
    wide = {"c": np.complex128, "i": np.int64, "u": np.int64, "b": np.int64}
    return x.astype(wide.get(x.dtype.kind, np.float64))


def with_numpy(op: str, x: Array, axes: tuple[int, ...]) -> Array:
    if op in ("argmin", "argmax"):
        return np.asarray(getattr(np, op)(x, axis=axes[0]))
    if op == "l2":
        # Without an axis this is one call of BLAS.
        whole = len(axes) == x.ndim
        return np.asarray(np.linalg.norm(x) if whole else np.linalg.vector_norm(x, axis=axes))
    if op == "abs_max":
        return np.asarray(np.abs(x).max(axis=axes))
    if op == "logsumexp":
        top = x.max(axis=axes, keepdims=True)
        return np.asarray(np.log(np.exp(x - top).sum(axis=axes)) + top.squeeze(axes))
    return np.asarray(getattr(np, "var" if op == "variance" else op)(x, axis=axes))


def right_answer(case: Case, x: Array) -> Array:
    selects = case.op in ("min", "max", "any", "all", "argmin", "argmax") and x.dtype.kind != "V"
    return widened(with_numpy(case.op, x if selects else widened(x), case.axes)).ravel()


def error_of(result: Array, right: Array) -> float:
    """The largest error, as a share of the largest right value."""
    error = np.abs(widened(result) - right).max() / (np.abs(right).max() or 1)
    return float(error) if np.isfinite(error) else math.inf


def allowed_error(result: Array) -> float:
    """The right answer is itself computed in float64, so it has errors of its own."""
    if result.dtype.kind in "iub":
        return 0
    return max(32 * float(ml_dtypes.finfo(result.dtype).eps), 2**-40)
