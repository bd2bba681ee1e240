"""Saved states, and the request that asks for one. Makes no calls."""

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Self, SupportsIndex, TypeAlias, Unpack

import numpy as np

from sumac import _pb as pb
from sumac import _types
from sumac._errors import InvalidArgumentError, bad_reply
from sumac._request import Input, Options, Request, Results, results_from_wire
from sumac._types import Array, Axis

Bytes: TypeAlias = bytes | bytearray | memoryview

# Bounds on a state's head, and on what one op keeps for one result.
_HEAD_BYTES = 4096
_BYTES_PER_RESULT = 56


class State:
    """A reduction that is not finished. `bytes(state)` can be saved, and opens in later releases.

    `Client.partial` makes one, `merge` joins several, and `finish` gives their results.
    """

    __slots__ = ("_data",)

    def __init__(self, data: Array) -> None:
        self._data = data

    @classmethod
    def from_bytes(cls, data: Bytes) -> Self:
        """The state that gave these bytes. A server checks them when it merges or finishes it."""
        if not isinstance(data, Bytes):
            raise TypeError(f"a state is made of bytes, not of {type(data).__name__}")
        return cls(np.frombuffer(bytes(data), np.uint8))

    @property
    def nbytes(self) -> int:
        return self._data.size

    def __bytes__(self) -> bytes:
        return self._data.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and np.array_equal(self._data, other._data)

    def __hash__(self) -> int:
        # A state ends with its checksum.
        return hash(self._data[-4:].tobytes())

    def __sizeof__(self) -> int:
        return sys.getsizeof(object()) + self.nbytes

    def __repr__(self) -> str:
        return f"State({self.nbytes} bytes)"


States: TypeAlias = State | Bytes | Iterable[State | Bytes]


def state_arrays(states: States) -> list[Array]:
    listed = [states] if isinstance(states, State | Bytes) else list(states)
    if not listed:
        raise InvalidArgumentError("states is empty; give at least one")
    return [(s if isinstance(s, State) else State.from_bytes(s))._data for s in listed]


def state_results(response: pb.ReduceResponse, data: Sequence[Array] | None) -> Results:
    """Of a reply whose one result is a state."""
    return results_from_wire(["state"], response, data)


def finished_results(response: pb.ReduceResponse, data: Sequence[Array]) -> Results:
    if not _types.OP_NAMES.keys() >= set(response.ops):
        raise bad_reply("has an op that this client does not know; upgrade it")
    results = results_from_wire([_types.OP_NAMES[op] for op in response.ops], response, data)
    results.update({op: array[()] for op, array in results.items() if array.ndim == 0})
    return results


class PartialRequest(Request):
    """Its one result is called "state".

    States must merge whatever their parts' layouts, so the message has the caller's own axes.
    """

    def __init__(
        self,
        x: Input,
        ops: str | Iterable[str],
        axis: Axis,
        origin: Iterable[SupportsIndex] | None,
        whole_shape: Iterable[SupportsIndex] | None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(x, ops, axis, **options)
        message, places = self._message, list(self._places)
        message.keep_dims = bool(options.get("keepdims"))
        message.axes[:] = [places.index(place) for place in message.axes]
        message.partial.SetInParent()
        message.partial.dropped_axes.extend(
            i for i in range(len(message.slices)) if i not in places
        )
        if origin is not None and whole_shape is not None:
            message.partial.place.SetInParent()
            message.partial.place.origin.extend(map(operator.index, origin))
            message.partial.place.whole_shape.extend(map(operator.index, whole_shape))
        elif origin is not None or whole_shape is not None:
            raise InvalidArgumentError("origin and whole_shape go together; give both or neither")
        state_bytes = math.prod(self._shape) * len(self._ops) * _BYTES_PER_RESULT + _HEAD_BYTES
        self._bytes = max(self._bytes, state_bytes)

    def _order_to_send(self, array: Array, axes: tuple[int, ...]) -> list[int]:
        return list(range(array.ndim))

    def _results(self, response: pb.ReduceResponse, data: Sequence[Array] | None = None) -> Results:
        return state_results(response, data)
