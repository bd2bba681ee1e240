"""The messages of accumulators, in NumPy's terms. Makes no calls."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sumac import _arrays, _bins, _types
from sumac import _pb as pb
from sumac._decoding import Decoding, decoding_to_wire
from sumac._errors import InputError, InvalidArgumentError, bad_reply
from sumac._handles import FileTensor, StoredTensor
from sumac._inputs import as_array
from sumac._masks import with_marks
from sumac._operands import Role, send_operand, unexpanded
from sumac._options import Input, Options, check_names, op_names, options_to_wire
from sumac._request import add_elements, elements_request
from sumac._results import Results, results_from_wire
from sumac._types import Array, Axis

# One tensor, or several by name, such as a model's state dict.
Tensors: TypeAlias = Input | Mapping[str, Input]


class AccumulatedResults(Results):
    """The answers by op, or where the tensors have names, such a dict by name."""

    # Of the contributions that count in them, sorted.
    ids: list[str]
    total_weight: float


def _axis_number(axis: Any) -> int:
    if isinstance(axis, bool | str):
        raise TypeError(f"an accumulator's axis is {axis!r}; use an integer")
    return operator.index(axis)


def question_to_wire(
    ops: str | Iterable[str], axis: Axis, options: Options, operands: Mapping[Role, Array]
) -> pb.ReduceRequest:
    check_names(options, Options.__optional_keys__ - {"quantization"})
    if _bins.lacks_range(options):
        raise InvalidArgumentError("an accumulator's bins need a range, so that all senders agree")
    message = options_to_wire(op_names(ops), options)
    message.keep_dims = bool(options.get("keepdims"))
    for key, size in (options.get("windows") or {}).items():
        message.windows.add(axis=_axis_number(key), size=operator.index(size))
    message.noop_with_empty_axes = axis is not None or bool(message.windows)
    if axis is not None:
        several = isinstance(axis, tuple | list) or np.ndim(axis) > 0  # type: ignore[arg-type]
        message.axes.extend(map(_axis_number, axis if several else [axis]))  # type: ignore[arg-type]
    if (edges := _bins.edges_of(options)) is not None:
        message.bins.extend(edges.tolist())
    for role, given in operands.items():
        operand = unexpanded(given)
        if role == "weights" and operand.dtype.kind != "c":
            # The server multiplies them by a contribution's weight in their own precision.
            operand = operand.astype(np.float64)
        sent = send_operand(role, operand, range(operand.ndim), getattr(message, role))
        add_elements({role: sent}, message)
        if role == "groups" and not message.HasField("group_count") and sent.dtype.kind in "biu":
            message.group_count = max(int(sent.max()) + 1, 0) if sent.size else 0
    return message


def add_tensors(tensors: Tensors, message: pb.ContributeRequest) -> list[Array]:
    """Describes them, and gives the arrays whose elements follow the message."""
    named = tensors if isinstance(tensors, Mapping) else {"": tensors}
    arrays = []
    for name, x in named.items():
        if not isinstance(name, str) or (named is tensors and not name):
            raise InputError(f"a tensor has the name {name!r}; use text that is not empty")
        entry = message.tensors.add(name=name)
        if isinstance(x, StoredTensor | FileTensor):
            entry.source.CopyFrom(elements_request(x, None))
            continue
        try:
            given = as_array(x)
            array, marks = with_marks(given)
            entry.tensor.CopyFrom(_arrays.describe(array, None))
        except InvalidArgumentError as error:
            error.add_note(f"in the tensor {name!r}")
            raise
        # One that happens to have no gaps must be of the same kind as one that has some.
        if isinstance(given, np.ma.MaskedArray) and array.dtype.kind != "c":
            entry.MergeFrom(pb.NamedTensor(decoding=decoding_to_wire(marks or Decoding())))
        arrays.append(array)
    return arrays


def accumulated_results(
    response: pb.ReduceResponse, data: Sequence[Array], scalar_q_axis: int | None
) -> AccumulatedResults:
    if not _types.OP_NAMES.keys() >= set(response.ops):
        raise bad_reply("has an op that this client does not know; upgrade it")
    ops = [_types.OP_NAMES[op] for op in response.ops]
    keys = [f"{op} of {name}" for name in response.names for op in ops]
    flat = results_from_wire([*keys, "ids"], response, data)
    whole = AccumulatedResults()
    vars(whole).update(vars(flat))
    whole.ids = flat["ids"].tobytes().decode(errors="replace").split("\0")[:-1]
    whole.total_weight = response.accumulator.total_weight
    for name in response.names:
        own = whole.setdefault(name, Results()) if name else whole
        vars(own).update(vars(flat))
        for op in ops:
            array = flat[f"{op} of {name}"]
            if op == "quantile" and scalar_q_axis is not None:
                array = array.squeeze(scalar_q_axis)
            own[op] = array if array.ndim else array[()]
    return whole
