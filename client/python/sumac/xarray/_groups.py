"""Turns `by` into labels for the server, with xarray's own groupers, and names the results."""

import copy
import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import xarray as xr
from xarray.groupers import Grouper, TimeResampler, UniqueGrouper

from sumac._errors import InvalidArgumentError
from sumac.xarray._operands import check_size
from sumac.xarray._remote import is_remote

Key: TypeAlias = str | xr.DataArray | Mapping[str, str | Grouper]
By: TypeAlias = Key | Sequence[Key]


@dataclasses.dataclass(frozen=True)
class Groups:
    # The server's. They number only the groups that have members, and are -1 outside all groups.
    labels: xr.Variable
    count: int
    # A dimension for each key, holding the label of each entry of the result, or -1 for none.
    entries: xr.Variable
    coords: dict[Hashable, xr.Variable]
    # As in xarray, a lone key of one dimension takes that dimension's place.
    replaces: Hashable | None

    def spread(self, result: xr.Variable, dim: Hashable) -> xr.Variable:
        """Replaces the server's axis of groups with the keys'. An empty entry is NaN."""
        present = self.entries >= 0
        if self.entries.ndim == 1 and present.all():
            return xr.Variable([*self.entries.dims, *result.dims[1:]], result.data)
        # Dask takes only one flat index.
        taken = result.isel({dim: np.maximum(self.entries.values.ravel(), 0)})
        spread = taken.unstack({dim: dict(self.entries.sizes)})
        return spread if present.all() else spread.where(present)


def keys_of(by: By | None) -> list[Key]:
    if by is None:
        return []
    return list(by) if isinstance(by, list | tuple) else [by]  # type: ignore[list-item]


def groups_of(x: xr.DataArray, keys: Sequence[Key]) -> Groups:
    """The keys that are DataArrays are aligned with `x`."""
    coords: dict[Hashable, xr.Variable] = {}
    codes = []
    for group, grouper in (pair for key in keys for pair in _groupers(x, key)):
        if is_remote(group):
            check_size("by", group.sizes, "to fetch it all the same, call .load() on it")
        named = group.compute().rename("group" if group.name is None else group.name)
        encoded = copy.deepcopy(grouper).factorize(named)
        (name,) = encoded.unique_coord.dims
        if not group.dims or encoded.codes.dims != group.dims:
            raise InvalidArgumentError(
                f"by has {name!r}, a scalar or groups that overlap; give each element one group"
            )
        if name in coords or (name in x.dims and name not in group.dims):
            raise InvalidArgumentError(f"by would give two dimensions named {name!r}; rename one")
        coords[name] = xr.Variable([name], encoded.full_index.rename(name), group.attrs)
        codes.append(encoded.codes.variable.to_base_variable())
    if not codes:
        raise InvalidArgumentError("by is empty; leave it out")

    sizes = {name: coord.size for name, coord in coords.items()}
    if len(codes) > 1:
        remedy = "group by one key at a time"
        check_size("the groups of by", sizes, remedy)
        check_size("the labels of by", {d: x.sizes[d] for c in codes for d in c.dims}, remedy)
    combined = codes[0].astype("i8")
    for more, size in zip(codes[1:], list(sizes.values())[1:], strict=True):
        combined = (combined * size + more).where((combined >= 0) & (more >= 0), -1)

    used = np.unique(combined.values[combined.values >= 0])
    if used.size == 0:
        raise InvalidArgumentError("by puts no element in any group")
    # The last is the label of the code -1.
    label_of = np.full(math.prod(sizes.values()) + 1, -1, np.min_scalar_type(-used.size))
    label_of[used] = range(used.size)
    return Groups(
        labels=xr.Variable(combined.dims, label_of[combined.values]),
        count=used.size,
        entries=xr.Variable(list(sizes), label_of[:-1].reshape(list(sizes.values()))),
        coords=coords,
        replaces=combined.dims[0] if len(codes) == combined.ndim == 1 else None,
    )


def _groupers(x: xr.DataArray, key: Key) -> list[tuple[xr.DataArray, Grouper]]:
    if isinstance(key, xr.DataArray):
        return [(key, UniqueGrouper())]
    if isinstance(key, Mapping):
        return [
            (_coordinate(x, name), how if isinstance(how, Grouper) else TimeResampler(how))
            for name, how in key.items()
        ]
    if not isinstance(key, str):
        raise TypeError(f"by has a {type(key).__name__}; use a name, a period or a DataArray")
    times = [d for d in x.dims if x[d].dtype.kind == "M" or _is_cftime(x, d)]
    if len(times) == 1 and key not in x.coords and key not in x.dims and _is_period(key):
        return [(x[times[0]], TimeResampler(key))]
    return [(_coordinate(x, key), UniqueGrouper())]


def _is_cftime(x: xr.DataArray, dim: Hashable) -> bool:
    return isinstance(x.indexes.get(dim), xr.CFTimeIndex)


def _is_period(text: str) -> bool:
    try:
        xr.date_range("2000", periods=1, freq=text)
    except ValueError:
        return False
    return True


def _coordinate(x: xr.DataArray, name: str) -> xr.DataArray:
    try:
        return x[name]
    except (KeyError, AttributeError) as error:
        raise InvalidArgumentError(
            f"by has {name!r}; use one of the coordinates {list(x.coords)}, a part of a time such "
            "as 'time.month', or a period such as {'time': 'MS'}"
        ) from error
