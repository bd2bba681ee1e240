"""Saved states, and the request that asks for one. Makes no calls."""

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Self, SupportsIndex, TypeAlias, Unpack

import numpy as np

from sumac import _pb as pb
from sumac import _types
from sumac._errors import InvalidArgumentError, bad_reply
from sumac._operands import Role, Source
from sumac._options import Input, Options
from sumac._request import UNKNOWN_SIZE, Request
from sumac._results import Results, results_from_wire
from sumac._types import Array, Axis

Bytes: TypeAlias = bytes | bytearray | memoryview

# Bounds on a state's head, and on what one op keeps for one result.
_HEAD_BYTES = 4096
_BYTES_PER_RESULT = 80


class State:
    """A reduction that is not finished. `bytes(state)` can be saved, and opens in later releases.

    `Client.partial` makes one, `merge` joins several, and `finish` gives their results.
    """

    __slots__ = ("_data", "_scalar_q_axis")

    def __init__(self, data: Array, scalar_q_axis: int | None = None) -> None:
        self._data = data
        # The axis that the quantile loses because `q` was a scalar. The bytes do not hold it.
        self._scalar_q_axis = scalar_q_axis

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


def listed_states(states: States) -> tuple[list[Array], int | None]:
    """The bytes of each, and the axis of a scalar `q` if any of them remembers one."""
    listed = [states] if isinstance(states, State | Bytes) else list(states)
    if not listed:
        raise InvalidArgumentError("states is empty; give at least one")
    opened = [state if isinstance(state, State) else State.from_bytes(state) for state in listed]
    axes = (state._scalar_q_axis for state in opened if state._scalar_q_axis is not None)
    return [state._data for state in opened], next(axes, None)


def state_results(response: pb.ReduceResponse, data: Sequence[Array] | None) -> Results:
    """Of a reply whose one result is a state."""
    return results_from_wire(["state"], response, data)


def finished_results(
    response: pb.ReduceResponse, data: Sequence[Array], scalar_q_axis: int | None
) -> Results:
    if not _types.OP_NAMES.keys() >= set(response.ops):
        raise bad_reply("has an op that this client does not know; upgrade it")
    results = results_from_wire([_types.OP_NAMES[op] for op in response.ops], response, data)
    if scalar_q_axis is not None:
        results["quantile"] = results["quantile"].squeeze(scalar_q_axis)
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
        self._partial = pb.Partial()
        if origin is not None and whole_shape is not None:
            self._partial.place.SetInParent()
            self._partial.place.origin.extend(map(operator.index, origin))
            self._partial.place.whole_shape.extend(map(operator.index, whole_shape))
        elif origin is not None or whole_shape is not None:
            raise InvalidArgumentError("origin and whole_shape go together; give both or neither")
        super().__init__(x, ops, axis, **options)
        if self._lacks_range:
            raise InvalidArgumentError("a state's bins need a range, so that all parts agree")

    def _build(self, options: Options) -> None:
        if isinstance(self._source, np.ma.MaskedArray) and options.get("where") is None:
            # So that the state of a part without gaps merges with that of a part with some.
            options = options | {"where": True}
        super()._build(options)
        self._message.keep_dims = bool(options.get("keepdims"))
        self._message.partial.CopyFrom(self._partial)
        self._result_bytes = self._count_results() * _BYTES_PER_RESULT + _HEAD_BYTES
        if self._axes.windows or "quantile" in self._ops or self._edges is not None:
            self._result_bytes = UNKNOWN_SIZE
        self._bytes = max(self._bytes, self._result_bytes)

    def _drops_picked_axes(self, operands: dict[Role, Source]) -> bool:
        return True

    def _order_to_send(self, array: Array) -> list[int]:
        return list(range(array.ndim))

    def _results(self, response: pb.ReduceResponse, data: Sequence[Array] | None = None) -> Results:
        return state_results(response, data)

    def _state(self, results: Results) -> State:
        q_axis = int(self._message.HasField("groups")) if self._scalar_q else None
        return State(results["state"], q_axis)
