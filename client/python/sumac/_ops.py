"""A method for each op, shared by the blocking, the asyncio and the Dask client."""

import abc
from typing import Generic, TypeVar, Unpack, cast

from numpy.typing import ArrayLike

from sumac._options import CommonOptions, Method
from sumac._progress import Report
from sumac._types import Axis

X = TypeVar("X")
R = TypeVar("R")


class OpOptions(CommonOptions, total=False):
    timeout: float | None
    progress: bool | Report


class Ops(abc.ABC, Generic[X, R]):
    """Each method reduces an X to an R, and takes the other arguments of `reduce`."""

    @abc.abstractmethod
    def _one(self, op: str, x: X, axis: Axis, options: OpOptions) -> R: ...

    def sum(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The total. That of integers is exact, or raises OutOfRangeError."""
        return self._one("sum", x, axis, options)

    def mean(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The total over the number of elements."""
        return self._one("mean", x, axis, options)

    def prod(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The product. That of integers is exact, or raises OutOfRangeError."""
        return self._one("prod", x, axis, options)

    def min(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The least element; of none, infinity or the highest integer."""
        return self._one("min", x, axis, options)

    def max(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The greatest element; of none, -infinity or the lowest integer."""
        return self._one("max", x, axis, options)

    def any(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """Whether some element is not zero."""
        return self._one("any", x, axis, options)

    def all(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """Whether no element is zero."""
        return self._one("all", x, axis, options)

    def argmin(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The index of the first NaN or least element; row-major over several axes."""
        return self._one("argmin", x, axis, options)

    def argmax(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The index of the first NaN or greatest element; row-major over several axes."""
        return self._one("argmax", x, axis, options)

    def variance(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The sum of squared deviations over n - ddof."""
        return self._one("variance", x, axis, options)

    var = variance

    def std(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The root of the variance."""
        return self._one("std", x, axis, options)

    def l1(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The sum of magnitudes."""
        return self._one("l1", x, axis, options)

    def l2(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The root of the sum of squares."""
        return self._one("l2", x, axis, options)

    def sum_squares(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The sum of squares."""
        return self._one("sum_squares", x, axis, options)

    def abs_max(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The greatest magnitude."""
        return self._one("abs_max", x, axis, options)

    def logsumexp(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The log of the sum of exponentials, without overflow."""
        return self._one("logsumexp", x, axis, options)

    def count(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """How many elements are not NaN."""
        return self._one("count", x, axis, options)

    def count_nonfinite(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """How many elements are NaN or infinite."""
        return self._one("count_nonfinite", x, axis, options)

    def sum_weights(self, x: X, axis: Axis = None, **options: Unpack[OpOptions]) -> R:
        """The total weight of the elements that are left, each of which weighs 1 by default."""
        return self._one("sum_weights", x, axis, options)

    def quantile(
        self,
        x: X,
        q: ArrayLike,
        axis: Axis = None,
        method: Method = "linear",
        relative_error: float | None = None,
        **options: Unpack[OpOptions],
    ) -> R:
        """The value that the share `q` of the elements lies below. A list of shares adds an axis.

        It is exact, or with `relative_error` within that share of what the method "lower" gives.
        """
        own = {"q": q, "method": method, "relative_error": relative_error}
        return self._one("quantile", x, axis, cast(OpOptions, {**options, **own}))

    def median(
        self,
        x: X,
        axis: Axis = None,
        method: Method = "linear",
        relative_error: float | None = None,
        **options: Unpack[OpOptions],
    ) -> R:
        """The quantile at 0.5."""
        return self.quantile(x, 0.5, axis, method, relative_error, **options)

    def histogram(
        self,
        x: X,
        bins: ArrayLike,
        axis: Axis = None,
        range: tuple[float, float] | None = None,
        **options: Unpack[OpOptions],
    ) -> R:
        """The count or the total weight in each bin, along a new last axis.

        `bins` is the edges, or a number of equal bins over `range`. With no `range`, a first pass
        finds the least and the greatest element.
        """
        own = {"bins": bins, "range": range}
        return self._one("histogram", x, axis, cast(OpOptions, {**options, **own}))
