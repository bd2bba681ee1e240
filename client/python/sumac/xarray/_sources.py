"""A variable's files, on one server or on those of sumac.dask, behind one interface."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from sumac._client import Client
from sumac._handles import FileTensor
from sumac._types import Array, DType, Shape

T = TypeVar("T")
# For each axis, indices that ascend.
Box: TypeAlias = Sequence[range]


class Source(Protocol):
    @property
    def owner(self) -> Any:
        """The Client or the Servers."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def part(self, box: Box) -> Any:
        """As the owner takes an input or an operand."""

    def handle(self, box: Box) -> FileTensor: ...

    def fetch(self, box: Box) -> Array: ...


@dataclasses.dataclass(frozen=True)
class OnServer:
    owner: Client
    tensor: FileTensor

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    def handle(self, box: Box) -> FileTensor:
        return self.tensor[tuple(map(as_slice, box))]

    part = handle

    def fetch(self, box: Box) -> Array:
        return fetch(self.handle(box), self.owner)


def as_slice(indices: range, origin: int = 0) -> slice:
    if not indices:
        return slice(0)
    return slice(indices[0] - origin, indices[-1] + 1 - origin, indices.step)


def fetch(handle: FileTensor, client: Client) -> Array:
    """As in xarray, integers become floats if some are missing."""
    values = client.get(handle)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan, values.data)
    return np.asarray(values)


def ask_each(owner: Any, questions: Iterable[Callable[[Client], T]]) -> list[T]:
    if isinstance(owner, Client):
        return [question(owner) for question in questions]
    return list(owner._ask_now(questions))
