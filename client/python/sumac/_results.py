"""Turns a reply into arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sumac import _pb as pb
from sumac import _types
from sumac._errors import bad_reply
from sumac._types import Array

# An array, or as in NumPy a scalar where no dimension is left.
Result: TypeAlias = Array | Any


class Phases(NamedTuple):
    """Where the time of a call went on the server, in seconds."""

    receive: float = 0
    queue: float = 0
    read: float = 0
    decode: float = 0
    compute: float = 0
    send: float = 0


def phases_from_wire(phases: pb.Phases) -> Phases:
    return Phases(*(getattr(phases, f"{name}_seconds") for name in Phases._fields))


class Results(dict[str, Result]):
    """The answers by op, and what the server says of the work."""

    device: str
    queue_seconds: float
    compute_seconds: float
    # Of the whole call, which for an item of a batch is the batch's.
    phases = Phases()
    # From `reduce` or a batch, if there is a histogram: the edges of its bins.
    edges: Array | None = None

    def __missing__(self, op: str) -> Result:
        # A state does not remember which of the two spellings it was asked for with.
        if op == "var" and "variance" in self:
            return self["variance"]
        raise KeyError(op)


def results_of_work(response: pb.ReduceResponse) -> Results:
    """What the reply says of the work, and no answers yet."""
    results = Results()
    results.device = _types.DEVICE_NAMES.get(response.device, "unknown")
    results.queue_seconds = response.queue_seconds
    results.compute_seconds = response.compute_seconds
    return results


def results_from_wire(
    names: Sequence[str], response: pb.ReduceResponse, data: Sequence[Array] | None
) -> Results:
    """Arrays in the reply's shapes. `data` holds each result's bytes, if they came in a stream."""
    if len(response.results) != len(names):
        raise bad_reply(f"has {len(response.results)} results for {len(names)} ops")
    results = results_of_work(response)
    if response.HasField("phases"):
        results.phases = phases_from_wire(response.phases)
    for i, (name, tensor) in enumerate(zip(names, response.results, strict=True)):
        dtype, shape = _types.dtype_from_wire(tensor.dtype), tensor.shape[:]
        raw = bytearray(tensor.data) if data is None else data[i].data
        if len(raw) != math.prod(shape) * dtype.itemsize:
            raise bad_reply(f"has {len(raw)} bytes of {name}, not {tensor_bytes(tensor)}")
        results[name] = np.ndarray(shape, dtype, raw)
    return results


def tensor_bytes(tensor: pb.Tensor) -> int:
    return math.prod(tensor.shape) * _types.dtype_from_wire(tensor.dtype).itemsize
