"""A whole reduction, and what the servers say of one block of it."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from sumac._errors import OutOfRangeError
from sumac._handles import FileTensor
from sumac._inputs import as_array
from sumac._request import Options
from sumac._types import Array, DType, Shape
from sumac.dask._failover import Pool


@dataclasses.dataclass(frozen=True)
class Job:
    """What all tasks of a reduction share."""

    pool: Pool
    dtype: DType
    shape: Shape
    axes: tuple[int, ...]
    # The ops, each with the dtype of its result.
    results: dict[str, DType]
    options: Options
    timeout: float | None

    @property
    def quantized(self) -> bool:
        return self.options.get("quantization") is not None

    @property
    def integers(self) -> bool:
        return self.dtype.kind in "biu" and not self.quantized

    @property
    def skips_nan(self) -> bool:
        return bool(self.options.get("skip_nan")) and self.dtype.kind not in "biu"


class Block:
    """A block that is not empty, and the answers for it, each as a flat array in a wide dtype."""

    def __init__(
        self, job: Job, turn: int, origin: Shape, shape: Shape, elements: Any, ops: Iterable[str]
    ) -> None:
        self.job = job
        self.origin = origin
        self.shape = shape
        self.elements = elements if isinstance(elements, FileTensor) else as_array(elements)
        self._turn = turn
        if (self.elements.shape, self.elements.dtype.name) != (shape, job.dtype.name):
            raise ValueError(
                f"the block at {origin} is {self.elements.dtype} of shape {self.elements.shape}, "
                f"but its Dask array says {job.dtype} of shape {shape}"
            )
        # The results of integers are exact, or float64, as they are.
        wide = None if job.integers else np.promote_types(np.float64, job.dtype)
        self._answers = self.ask(self.elements, ops, wide)

    def __getitem__(self, op: str) -> Array:
        return self._answers[op]

    def ask(
        self, x: Array | FileTensor, ops: Iterable[str], dtype: DType | None
    ) -> dict[str, Array]:
        job, names = self.job, sorted(ops)
        if not names:
            return {}
        try:
            results = job.pool.ask(
                self._turn,
                lambda client: client.reduce(
                    x,
                    names,
                    job.axes,
                    dtype=dtype,
                    skip_nan=job.skips_nan,
                    quantization=job.options.get("quantization"),
                    device=job.options.get("device"),
                    timeout=job.timeout,
                ),
            )
        except OutOfRangeError as error:
            error.add_note(f"in the block at {self.origin}, whose own result must fit 64 bits")
            raise
        return {op: np.ravel(result) for op, result in results.items()}

    @functools.cached_property
    def count(self) -> Array:
        """How many elements went into each answer."""
        if not self.job.skips_nan:
            return np.array([math.prod(self.shape[axis] for axis in self.job.axes)])
        if self.job.dtype.kind == "c" and isinstance(self.elements, np.ndarray):
            # The server counts only real elements.
            return self.ask(~np.isnan(self.elements), ["sum"], None)["sum"]
        return self["count"]

    @functools.cached_property
    def centre(self) -> tuple[Array, Array]:
        """The mean, as a float64 and what that leaves out.

        Merging variances takes differences of means, which lose a digit for each that they share.
        """
        # A mean of equal values may be a rounding away from them.
        equal = self["variance"] == 0
        mean = np.where(equal, self["max"], self["mean"])
        rest = np.where(equal, _minus(self["max"], mean), 0)
        # Narrower floats leave enough digits, and a file's elements are out of reach.
        wide = self.job.integers or self.job.dtype.name == "float64"
        loses_digits = ~equal & (np.abs(mean) > 2**10 * np.sqrt(self["variance"]))
        if wide and isinstance(self.elements, np.ndarray) and loses_digits.any():
            kept = [1 if i in self.job.axes else n for i, n in enumerate(self.shape)]
            deviations = _minus(self.elements, mean.reshape(kept))
            rest = np.where(equal, rest, self.ask(deviations, ["mean"], None)["mean"])
        return mean, rest


def _minus(a: Array, b: Array) -> Array:
    """a - b in float64, without first rounding a 64-bit integer where the platform can help it."""
    exact = np.longdouble if a.dtype.kind in "iu" and a.itemsize == 8 else np.float64
    difference = np.empty(a.shape, np.float64)
    np.subtract(a, b, out=difference, dtype=exact)
    return difference
