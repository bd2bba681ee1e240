"""The meaning of `axis` and `windows`, and the shape that they leave."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, cast

import numpy as np

from sumac._errors import InvalidArgumentError
from sumac._types import Axis, Shape, Windows

Dims: TypeAlias = tuple[str | None, ...]


class Axes(NamedTuple):
    """What a reduction does with the axes of its input. Each is a number from 0."""

    reduced: tuple[int, ...]
    windows: dict[int, int]

    def result_shape(self, shape: Shape, keepdims: bool) -> Shape:
        """Without the axes of groups, quantiles and bins."""
        return tuple(
            1 if i in self.reduced else -(-size // self.windows.get(i, 1))
            for i, size in enumerate(shape)
            if keepdims or i not in self.reduced
        )


def axes_of(axis: Axis, windows: Windows | None, rank: int, dims: Dims | None) -> Axes:
    """`dims` has the names of the axes, if the input is of a kind that has names."""

    def numbers(axis: Axis) -> tuple[int, ...]:
        return reduced_axes(axis if dims is None else numbered(axis, dims), rank)

    if windows is not None and not isinstance(windows, Mapping):
        raise TypeError(f"windows is {windows!r}; use a dict of sizes by axis, such as {{0: 4}}")
    axes = Axes(() if windows and axis is None else numbers(axis), {})
    for key, size in (windows or {}).items():
        if not isinstance(size, SupportsIndex) or operator.index(size) < 1:
            raise InvalidArgumentError(f"windows has the size {size!r}; use an integer from 1")
        named = numbers([key])
        if not named:
            raise InvalidArgumentError(f"windows has axis {key!r}, but the input is a scalar")
        if named[0] in axes.windows or named[0] in axes.reduced:
            raise InvalidArgumentError(f"axis {key!r} is named twice in windows and axis together")
        axes.windows[named[0]] = operator.index(size)
    return axes


def numbered(axis: Axis, dims: Dims) -> Axis:
    """Gives the numbers of the axes that `axis` has by name."""

    def number(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        if dims.count(item) != 1:
            raise InvalidArgumentError(f"axis is {item!r}, but the dimensions are {dims}")
        return dims.index(item)

    return [*map(number, axis)] if isinstance(axis, tuple | list) else number(axis)


def reduced_axes(axis: Axis, rank: int) -> tuple[int, ...]:
    """The axes that NumPy's `axis` names, in ascending order. A scalar ignores them."""
    if axis is None or rank == 0:
        return tuple(range(rank))
    several = isinstance(axis, Sequence) or np.ndim(cast(Any, axis)) > 0
    axes = set()
    for item in cast(Iterable[Any], axis if several else [axis]):
        if isinstance(item, bool) or not isinstance(item, SupportsIndex):
            raise TypeError(f"axis is {axis!r}; use None, an integer or a tuple of integers")
        index = operator.index(item)
        if not -rank <= index < rank:
            raise InvalidArgumentError(
                f"axis {index} is out of range for rank {rank}; use {-rank} to {rank - 1}"
            )
        axes.add(index % rank)
    return tuple(sorted(axes))
