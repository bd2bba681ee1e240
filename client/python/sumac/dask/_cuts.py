"""Decides where an input is cut into the parts that the tasks reduce."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from sumac._axes import Axes
from sumac._types import Shape

# As a Dask array's: for each axis, the sizes of the blocks along it.
Chunks: TypeAlias = tuple[Shape, ...]


class Cut(NamedTuple):
    """A block's extent along one axis."""

    number: int
    start: int
    size: int


def sizes_of(length: int, step: int) -> Shape:
    return tuple(min(step, length - start) for start in range(0, length, step or 1)) or (0,)


def whole_chunks(most: int, chunk: int) -> int:
    """The most that is a multiple of `chunk`, but at least one."""
    return max(most // chunk, 1) * chunk


def spans_of(chunks: Chunks, axes: Axes) -> list[list[list[Cut]]]:
    """For each axis, the runs of blocks that share results. Empty blocks are left out.

    A reduced axis is one run, and a kept one has a run for each block. With windows, a run ends
    where a block and a window end together: blocks of 6 with windows of 4 make runs of two.
    """
    spans: list[list[list[Cut]]] = [[] for _ in chunks]
    for axis, sizes in enumerate(chunks):
        window = sum(sizes) if axis in axes.reduced else axes.windows.get(axis, 1)
        starts = itertools.accumulate(sizes, initial=0)
        for cut in map(Cut, itertools.count(), starts, sizes):
            if cut.size:
                if cut.start % window == 0:
                    spans[axis].append([])
                spans[axis][-1].append(cut)
    return spans


def without_states(chunks: Chunks, axes: Axes, grain: Sequence[int], most: int) -> Chunks:
    """Blocks that share no results, for an op that has no state.

    Each has all of the reduced axes, and whole windows. The other axes keep their cuts, and get
    more, at multiples of `grain`, while a block has over `most` elements.
    """
    cut = []
    for axis, sizes in enumerate(chunks):
        length, window = sum(sizes), axes.windows.get(axis, 1)
        inner = (end // window * window for end in itertools.accumulate(sizes) if end < length)
        ends = {0, length, *(() if axis in axes.reduced else inner)}
        cut.append(tuple(stop - start for start, stop in itertools.pairwise(sorted(ends))))
    for axis, sizes in enumerate(cut):
        largest = math.prod(map(max, cut))
        if axis not in axes.reduced and largest > most:
            unit = math.lcm(grain[axis], axes.windows.get(axis, 1))
            step = whole_chunks(max(sizes) * most // largest, unit)
            cut[axis] = tuple(part for size in sizes for part in sizes_of(size, step))
    return tuple(cut)
