"""Lays a reduction out as Dask tasks: one for each block, and trees that merge their states."""

import functools
import itertools
import operator
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from sumac._request import Result
from sumac._types import Shape
from sumac.dask._blocks import Block, Job
from sumac.dask._inputs import JoinedFiles
from sumac.dask._rules import State, narrow, rule_for

States: TypeAlias = dict[str, State]

# Bounds the states that a merge holds at once, and keeps the tree of a million blocks 7 deep.
_FAN_IN = 8


class _Cut(NamedTuple):
    """A block's extent along one axis."""

    number: int
    start: int
    size: int


def _start(job: Job, turn: int, cuts: Sequence[_Cut], elements: object) -> States:
    rules = [rule_for(op, job) for op in job.results]
    origin, shape = tuple(cut.start for cut in cuts), tuple(cut.size for cut in cuts)
    block = Block(job, turn, origin, shape, elements, {op for r in rules for op in r.asks()})
    with np.errstate(all="ignore"):
        return {rule.op: rule.start(block) for rule in rules}


def _merge(job: Job, *parts: States) -> States:
    with np.errstate(all="ignore"):
        return {
            op: functools.reduce(rule_for(op, job).merge, (part[op] for part in parts))
            for op in job.results
        }


def _finish(job: Job, op: str, shape: Shape, states: States) -> Result:
    with np.errstate(all="ignore"):
        # As in Dask's own reductions, a result with no dimensions is a scalar.
        return narrow(op, rule_for(op, job).finish(states[op]), job).reshape(shape)[()]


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
    for turn, block in enumerate(itertools.product(*cuts)):
        numbers = [cut.number for cut in block]
        start = functools.partial(_start, job, turn, block)
        key = (f"sumac-block-{token}", turn)
        if isinstance(x, JoinedFiles):
            tasks[key] = (functools.partial(start, x.blocks[numbers[x.axis]]),)
        else:
            tasks[key] = (start, functools.reduce(operator.getitem, numbers, keys))
        trees.setdefault(tuple(block[axis] for axis in kept), []).append(key)

    merge = functools.partial(_merge, job)
    roots = []
    for level in trees.values():
        while len(level) > 1:
            groups = [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)]
            level = [(f"sumac-merge-{token}", len(tasks) + i) for i in range(len(groups))]
            tasks.update((key, (merge, *group)) for key, group in zip(level, groups, strict=True))
        roots.append(level[0])

    shared = f"sumac-states-{token}"
    inputs: list[Any] = [x] if isinstance(x, da.Array) else []
    graph = HighLevelGraph.from_collections(shared, tasks, inputs)
    chunks = tuple(
        tuple(cut.size for cut in cuts[axis]) if axis in kept else (1,)
        for axis in range(len(cuts))
        if axis in kept or job.options.get("keepdims")
    )
    places = list(zip(itertools.product(*chunks), roots, strict=True))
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
            key: (functools.partial(_finish, job, op, shape), root)
            for key, (shape, root) in zip(flatten(like.__dask_keys__()), places, strict=True)
        }
        whole = HighLevelGraph(
            {**graph.layers, like.name: layer}, {**graph.dependencies, like.name: {shared}}
        )
        results[op] = rebuild(whole, *arguments)
    return results
