"""`DataArray.sumac`: a method for each op."""

from collections.abc import Iterable
from typing import Any, Unpack, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from sumac._errors import InvalidArgumentError
from sumac._options import op_names
from sumac._types import Array
from sumac.xarray._question import Dims, Options, Question

_NOT_FOR_THE_RANGE = {"windows", "min_count", "ddof", "method", "relative_error", "dtype"}


@xr.register_dataarray_accessor("sumac")
class Accessor:
    """Reduces a DataArray of `sumac.xarray.open` on the server. Every op skips NaN.

    `dim` is a name or several. By default it is all of them, or those of `by`, or with `windows`
    none. Each method takes the options of `reduce`.
    """

    def __init__(self, array: xr.DataArray) -> None:
        self._array = array

    def reduce(
        self,
        ops: str | Iterable[str],
        dim: Dims = None,
        *,
        q: ArrayLike | None = None,
        bins: ArrayLike | None = None,
        range: tuple[float, float] | None = None,
        **options: Unpack[Options],
    ) -> dict[str, xr.DataArray]:
        """Answers several of `Client.reduce`'s ops together, as a dict by op.

        The options are weights, where, minus, by, windows, absolute, min_count, ddof, method,
        relative_error, dtype, device, timeout and progress.
        """
        names = op_names(ops)
        for op in {"argmin", "argmax"}.intersection(names):
            raise InvalidArgumentError(f"ops has {op}; use .sumac.idx{op[3:]}")
        question = Question(self._array, dim, options)
        for op, added in ("quantile", "quantile"), ("histogram", "bin"):
            if op in names and added in self._array.dims:
                raise InvalidArgumentError(f"{op} adds the dimension {added!r}; rename the input's")
        edges = None if bins is None else self._edges(bins, range, options)
        answers = question.ask(names, q, edges)
        if "quantile" in answers:
            shares = np.asarray(q, "f8")
            answers["quantile"].coords["quantile"] = ["quantile"] * shares.ndim, shares
        if "histogram" in answers and edges is not None:
            counts = answers["histogram"]
            counts.coords["bin"] = "bin", edges[:-1], counts.attrs
            counts.coords["bin_end"] = "bin", edges[1:]
            counts.attrs = {}
        return answers

    def _edges(self, bins: ArrayLike, range: tuple[float, float] | None, options: Options) -> Array:
        if np.ndim(bins) > 0:
            return np.asarray(bins, "f8")
        if range is None:
            of_all = {k: v for k, v in options.items() if k not in _NOT_FOR_THE_RANGE}
            ends = self.reduce(["min", "max"], ..., **cast(Any, of_all))
            low, high = xr.Dataset(ends).compute().data_vars.values()
            range = (float(low.min()), float(high.max())) if low.count() else (0, 1)
        return np.histogram_bin_edges(np.empty(0), cast(int, bins), range)

    def _one(self, op: str, dim: Dims, options: Options) -> xr.DataArray:
        return self.reduce(op, dim, **options)[op]

    def sum(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The total. That of nothing is 0, or NaN with `min_count`."""
        return self._one("sum", dim, options)

    def mean(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The total over the number of elements, or over their weights."""
        return self._one("mean", dim, options)

    def prod(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The product."""
        return self._one("prod", dim, options)

    def min(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The least element."""
        return self._one("min", dim, options)

    def max(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The greatest element."""
        return self._one("max", dim, options)

    def var(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The variance, over n - ddof or over the weights."""
        return self._one("variance", dim, options)

    def std(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The root of the variance."""
        return self._one("std", dim, options)

    def count(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """How many elements are neither NaN nor left out."""
        return self._one("count", dim, options)

    def sum_of_weights(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The total weight of those elements."""
        return self._one("sum_weights", dim, options)

    def any(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """Whether some element is not zero."""
        return self._one("any", dim, options)

    def all(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """Whether no element is zero."""
        return self._one("all", dim, options)

    def l1(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The sum of magnitudes."""
        return self._one("l1", dim, options)

    def l2(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The root of the sum of squares."""
        return self._one("l2", dim, options)

    def sum_squares(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The sum of squares."""
        return self._one("sum_squares", dim, options)

    def abs_max(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The greatest magnitude."""
        return self._one("abs_max", dim, options)

    def quantile(self, q: ArrayLike, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The value that the share `q` of the elements lies below, for one `q` or several."""
        return self.reduce("quantile", dim, q=q, **options)["quantile"]

    def median(self, dim: Dims = None, **options: Unpack[Options]) -> xr.DataArray:
        """The quantile at 0.5."""
        return self.quantile(0.5, dim, **options).drop_vars("quantile")

    def histogram(
        self,
        bins: ArrayLike,
        dim: Dims = None,
        *,
        range: tuple[float, float] | None = None,
        **options: Unpack[Options],
    ) -> xr.DataArray:
        """Counts along a last dimension `bin`, whose coordinate is where each bin starts.

        `bins` is the edges, or a number of equal bins in `range`. Finding a default for that takes
        another pass.
        """
        return self.reduce("histogram", dim, bins=bins, range=range, **options)["histogram"]

    def idxmin(self, dim: str, **options: Unpack[Options]) -> xr.DataArray:
        """The label along `dim` of the least element. Of equal ones, it is the file's first."""
        return self._label_of("argmin", dim, options)

    def idxmax(self, dim: str, **options: Unpack[Options]) -> xr.DataArray:
        """The label along `dim` of the greatest element. Of equal ones, it is the file's first."""
        return self._label_of("argmax", dim, options)

    def _label_of(self, op: str, dim: str, options: Options) -> xr.DataArray:
        if not isinstance(dim, str):
            raise TypeError(f"dim is {dim!r}; name one dimension")
        question = Question(self._array, dim, options)
        found = question.ask([op])[op].compute()
        places = found.fillna(-1).values.astype("i8")
        span, labels = question.selection.named[dim], question.x[dim].values
        if labels.size == 0:
            raise InvalidArgumentError(f"{dim!r} has no labels")
        if span.places is not None:
            labels = labels[np.argsort(span.places)]
            indices = np.searchsorted(np.sort(span.places), places)
        else:
            indices = places
        result = found.copy(data=labels[indices]).rename(dim)
        result.attrs = dict(question.x[dim].attrs)
        return result if (places >= 0).all() else result.where(found.copy(data=places >= 0))
