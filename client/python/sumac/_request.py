"""Turns a reduction in NumPy's terms into a message, and its reply into arrays. Makes no calls."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sumac import _arrays, _types
from sumac import _pb as pb
from sumac._decoding import Decoding, decoding_to_wire
from sumac._errors import FailedPreconditionError, InvalidArgumentError, bad_reply
from sumac._handles import FileTensor, StoredTensor, name_in_request, numbered, picked_axes
from sumac._inputs import as_array
from sumac._types import Array, Axis, Device

Input: TypeAlias = ArrayLike | StoredTensor | FileTensor
# An array, or as in NumPy a scalar where no dimension is left.
Result: TypeAlias = Array | Any

# Beyond this, transposing an input costs more than sending it. Smaller ones go row-major, and so
# give the same bits in every layout.
_TRANSPOSE_BYTES = 1 << 20


class Options(TypedDict, total=False):
    """What any reduction takes, beside its input, its ops and `axis`."""

    # Leaves the reduced axes in the result, with size 1.
    keepdims: bool
    # Leaves NaNs out, as NumPy's nansum and its kin do.
    skip_nan: bool
    # The variance and std divide by n - ddof.
    ddof: int
    # The dtype of every result but those of any, all, the args and the counts.
    dtype: DTypeLike | None
    # Reads the elements of a sent array as codes: (scale, zero_point).
    quantization: tuple[float, int] | None
    # Leaves missing values out and unpacks the others, in place of a file's or stored tensor's own.
    decoding: Decoding | None
    # Gives codes in place of float32, for a quantized input.
    result_quantization: tuple[float, int] | None
    # Where to reduce; by default the server chooses.
    device: Device | None


def check_names(options: Mapping[str, object], known: Iterable[str]) -> None:
    """Python does not check the names in **options, and a misspelt one must not be ignored."""
    for name in options.keys() - known:
        raise TypeError(f"there is no option {name!r}; use {', '.join(sorted(known))}")


def op_names(ops: str | Iterable[str]) -> tuple[str, ...]:
    return (ops,) if isinstance(ops, str) else tuple(dict.fromkeys(ops))


class Results(dict[str, Result]):
    """The answers by op, and what the server says of the work."""

    device: str
    queue_seconds: float
    compute_seconds: float

    def __missing__(self, op: str) -> Result:
        # A state does not remember which of the two spellings it was asked for with.
        if op == "var" and "variance" in self:
            return self["variance"]
        raise KeyError(op)


class Request:
    """One reduction, checked but not sent: the arguments of `Client.reduce`, for `Client.batch`.

    It refers to the input's memory, and copies none.
    """

    def __init__(
        self, x: Input, ops: str | Iterable[str], axis: Axis = None, **options: Unpack[Options]
    ) -> None:
        check_names(options, Options.__optional_keys__)
        self._ops = op_names(ops)
        dtype = options.get("dtype")
        # The server keeps the reduced axes, so that `_results` can undo any order of them.
        self._message = pb.ReduceRequest(
            ops=map(_types.op_to_wire, self._ops),
            noop_with_empty_axes=True,
            keep_dims=True,
            skip_nan=bool(options.get("skip_nan")),
            ddof=operator.index(options.get("ddof", 0)),
            result_dtype=None if dtype is None else _types.dtype_to_wire(dtype, "dtype"),
            result_quantization=_types.quantization_to_wire(options.get("result_quantization")),
            device=_types.device_to_wire(options.get("device")),
            decoding=decoding_to_wire(options.get("decoding")),
        )
        source = x if isinstance(x, StoredTensor | FileTensor) else as_array(x)
        if isinstance(source, FileTensor):
            axis = numbered(axis, source.dims)
        axes = _types.reduced_axes(axis, source.ndim)
        self._shape = _types.result_shape(source.shape, axes, bool(options.get("keepdims")))

        # The elements to send, in the order of the message's axes.
        self._array: Array | None = None
        # For each of the caller's axes, the message's.
        self._places: Sequence[int]
        if isinstance(source, np.ndarray):
            order = self._order_to_send(source, axes)
            self._array = source.transpose(order)
            self._places = [order.index(i) for i in range(source.ndim)]
            self._message.tensor.CopyFrom(
                _arrays.describe(self._array, options.get("quantization"))
            )
        elif options.get("quantization") is not None:
            raise InvalidArgumentError("quantization is for a sent array; give it to put instead")
        else:
            name_in_request(source, self._message)
            self._places = [i for i, p in enumerate(source.selection) if isinstance(p, range)]
        self._message.axes.extend(self._places[i] for i in axes)
        self._kept_shape = _types.result_shape(source.shape, axes, keepdims=True)

        # The input's bytes or a bound on the results', whichever is more.
        widest = 16 if source.dtype.kind == "c" or dtype is not None else 8
        self._bytes = max(
            0 if self._array is None else self._array.nbytes,
            math.prod(self._shape) * len(self._ops) * widest,
        )

    def _order_to_send(self, array: Array, axes: tuple[int, ...]) -> list[int]:
        """Sends a large array as it lies in memory, unless that would renumber an arg."""
        if array.nbytes > _TRANSPOSE_BYTES:
            order = _arrays.memory_order(array)
            renumbers = tuple(i for i in order if i in axes) != axes
            if not (renumbers and {"argmin", "argmax"}.intersection(self._ops)):
                return order
        return list(range(array.ndim))

    def _whole_message(self) -> pb.ReduceRequest:
        if self._array is None:
            return self._message
        message = pb.ReduceRequest()
        message.CopyFrom(self._message)
        message.tensor.data = bytes(_arrays.wire_bytes(self._array))
        return message

    def _results(self, response: pb.ReduceResponse, data: Sequence[Array] | None = None) -> Results:
        results = results_from_wire(self._ops, response, data)
        for op in self._ops:
            results[op] = self._in_callers_shape(results[op])
        return results

    def _in_callers_shape(self, array: Array) -> Result:
        picked = [i for i in range(array.ndim) if i not in self._places]
        order = [*self._places, *picked]
        expected = (*self._kept_shape, *[1] * len(picked))
        if len(order) != array.ndim or tuple(array.shape[i] for i in order) != expected:
            raise FailedPreconditionError("the file has changed its shape; make a new handle")
        array = array.transpose(order).reshape(self._shape)
        return array if self._shape else array[()]


def results_from_wire(
    names: Sequence[str], response: pb.ReduceResponse, data: Sequence[Array] | None
) -> Results:
    """Arrays in the reply's shapes. `data` holds each result's bytes, if they came in a stream."""
    if len(response.results) != len(names):
        raise bad_reply(f"has {len(response.results)} results for {len(names)} ops")
    results = Results()
    results.device = _types.DEVICE_NAMES.get(response.device, "unknown")
    results.queue_seconds = response.queue_seconds
    results.compute_seconds = response.compute_seconds
    for i, (name, tensor) in enumerate(zip(names, response.results, strict=True)):
        raw = np.frombuffer(tensor.data, np.uint8).copy() if data is None else data[i]
        if raw.size != tensor_bytes(tensor):
            raise bad_reply(f"has {raw.size} bytes of {name}, not {tensor_bytes(tensor)}")
        results[name] = raw.view(_types.dtype_from_wire(tensor.dtype)).reshape(tensor.shape)
    return results


def elements_request(handle: object, decoding: Decoding | None) -> pb.GetTensorRequest:
    if not isinstance(handle, StoredTensor | FileTensor):
        raise TypeError(f"get takes a handle, not {type(handle).__name__}")
    request = pb.GetTensorRequest(
        decoding=decoding_to_wire(decoding), dropped_axes=picked_axes(handle)
    )
    name_in_request(handle, request)
    return request


def tensor_bytes(tensor: pb.Tensor) -> int:
    return math.prod(tensor.shape) * _types.dtype_from_wire(tensor.dtype).itemsize
