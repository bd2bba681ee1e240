"""Missing and packed values."""

import dataclasses
import operator
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from sumac import _pb as pb
from sumac._errors import InvalidArgumentError
from sumac._types import Array, DType


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    """Makes a tensor's elements codes, each of which is missing or means `code * scale + offset`.

    A missing one counts for nothing, while a NaN that is not missing still spoils a result.
    """

    # One code or several. NaN may be one.
    missing: float | Iterable[float] = ()
    # Codes beyond these are missing too.
    valid_min: float | None = None
    valid_max: float | None = None
    scale: float | None = None
    offset: float | None = None
    # First of all, reads the bits of integers as unsigned; or if False, as signed.
    unsigned: bool | None = None

    def __post_init__(self) -> None:
        several = isinstance(self.missing, Iterable) and getattr(self.missing, "ndim", 1) != 0
        codes = cast(Iterable[Any], self.missing if several else [self.missing])
        object.__setattr__(self, "missing", tuple(_number("missing", code) for code in codes))
        for name in "valid_min", "valid_max", "scale", "offset":
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _number(name, getattr(self, name)))


def _number(name: str, value: Any) -> int | float:
    """Keeps an integer exact."""
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} has {value!r}; use a number")
    try:
        return operator.index(value)
    except TypeError:
        return float(value)


def _field(name: str, code: float) -> str:
    """Of the three that a message has for each code."""
    if isinstance(code, float) or not -(1 << 63) <= code < 1 << 64:
        return name
    return f"int_{name}" if code < 1 << 63 else f"uint_{name}"


def decoding_to_wire(decoding: Decoding | None) -> pb.Decoding | None:
    if decoding is None:
        return None
    if not isinstance(decoding, Decoding):
        raise InvalidArgumentError(f"decoding is {decoding!r}; use a sumac.Decoding")
    message = pb.Decoding(scale=decoding.scale, offset=decoding.offset, unsigned=decoding.unsigned)
    for code in cast(Iterable[float], decoding.missing):
        getattr(message, _field("missing", code)).append(code)
    for name in "valid_min", "valid_max":
        if (bound := getattr(decoding, name)) is not None:
            setattr(message, _field(name, bound), bound)
    return message


def decoding_in(message: pb.FileTensorInfo | pb.StoredTensorInfo) -> Decoding | None:
    if not message.HasField("decoding"):
        return None
    fields: dict[str, Any] = {"missing": []}
    for field, value in message.decoding.ListFields():
        name = field.name.removeprefix("int_").removeprefix("uint_")
        fields[name] = [*fields[name], *value] if name == "missing" else value
    return Decoding(**fields)


def decoded_dtype(codes: DType) -> DType:
    """Of the values, if there is no scale or offset."""
    if codes.kind in "iu" and codes.itemsize == 8:
        return codes
    return np.dtype("f4" if codes.itemsize <= 2 or codes.name == "float32" else "f8")


def show_missing(values: Array, marks: pb.Decoding) -> Array:
    """Gives floats a plain NaN where they are missing, and masks integers."""
    if values.dtype.kind == "f":
        np.copyto(values, np.nan, where=np.isnan(values))
        return values
    codes = [*marks.int_missing, *marks.uint_missing]
    return np.ma.masked_equal(values, codes[0], copy=False) if codes else values
