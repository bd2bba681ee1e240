"""One question in xarray's terms: what the server is asked, and the names of its answers."""

from collections.abc import Hashable, Iterable, Mapping
from types import EllipsisType
from typing import Any, TypeAlias, TypedDict

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from sumac._errors import InvalidArgumentError
from sumac._options import check_names
from sumac._progress import Report
from sumac._types import Device
from sumac.xarray._groups import By, groups_of, keys_of
from sumac.xarray._operands import aligned, as_named, for_server
from sumac.xarray._remote import selection_of

Dims: TypeAlias = str | Iterable[Hashable] | EllipsisType | None

_OPERANDS = ("weights", "where", "minus")
# Of no integers, the server gives these as the dtype's limit, where xarray gives NaN.
_EXTREMES = {"min", "max", "abs_max"}
_WITHOUT_MIN_COUNT = {"count", "count_nonfinite", "any", "all", "histogram", "argmin", "argmax"}
_GROUP = "sumac's group"


class Options(TypedDict, total=False):
    """What any of the accessor's methods takes."""

    weights: xr.DataArray | float | None
    where: xr.DataArray | bool | None
    minus: xr.DataArray | float | None
    # A coordinate, a part of a time, a period, a map of labels, or a list of those.
    by: By | None
    # The size of a window along each dimension that is coarsened.
    windows: Mapping[str, int] | None
    absolute: bool
    min_count: int | None
    ddof: int
    # For a quantile.
    method: str
    relative_error: float | None
    dtype: DTypeLike | None
    device: Device | None
    timeout: float | None
    progress: bool | Report


class Question:
    def __init__(self, x: xr.DataArray, dim: Dims, options: Options) -> None:
        check_names(options, Options.__optional_keys__)
        selection_of(x, "this DataArray")
        self._options: dict[str, Any] = {k: v for k, v in options.items() if v is not None}
        given = {r: as_named(r, self._options.pop(r)) for r in _OPERANDS if r in self._options}
        keys = keys_of(self._options.pop("by", None))
        maps = [("by", key) for key in keys if isinstance(key, xr.DataArray)]
        arrays = iter(aligned(x, [*given.items(), *maps]))
        self.x = next(arrays)
        self._operands: dict[str, Any] = {role: next(arrays) for role in given}
        keys = [next(arrays) if isinstance(key, xr.DataArray) else key for key in keys]

        self.selection = selection_of(self.x, "this DataArray")
        self._groups = groups_of(self.x, keys) if keys else None
        self._windows = dict(self._options.pop("windows", {}))
        self.reduced = self._dims_to_reduce(dim)
        self._check_windows()

    def _dims_to_reduce(self, dim: Dims) -> list[Hashable]:
        grouped = self._groups.labels.dims if self._groups else ()
        if dim is None and (self._groups or self._windows):
            return list(grouped)
        if dim is None or dim is ...:
            return [each for each in self.x.dims if each not in self._windows]
        dims = self._checked("dim", [dim] if isinstance(dim, str) else dim)
        if not set(grouped) <= set(dims):
            raise InvalidArgumentError(f"dim is {dim!r}; add the dimensions of by, {grouped}")
        return dims

    def _checked(self, what: str, names: Iterable[Hashable]) -> list[Hashable]:
        listed = list(dict.fromkeys(names))
        for name in listed:
            if name not in self.x.dims:
                raise InvalidArgumentError(
                    f"{what} has {name!r}, but the dimensions are {self.x.dims}"
                )
        return listed

    def _check_windows(self) -> None:
        for dim in self._checked("windows", self._windows):
            size, span = self._windows[dim], self.selection.named[dim]
            if dim in self.reduced:
                raise InvalidArgumentError(f"windows has {dim!r}, which dim or by reduces whole")
            if not isinstance(size, int | np.integer) or size < 1:
                raise InvalidArgumentError(f"windows has the size {size!r}; use 1 or more")
            if span.places is not None and not (span.backwards and span.size % size == 0):
                raise InvalidArgumentError(
                    f"windows has {dim!r}, whose selection is uneven, or is reversed and ends in "
                    "a short window; select a slice with a positive step"
                )

    def ask(
        self, ops: Iterable[str], q: ArrayLike | None = None, edges: ArrayLike | None = None
    ) -> dict[str, xr.DataArray]:
        ops, source, dims = list(ops), self.selection.source, self.selection.dims
        operands = self._operands | ({"groups": self._groups.labels} if self._groups else {})
        options = self._options | for_server(self.selection, operands, self.reduced)
        if "groups" in options:
            options["group_count"] = self._groups.count if self._groups else 1
        if self._windows:
            options["windows"] = {dims.index(dim): size for dim, size in self._windows.items()}
        options |= {k: v for k, v in [("q", q), ("bins", edges)] if v is not None}

        # A server cannot make an integer NaN, so a count tells where this must.
        least = dict.fromkeys(ops, 0)
        if source.dtype.kind in "biu":
            may_be_empty = self._operands or self.x.size == 0 or self.x.dtype.kind == "f"
            min_count = options.pop("min_count", 0)
            for op in set(ops) - _WITHOUT_MIN_COUNT:
                least[op] = max(min_count, 1 if op in _EXTREMES and may_be_empty else 0)
        asked = [*ops, "count"] if any(least.values()) else ops
        axes = tuple(i for i, dim in enumerate(dims) if dim is None or dim in self.reduced)
        part = source.part(self.selection.box)
        results = source.owner.reduce(part, asked, axes, skip_nan=True, **options)

        def named(op: str) -> xr.Variable:
            first = [_GROUP] * ("groups" in options)
            first += ["quantile"] * (op == "quantile" and np.ndim(q) > 0)  # type: ignore[arg-type]
            kept = [dim for dim in self.x.dims if dim not in self.reduced]
            return xr.Variable([*first, *kept, *["bin"] * (op == "histogram")], results[op])

        answers = {}
        for op in ops:
            result = named(op)
            if op in ("min", "max") and self.x.dtype == bool and result.dtype.kind == "i":
                result = result.astype(bool)
            if least[op]:
                result = result.where(named("count") >= least[op])
            answers[op] = self._labelled(self._as_selected(result))
        return answers

    def _as_selected(self, result: xr.Variable) -> xr.Variable:
        """Picks what was selected of the slices that the server read."""
        for dim, span in self.selection.named.items():
            if span.places is not None and dim not in self.reduced:
                reverse = slice(None, None, -1)
                result = result.isel({dim: reverse if span.backwards else span.places})
        if self._groups is None:
            return result.isel({_GROUP: 0}, missing_dims="ignore")
        order: list[Hashable] = []
        for dim in self.x.dims:
            order += self._groups.coords if dim == self._groups.replaces else []
            order += [] if dim in self.reduced else [dim]
        order += [] if self._groups.replaces else self._groups.coords
        return self._groups.spread(result, _GROUP).transpose(*order, ...)

    def _labelled(self, result: xr.Variable) -> xr.DataArray:
        coords = {}
        for name, coord in self.x.coords.variables.items():
            windows = {dim: size for dim, size in self._windows.items() if dim in coord.dims}
            if set(coord.dims) & set(self.reduced) or (windows and coord.dtype.kind in "SUT"):
                continue
            if windows:
                alone = xr.Dataset(coords={name: coord})
                coord = alone.coarsen(windows, "pad").mean().variables[name]
            coords[name] = coord
        coords |= self._groups.coords if self._groups else {}
        return xr.DataArray(result, coords, name=self.x.name, attrs=self.x.attrs)
