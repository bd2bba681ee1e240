"""The elements of a lazy DataArray, and what xarray has selected of them."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.core import indexing

from sumac._errors import InvalidArgumentError
from sumac._types import Array, DType
from sumac.xarray._sources import Source

# Fetching this much that is not wanted costs about as much as another call.
_WASTE_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class Span:
    """A selection along one axis, as the slice that covers it, since a server takes only slices.

    For the indices [8, 2, 4], `cover` is range(2, 9, 2) and `places` is [3, 0, 1].
    """

    cover: range
    # Where in `cover` each selected index is. None if they are all of it, in its order.
    places: Array | None = None

    @classmethod
    def of(cls, key: int | slice | Array, size: int) -> Self:
        if isinstance(key, slice):
            indices = range(size)[key]
            if indices.step > 0:
                return cls(indices)
            key = np.arange(indices.start, indices.stop, indices.step)
        picked = np.atleast_1d(key)
        if picked.size == 0:
            return cls(range(0))
        for index in picked.min(), picked.max():
            if not -size <= index < size:
                raise IndexError(f"index {index} is out of range for a dimension of size {size}")
        picked = picked % size
        offsets = picked - picked.min()
        step = int(np.gcd.reduce(offsets)) or 1
        cover, places = range(picked.min(), picked.max() + 1, step), offsets // step
        whole = len(places) == len(cover) and bool((np.diff(places) == 1).all())
        return cls(cover, None if whole else places)

    @property
    def size(self) -> int:
        return len(self.cover if self.places is None else self.places)

    @property
    def repeats(self) -> bool:
        return self.places is not None and len(np.unique(self.places)) < len(self.places)

    @property
    def backwards(self) -> bool:
        """Whether it is all of `cover`, from the last to the first."""
        return self.places is not None and bool((np.diff(self.places) == -1).all())

    def lines_up_with(self, other: "Span") -> bool:
        if self.places is None or other.places is None:
            return self.places is other.places
        return np.array_equal(self.places, other.places)


class RemoteArray(xr.backends.BackendArray):
    def __init__(self, source: Source, dtype: DType, fetch_limit: int | None) -> None:
        self.source = source
        self.fetch_limit = fetch_limit
        self.shape = source.shape
        self.dtype = dtype

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of the client would connect anew."""
        return self

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        outer = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, outer, self._get)

    def _get(self, key: tuple[Any, ...]) -> Array:
        spans = [*map(Span.of, key, self.shape)]
        size = self._bytes([span.size for span in spans])
        if self.fetch_limit is not None and size > self.fetch_limit:
            raise InvalidArgumentError(
                f"this would fetch {size:,} bytes, and fetch_limit is {self.fetch_limit:,}; "
                "reduce with .sumac, select less, or open with a higher fetch_limit"
            )
        values = self._fetch(spans).astype(self.dtype, copy=False)
        return values.squeeze(tuple(i for i, item in enumerate(key) if isinstance(item, int)))

    def _fetch(self, spans: list[Span]) -> Array:
        """Halves a selection until little of its cover is unwanted."""
        covered = self._bytes([len(span.cover) for span in spans])
        wanted = self._bytes([min(span.size, len(span.cover)) for span in spans])
        if wanted == 0:
            return np.empty([span.size for span in spans], self.dtype)
        if covered - wanted > max(wanted, _WASTE_BYTES):
            axis = int(np.argmax([len(span.cover) / span.size for span in spans]))
            cover, places = spans[axis].cover, np.asarray(spans[axis].places)
            halves = np.array_split(cover.start + cover.step * places, 2)
            parts = (
                [*spans[:axis], Span.of(half, cover.stop), *spans[axis + 1 :]] for half in halves
            )
            return np.concatenate([*map(self._fetch, parts)], axis)
        values = self.source.fetch([span.cover for span in spans])
        for axis, span in enumerate(spans):
            if span.places is not None:
                values = values.take(span.places, axis)
        return values

    def _bytes(self, shape: Sequence[int]) -> int:
        return math.prod(shape) * self.dtype.itemsize


@dataclasses.dataclass(frozen=True)
class Selection:
    """What a DataArray holds of a source. An axis that an index has dropped has no name."""

    source: Source
    dims: tuple[Hashable | None, ...]
    spans: tuple[Span, ...]

    @property
    def box(self) -> list[range]:
        return [span.cover for span in self.spans]

    @property
    def named(self) -> dict[Hashable, Span]:
        return {d: span for d, span in zip(self.dims, self.spans, strict=True) if d is not None}


def is_remote(array: xr.DataArray) -> bool:
    return isinstance(getattr(array.variable._data, "array", None), RemoteArray)


def selection_of(array: xr.DataArray, what: str) -> Selection:
    if not is_remote(array):
        raise InvalidArgumentError(
            f"{what} is not on a server; use one of sumac.xarray.open, and only select from it. "
            "In place of .where() and arithmetic, use the options where, minus and weights"
        )
    lazy = array.variable._data
    if not isinstance(lazy, indexing.LazilyIndexedArray):
        raise InvalidArgumentError(
            f"{what} is transposed or selected point by point, which a server cannot do; "
            "do that to the result, or to its elements after .load()"
        )
    key, names = lazy.key.tuple, iter(array.dims)
    dims = tuple(None if isinstance(item, int) else next(names) for item in key)
    return Selection(lazy.array.source, dims, tuple(map(Span.of, key, lazy.array.shape)))
