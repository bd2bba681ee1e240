"""Turns a reduction in NumPy's terms into a message, and its reply into arrays. Makes no calls."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Self, Unpack

import numpy as np

from sumac import _arrays, _bins
from sumac import _pb as pb
from sumac._axes import axes_of
from sumac._decoding import Decoding, decoding_to_wire
from sumac._errors import FailedPreconditionError, InvalidArgumentError
from sumac._handles import FileTensor, StoredTensor, name_in_request, picked_axes
from sumac._masks import gaps_of
from sumac._operands import (
    ROLES,
    Role,
    Source,
    and_not,
    as_source,
    name_operand,
    operands_in,
    send_operand,
)
from sumac._options import Input, Options, check_names, op_names, options_to_wire, real_numbers
from sumac._results import Result, Results, results_from_wire
from sumac._templates import Template, find_template, keep_template, likeness_of
from sumac._types import Array, Axis, Shape

# Beyond this, transposing an input costs more than sending it. Smaller ones go row-major, and so
# give the same bits in every layout.
_TRANSPOSE_BYTES = 1 << 20
# Stands for a size that only the server knows. Such a reply is streamed.
UNKNOWN_SIZE = 1 << 62
# What a batch item or one of its results takes beside its shape and elements.
_ITEM_BYTES = 32


class Request:
    """One reduction, checked but not sent: the arguments of `Client.reduce`, for `Client.batch`.

    It refers to the input's memory, and copies none.
    """

    _template: Template | None

    def __init__(
        self, x: Input, ops: str | Iterable[str], axis: Axis = None, **options: Unpack[Options]
    ) -> None:
        likeness = None
        if type(x) is np.ndarray and x.nbytes <= _TRANSPOSE_BYTES and type(self) is Request:
            likeness = likeness_of(x, ops, axis, options)
            if (template := find_template(likeness)) is not None:
                self.__dict__ = attributes = template.attributes.copy()
                attributes["_source"], attributes["_arrays"] = x, {None: x}
                return
        check_names(options, Options.__optional_keys__)
        self._ops = op_names(ops)
        self._source = source = as_source(x)
        dims = source.dims if isinstance(source, FileTensor) else None
        self._axes = axes_of(axis, options.get("windows"), source.ndim, dims)
        self._build(options)
        if likeness is not None:
            self._template = Template(vars(self), self._message, self._arrays[None].nbytes)
            keep_template(likeness, self._template)

    def _with(self, **changes: Unpack[Options]) -> Self:
        changed = copy.copy(self)
        changed._build(self._options | changes)
        return changed

    def _build(self, options: Options) -> None:
        self._options = options
        self._template = None
        self._message = options_to_wire(self._ops, options)
        # The server keeps the reduced axes, so that `_results` can undo any order of them.
        self._message.keep_dims = True
        self._edges = _bins.edges_of(options)
        if self._edges is not None:
            self._message.bins.extend(self._edges.tolist())
        self._scalar_q = (q := options.get("q")) is not None and not real_numbers("q", q).ndim
        operands = operands_in(options, self._source.shape)
        self._uses_store = any(
            isinstance(each, StoredTensor) for each in (self._source, *operands.values())
        )

        # The message is not final while one of these two is set. `Call` then asks for what is
        # lacking, and builds another request.
        self._lacks_range = _bins.lacks_range(options)
        self._where_to_fetch: StoredTensor | FileTensor | None = None
        if isinstance(self._source, np.ndarray) and (gaps := gaps_of(self._source)) is not None:
            where = operands.get("where")
            if isinstance(where, StoredTensor | FileTensor):
                self._where_to_fetch = where
            else:
                operands["where"] = and_not(where, gaps)

        self._add_tensors(operands)
        self._message.axes.extend(self._places[i] for i in self._axes.reduced)
        for axis, size in self._axes.windows.items():
            self._message.windows.add(axis=self._places[axis], size=size)

        dtype = options.get("dtype")
        widest = 16 if self._source.dtype.kind == "c" or dtype is not None else 8
        # A bound.
        self._result_bytes = self._count_results() * widest
        self._bytes = self._bytes_with(sum(array.nbytes for array in self._arrays.values()))
        # The same in a batch, where each result repeats about what the request says of the input.
        head = self._message.ByteSize() + _ITEM_BYTES
        self._item_bytes = self._bytes + head * (len(self._ops) + 1)
        # By op and the shape in the reply: the order of axes, and the shape, that the caller gets.
        self._layouts: dict[tuple[str, Shape], tuple[list[int], Shape]] = {}

    def _bytes_with(self, to_send: int) -> int:
        """The request's bytes or a bound on the results', whichever is more."""
        numbers = len(self._message.q) + len(self._message.bins)
        return max(to_send + 8 * numbers, self._result_bytes)

    def _add_tensors(self, operands: dict[Role, Source]) -> None:
        source, message = self._source, self._message
        # For each of the message's axes, the caller's.
        order = list(range(source.ndim))
        if isinstance(source, np.ndarray) and all(
            isinstance(operand, np.ndarray) for operand in operands.values()
        ):
            order = self._order_to_send(source)
        # For each of the caller's axes, the message's.
        self._places = [order.index(i) for i in range(source.ndim)]

        # The elements to send, by the field that they are of, in the order of a stream.
        self._arrays: dict[Role | None, Array] = {}
        for role in ROLES:
            operand = operands.get(role)
            if isinstance(operand, np.ndarray):
                self._arrays[role] = send_operand(role, operand, order, getattr(message, role))
            elif operand is not None:
                name_operand(operand, getattr(message, role))

        quantization = self._options.get("quantization")
        if isinstance(source, np.ndarray):
            self._arrays[None] = np.asarray(source).transpose(order)
            message.tensor.CopyFrom(_arrays.describe(self._arrays[None], quantization))
        elif quantization is not None:
            raise InvalidArgumentError("quantization is for a sent array; give it to put instead")
        else:
            name_in_request(source, message)
            picked = picked_axes(source)
            if self._drops_picked_axes(operands):
                message.dropped_axes.extend(picked)
            else:
                self._places = [i for i in range(len(source.selection)) if i not in picked]

    def _drops_picked_axes(self, operands: dict[Role, Source]) -> bool:
        """Only where they would be in the way, since an older server cannot."""
        return bool(operands)

    def _order_to_send(self, array: Array) -> list[int]:
        """Sends a large array as it lies in memory, unless that would renumber an arg."""
        if array.nbytes > _TRANSPOSE_BYTES:
            order, axes = _arrays.memory_order(array), self._axes.reduced
            renumbers = tuple(i for i in order if i in axes) != axes
            if not (renumbers and {"argmin", "argmax"}.intersection(self._ops)):
                return order
        return list(range(array.ndim))

    def _count_results(self) -> int:
        """A bound on the elements of all results together."""
        message = self._message
        outputs = math.prod(self._axes.result_shape(self._source.shape, keepdims=False))
        return (
            self._count_groups() * outputs * (len(self._ops) + len(message.q) + len(message.bins))
        )

    def _count_groups(self) -> int:
        if not self._message.HasField("groups"):
            return 1
        if self._message.HasField("group_count"):
            return self._message.group_count
        labels = self._arrays.get("groups")
        if labels is None or labels.dtype.kind not in "iu" or labels.nbytes > _TRANSPOSE_BYTES:
            return UNKNOWN_SIZE
        return int(labels.max(initial=0)) + 1

    def _results(self, response: pb.ReduceResponse, data: Sequence[Array] | None = None) -> Results:
        results = results_from_wire(self._ops, response, data)
        for op in self._ops:
            results[op] = self._in_callers_shape(op, results[op])
        results.edges = self._edges
        return results

    def _add_to_batch(self, parts: list[bytes]) -> None:
        """The parts of all requests, joined, are a ReduceBatchRequest."""
        if (template := self._template) is not None:
            data = _arrays.little_endian(self._arrays[None]).tobytes()
            if len(data) == template.size:
                parts += template.item_head, data
                return
        batch = pb.ReduceBatchRequest(requests=[self._message])
        add_elements(self._arrays, batch.requests[0])
        parts.append(batch.SerializeToString())

    def _results_in_batch(self, response: pb.ReduceResponse) -> Results:
        if (template := self._template) is None:
            return self._results(response)
        if (results := template.results(response)) is None:
            template.learn(results := self._results(response))
        return results

    def _in_callers_shape(self, op: str, array: Array) -> Result:
        key = op, array.shape
        if key not in self._layouts:
            self._layouts[key] = self._layout(op, array)
        order, shape = self._layouts[key]
        array = array.transpose(order).reshape(shape)
        return array if shape else array[()]

    def _layout(self, op: str, array: Array) -> tuple[list[int], Shape]:
        # The input's axes lie between those of groups and quantiles, and that of bins.
        first = self._message.HasField("groups") + (op == "quantile")
        end = array.ndim - (op == "histogram")
        own = [first + place for place in self._places]
        order = [*own, *(i for i in range(first, end) if i not in own)]
        kept = self._axes.result_shape(self._source.shape, keepdims=True)
        expected = (*kept, *[1] * (len(order) - len(own)))
        if len(order) != end - first or tuple(array.shape[i] for i in order) != expected:
            raise FailedPreconditionError("the file has changed its shape; make a new handle")
        shape = (
            *array.shape[: first - (op == "quantile" and self._scalar_q)],
            *self._axes.result_shape(self._source.shape, bool(self._options.get("keepdims"))),
            *array.shape[end:],
        )
        return [*range(first), *order, *range(end, array.ndim)], shape


def tensor_in(message: pb.ReduceRequest, role: Role | None) -> pb.Tensor:
    tensor: pb.Tensor = (message if role is None else getattr(message, role)).tensor
    return tensor


def add_elements(arrays: Mapping[Role | None, Array], message: pb.ReduceRequest) -> None:
    for role, array in arrays.items():
        tensor_in(message, role).data = _arrays.little_endian(array).tobytes()


def elements_request(handle: object, decoding: Decoding | None) -> pb.GetTensorRequest:
    if not isinstance(handle, StoredTensor | FileTensor):
        raise TypeError(f"get takes a handle, not {type(handle).__name__}")
    request = pb.GetTensorRequest(
        decoding=decoding_to_wire(decoding), dropped_axes=picked_axes(handle)
    )
    name_in_request(handle, request)
    return request
