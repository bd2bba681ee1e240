"""Lays a reduction out as Dask tasks: one for each block, and trees that merge their states."""

import functools
import itertools
import operator
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from sumac._types import Shape
from sumac.dask._inputs import JoinedFiles
from sumac.dask._job import Job

# Bounds the states that a task holds at once, and keeps the tree of a million blocks 7 deep.
_FAN_IN = 8


class _Cut(NamedTuple):
    """A block's extent along one axis."""

    number: int
    start: int
    size: int


def _cuts(sizes: Shape) -> list[_Cut]:
    starts = itertools.accumulate(sizes, initial=0)
    return [_Cut(i, start, n) for i, (start, n) in enumerate(zip(starts, sizes, strict=False)) if n]


def _nested_keys(x: da.Array) -> Any:
    """The key of each block, in lists as deep as `x` has axes."""
    keys = x.__dask_keys__()
    return keys if x.ndim else keys[0]


def lay_out(job: Job, x: da.Array | JoinedFiles) -> dict[str, da.Array]:
    """The lazy result of each op. `x` has elements, though some of its blocks may have none."""
    token = uuid.uuid4().hex
    cuts = [_cuts(sizes) for sizes in x.chunks]
    kept = [axis for axis in range(len(cuts)) if axis not in job.axes]
    tasks: dict[Any, Any] = {}
    keys: Any = None if isinstance(x, JoinedFiles) else _nested_keys(x)

    # For each block of the results, in row-major order: the tasks whose states make it up.
    trees: dict[tuple[_Cut, ...], list[Any]] = {}
    needs_states = any(len(cuts[axis]) > 1 for axis in job.axes)
    for turn, block in enumerate(itertools.product(*cuts)):
        numbers = [cut.number for cut in block]
        origin, shape = tuple(cut.start for cut in block), tuple(cut.size for cut in block)
        start = functools.partial(job.partial if needs_states else job.reduce, turn, origin, shape)
        key = (f"sumac-block-{token}", turn)
        if isinstance(x, JoinedFiles):
            tasks[key] = (functools.partial(start, x.block(numbers[x.axis], origin, shape)),)
        else:
            tasks[key] = (start, functools.reduce(operator.getitem, numbers, keys))
        trees.setdefault(tuple(block[axis] for axis in kept), []).append(key)

    def add(step: Callable[..., object], states: list[Any]) -> Any:
        key = (f"sumac-{step.__name__}-{token}", len(tasks))
        tasks[key] = (functools.partial(step, len(tasks)), *states)
        return key

    roots = []
    for level in trees.values():
        while len(level) > _FAN_IN:
            level = [add(job.merge, level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        roots.append(add(job.finish, level) if needs_states else level[0])

    shared = f"sumac-states-{token}"
    inputs: list[Any] = [x] if isinstance(x, da.Array) else []
    graph = HighLevelGraph.from_collections(shared, tasks, inputs)
    chunks = tuple(
        tuple(cut.size for cut in cuts[axis]) if axis in kept else (1,)
        for axis in range(len(cuts))
        if axis in kept or job.options.get("keepdims")
    )
    results = {}
    for op, dtype in job.results.items():
        # With query planning an array cannot be made of a graph, except as Dask persists one. There
        # `empty` takes no name, so only the second step makes the keys this result's own.
        like = da.empty(tuple(map(sum, chunks)), chunks=chunks, dtype=dtype).map_blocks(
            np.copy,
            name=f"sumac-{op}-{token}",
            dtype=dtype,
            meta=np.empty((0,) * len(chunks), dtype),
        )
        rebuild, arguments = like.__dask_postpersist__()
        layer: dict[Any, Any] = {
            key: (operator.itemgetter(op), root)
            for key, root in zip(flatten(like.__dask_keys__()), roots, strict=True)
        }
        whole = HighLevelGraph(
            {**graph.layers, like.name: layer}, {**graph.dependencies, like.name: {shared}}
        )
        results[op] = rebuild(whole, *arguments)
    return results
