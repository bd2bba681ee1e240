"""The names of ops, dtypes and devices, in Python and on the wire."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, cast

import ml_dtypes  # noqa: F401  Teaches NumPy the names of bfloat16 and the 8-bit floats.
import numpy as np
from numpy.typing import DTypeLike, NDArray

from sumac import _pb as pb
from sumac._errors import InvalidArgumentError, bad_reply

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
# A name is for a file's tensor.
Axis: TypeAlias = SupportsIndex | str | Sequence[SupportsIndex | str] | None
# The size of a run by axis, which is a number or a name.
Windows: TypeAlias = Mapping[Any, SupportsIndex]
Device: TypeAlias = Literal["cpu", "cuda"]


class Quantization(NamedTuple):
    """Makes each code of an int8, uint8 or int16 tensor mean `scale * (code - zero_point)`."""

    scale: float
    zero_point: int = 0


def names_of(enum: Any) -> dict[int, str]:
    """Spells OP_ABS_MAX as abs_max, and leaves out the value that means none."""
    return {number: name.partition("_")[2].lower() for name, number in enum.items() if number}


OP_NAMES = names_of(pb.Op)
# An older ml_dtypes lacks some.
DTYPE_NAMES = {number: name for number, name in names_of(pb.Dtype).items() if name in np.sctypeDict}
DEVICE_NAMES = names_of(pb.Device)
# Those that every server has. It never grows, since programs pass it to `reduce`.
OPS = tuple(name for number, name in OP_NAMES.items() if number <= pb.OP_COUNT_NONFINITE)
# Those, and the later ones.
KNOWN_OPS = tuple(OP_NAMES.values())

_OP_NUMBERS = {name: number for number, name in OP_NAMES.items()} | {"var": pb.OP_VARIANCE}
_DEVICE_NUMBERS = {name: number for number, name in DEVICE_NAMES.items()}
_METHOD_NUMBERS = {
    name.removeprefix("method_"): number for number, name in names_of(pb.QuantileMethod).items()
}
_DTYPES = {number: np.dtype(name) for number, name in DTYPE_NAMES.items()}
_DTYPE_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}


def _not_among(field: str, value: object, choices: Iterable[str]) -> InvalidArgumentError:
    return InvalidArgumentError(f"{field} is {value!r}; use one of {', '.join(choices)}")


def op_to_wire(name: str) -> pb.Op:
    if name not in _OP_NUMBERS:
        raise _not_among("an op", name, OP_NAMES.values())
    return cast("pb.Op", _OP_NUMBERS[name])


def device_to_wire(device: Device | None) -> pb.Device:
    if device is None:
        return pb.DEVICE_UNSPECIFIED
    if device not in _DEVICE_NUMBERS:
        raise _not_among("device", device, _DEVICE_NUMBERS)
    return cast("pb.Device", _DEVICE_NUMBERS[device])


def method_to_wire(method: str | None) -> pb.QuantileMethod:
    if method is None:
        return pb.QUANTILE_METHOD_UNSPECIFIED
    if method not in _METHOD_NUMBERS:
        raise _not_among("method", method, _METHOD_NUMBERS)
    return cast("pb.QuantileMethod", _METHOD_NUMBERS[method])


def dtype_to_wire(like: DTypeLike, field: str) -> pb.Dtype:
    dtype = np.dtype(like)
    number = _DTYPE_NUMBERS.get(dtype if dtype.isnative else dtype.newbyteorder())
    if number is None:
        raise _not_among(field, str(dtype), DTYPE_NAMES.values())
    return cast("pb.Dtype", number)


def dtype_from_wire(number: int) -> DType:
    if number not in _DTYPES:
        raise bad_reply(f"has dtype {number}, which this client does not know; upgrade it")
    return _DTYPES[number]


def quantization_to_wire(quantization: tuple[float, int] | None) -> pb.Quantization | None:
    if quantization is None:
        return None
    scale, zero_point = quantization
    return pb.Quantization(scale=float(scale), zero_point=operator.index(zero_point))
