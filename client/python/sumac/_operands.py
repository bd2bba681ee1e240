"""The tensors that go with an input: `weights`, `where`, `minus` and `groups`."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np

from sumac import _arrays
from sumac import _pb as pb
from sumac._decoding import decoding_to_wire
from sumac._errors import InputError, InvalidArgumentError
from sumac._handles import FileTensor, StoredTensor, name_in_request
from sumac._inputs import as_array
from sumac._masks import gaps_of, with_marks, without_labels
from sumac._types import Array, Shape, dtype_to_wire

Role: TypeAlias = Literal["weights", "where", "minus", "groups"]
# An input or an operand, once it has been converted. An array may be masked.
Source: TypeAlias = Array | StoredTensor | FileTensor

# In the order in which a stream carries them.
ROLES: tuple[Role, ...] = ("weights", "where", "minus", "groups")


def as_source(x: object) -> Source:
    return x if isinstance(x, StoredTensor | FileTensor) else as_array(x)


def as_operand(role: Role, given: object) -> Source:
    try:
        return as_source(given)
    except InputError as error:
        raise InputError(f"{role}: {error}") from None


def padded_shape(role: Role, shape: Shape, whole: Shape) -> Shape:
    """An operand's shape, with as many axes as the input's, to which it must broadcast."""
    padded = (1,) * (len(whole) - len(shape)) + shape
    if len(padded) > len(whole) or any(n not in (1, m) for n, m in zip(padded, whole, strict=True)):
        raise InvalidArgumentError(
            f"{role} has the shape {shape}, which does not broadcast to {whole}; "
            "axes are matched from the last, so add some of size 1 with None"
        )
    return padded


def operands_in(options: Mapping[str, object], whole: Shape) -> dict[Role, Source]:
    """Those that are given, in the order of `ROLES`, each with as many axes as the input."""
    operands: dict[Role, Source] = {}
    for role in ROLES:
        if options.get(role) is not None:
            operand = as_operand(role, options[role])
            added = len(padded_shape(role, operand.shape, whole)) - operand.ndim
            operand = operand[(*[None] * added, ...)]
            operands[role] = unexpanded(operand) if isinstance(operand, np.ndarray) else operand
    return operands


def unexpanded(array: Array) -> Array:
    """Undoes `numpy.broadcast_to`, but keeps the number of axes."""
    layers = [array] if gaps_of(array) is None else [array, np.ma.getmaskarray(array)]
    steps = (any(layer.strides[axis] for layer in layers) for axis in range(array.ndim))
    return array[(*(slice(None) if step else slice(1) for step in steps), ...)]


def and_not(where: Array | None, gaps: Array) -> Array:
    """A `where` that also leaves out the input's gaps."""
    if where is None:
        return np.asarray(~gaps)
    if where.dtype.kind not in "biu":
        raise InvalidArgumentError(f"where is {where.dtype}; give bools")
    return np.asarray(np.logical_and(np.ma.filled(where, 0), ~gaps))


def send_operand(role: Role, operand: Array, order: Sequence[int], message: pb.Operand) -> Array:
    """Describes it with its axes in `order`, and gives the elements to send.

    A gap becomes the value that leaves an element out, so that no operand has to grow.
    """
    values, gaps = np.asarray(operand), gaps_of(operand)
    dtype_to_wire(values.dtype, f"the dtype of {role}")
    if role == "minus":
        values, decoding = with_marks(operand)
        message.MergeFrom(pb.Operand(decoding=decoding_to_wire(decoding)))
    elif gaps is not None and role == "groups":
        values = without_labels(values, gaps)
    elif gaps is not None:
        values = values.copy()
        values[gaps] = 0
    message.tensor.CopyFrom(_arrays.describe(values.transpose(order), None))
    return values.transpose(order)


def name_operand(operand: StoredTensor | FileTensor, message: pb.Operand) -> None:
    name_in_request(operand, message)
    message.shape.extend(operand.shape)
