"""Cuts the input and its operands into the parts that the tasks take."""

import functools
import operator
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

from sumac._operands import ROLES, Role, Source, as_operand, padded_shape, unexpanded
from sumac._types import Shape
from sumac.dask._cuts import Chunks, Cut
from sumac.dask._inputs import JoinedFiles

Operand: TypeAlias = da.Array | JoinedFiles | Source


def check_sizes(name: str, x: Operand) -> None:
    if np.isnan(x.shape).any():
        raise ValueError(f"{name} has blocks of unknown size; call {name}.compute_chunk_sizes()")


def operands_in(options: Mapping[str, Any], whole: Shape) -> dict[Role, Operand]:
    operands: dict[Role, Operand] = {}
    for role in ROLES:
        operand = options.get(role)
        if operand is None:
            continue
        if not isinstance(operand, da.Array | JoinedFiles):
            operand = as_operand(role, operand)
        check_sizes(role, operand)
        padded_shape(role, operand.shape, whole)
        operands[role] = unexpanded(operand) if isinstance(operand, np.ndarray) else operand
    return operands


def may_be_masked(x: Operand) -> bool:
    return isinstance(x, da.Array) and isinstance(x._meta, np.ma.MaskedArray)


def sample_of(operand: Operand) -> Source:
    """At most one element, of the same kind, on which a server can judge a request."""
    shape = tuple(min(size, 1) for size in operand.shape)
    if isinstance(operand, da.Array):
        return np.zeros(shape, operand.dtype)
    return _part(operand, (0,) * len(shape), shape)


def _part(whole: JoinedFiles | Source, origin: Shape, shape: Shape) -> Source:
    if isinstance(whole, JoinedFiles):
        return whole.part(origin, shape)
    sides = (slice(start, start + size) for start, size in zip(origin, shape, strict=True))
    key: tuple[slice | EllipsisType, ...] = (*sides, ...)
    return whole[key]


class Parts:
    """The keys under which a graph has a tensor's part for each block of the input.

    Along an axis that it is broadcast over, all blocks share one part.
    """

    def __init__(self, whole: Operand, chunks: Chunks, name: str) -> None:
        self._name = name
        self._first = len(chunks) - len(whole.shape)
        own = zip(whole.shape, chunks[self._first :], strict=True)
        self._chunks = tuple(sizes if size == sum(sizes) else (1,) for size, sizes in own)
        if isinstance(whole, da.Array) and whole.chunks != self._chunks:
            whole = whole.rechunk(self._chunks)
        self._whole = whole
        # What the graph needs for those keys.
        self.collections: list[Any] = [whole] if isinstance(whole, da.Array) else []
        self.tasks: dict[Any, Source] = {}
        self._keys: Any = whole.__dask_keys__() if isinstance(whole, da.Array) else None

    def key_for(self, block: Sequence[Cut]) -> Any:
        own = zip(self._chunks, block[self._first :], strict=True)
        cuts = [Cut(0, 0, 1) if sizes == (1,) else cut for sizes, cut in own]
        numbers = [cut.number for cut in cuts]
        if isinstance(self._whole, da.Array):
            return functools.reduce(operator.getitem, numbers or [0], self._keys)
        key = (self._name, 0, *numbers)
        if key not in self.tasks:
            origin, shape = tuple(cut.start for cut in cuts), tuple(cut.size for cut in cuts)
            self.tasks[key] = _part(self._whole, origin, shape)
        return key
