"""Lays a reduction out as Dask tasks: one for each block, and trees that merge their states."""

import collections
import functools
import itertools
import operator
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from sumac._types import DType
from sumac.dask._cuts import Chunks, spans_of
from sumac.dask._job import Job, Place
from sumac.dask._operands import Operand, Parts

# Bounds the states that a task holds at once, and keeps the tree of a million blocks 7 deep.
_FAN_IN = 8


def lay_out(job: Job, tensors: Iterable[Operand], chunks: Chunks) -> dict[str, da.Array]:
    """The lazy result of each op.

    `tensors` are the input and then the job's operands. The input is cut into `chunks`, and has
    elements, though some of its blocks may have none.
    """
    token = uuid.uuid4().hex
    parts = [Parts(each, chunks, f"sumac-part-{i}-{token}") for i, each in enumerate(tensors)]
    spans = spans_of(chunks, job.axes)
    tasks: dict[Any, Any] = {}
    # Each kind of task counts its own turns, so that every server gets its share of the blocks.
    turns: collections.Counter[str] = collections.Counter()

    def add(step: Callable[..., object], keys: list[Any], *arguments: object) -> Any:
        name = f"sumac-{step.__name__}-{token}"
        turn = turns[name]
        turns[name] += 1
        tasks[name, turn] = (functools.partial(step, turn, *arguments), *keys)
        return name, turn

    # For each block of the results, in row-major order, the task that gives it.
    roots = []
    for span in itertools.product(*spans):
        blocks = list(itertools.product(*span))
        start = job.reduce if len(blocks) == 1 else job.partial
        whole = Place.of(span)
        level = [
            add(
                start,
                [each.key_for(block) for each in parts],
                Place.of([[c] for c in block]),
                whole,
            )
            for block in blocks
        ]
        while len(level) > _FAN_IN:
            level = [add(job.merge, level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        roots.append(level[0] if len(blocks) == 1 else add(job.finish, level))

    for each in parts:
        tasks |= each.tasks
    inputs = [collection for each in parts for collection in each.collections]
    shared = f"sumac-states-{token}"
    graph = HighLevelGraph.from_collections(shared, tasks, inputs)
    kept = tuple(
        (1,)
        if axis in job.axes.reduced
        else tuple(
            -(-sum(cut.size for cut in run) // job.axes.windows.get(axis, 1)) for run in runs
        )
        for axis, runs in enumerate(spans)
        if axis not in job.axes.reduced or job.options.get("keepdims")
    )
    results = {}
    for op, form in job.results.items():
        own = (*((size,) for size in form.before), *kept, *((size,) for size in form.after))
        results[op] = _result(op, f"sumac-{op}-{token}", own, form.dtype, graph, shared, roots)
    return results


def _result(
    op: str,
    name: str,
    chunks: Chunks,
    dtype: DType,
    graph: HighLevelGraph,
    shared: str,
    roots: list[Any],
) -> da.Array:
    """Picks `op` from the results of `roots`, which are in the layer `shared` of `graph`."""
    # With query planning an array cannot be made of a graph, except as Dask persists one. There
    # `empty` takes no name, so only the second step makes the keys this result's own.
    like = da.empty(tuple(map(sum, chunks)), chunks=chunks, dtype=dtype).map_blocks(
        np.copy, name=name, dtype=dtype, meta=np.empty((0,) * len(chunks), dtype)
    )
    rebuild, arguments = like.__dask_postpersist__()
    layer: dict[Any, Any] = {
        key: (operator.itemgetter(op), root)
        for key, root in zip(flatten(like.__dask_keys__()), roots, strict=True)
    }
    whole = HighLevelGraph(
        {**graph.layers, like.name: layer}, {**graph.dependencies, like.name: {shared}}
    )
    result: da.Array = rebuild(whole, *arguments)
    return result
