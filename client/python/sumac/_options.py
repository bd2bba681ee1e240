"""The options of a reduction, and the fields of those that do not depend on its input."""

import operator
from collections.abc import Iterable, Mapping
from typing import Literal, SupportsIndex, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sumac import _pb as pb
from sumac import _types
from sumac._decoding import Decoding, decoding_to_wire
from sumac._errors import InvalidArgumentError
from sumac._handles import FileTensor, StoredTensor
from sumac._inputs import as_array
from sumac._types import Device, Windows

Input: TypeAlias = ArrayLike | StoredTensor | FileTensor
Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]


class CommonOptions(TypedDict, total=False):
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

    # The four operands, which broadcast to the input. An element of weight 0 is left out.
    weights: Input | None
    # Leaves out the elements where it is false.
    where: Input | None
    # Is taken from each element.
    minus: Input | None
    # Integer labels, each with results of its own along a new first axis. Negative ones have none.
    groups: Input | None
    # The size of that axis; by default the highest label and one.
    group_count: SupportsIndex | None
    # Cuts each of these axes into runs of that size, and reduces each run alone.
    windows: Windows | None
    # Takes the magnitude of each element, after `minus`.
    absolute: bool
    # Makes a result of fewer elements NaN.
    min_count: SupportsIndex | None


class Options(CommonOptions, total=False):
    """Those, and what `quantile` and `histogram` take."""

    # A share from 0 to 1, or a list of them, which adds an axis before the kept ones.
    q: ArrayLike | None
    # What a quantile is between two elements, as in NumPy.
    method: Method | None
    # Makes a quantile approximate, so that it takes one pass and has a state.
    relative_error: float | None
    # A histogram's edges, or a number of equal bins.
    bins: ArrayLike | None
    # The ends of those equal bins; by default the least and the greatest element.
    range: tuple[float, float] | None


def check_names(options: Mapping[str, object], known: Iterable[str]) -> None:
    """Python does not check the names in **options, and a misspelt one must not be ignored."""
    for name in options.keys() - known:
        raise TypeError(f"there is no option {name!r}; use {', '.join(sorted(known))}")


def op_names(ops: str | Iterable[str]) -> tuple[str, ...]:
    return (ops,) if isinstance(ops, str) else tuple(dict.fromkeys(ops))


def real_numbers(name: str, given: object) -> _types.Array:
    """An option that is one number or a list of them, with its own dtype."""
    array = as_array(given)
    if array.ndim > 1 or np.ma.is_masked(array) or not np.can_cast(array.dtype, np.float64):
        raise InvalidArgumentError(
            f"{name} is {given!r}; use a real number, or a flat list of them"
        )
    return np.asarray(array)


def _integer(name: str, given: SupportsIndex | None) -> int | None:
    if given is None:
        return None
    if not isinstance(given, SupportsIndex):
        raise TypeError(f"{name} is {given!r}; use an integer")
    return operator.index(given)


def options_to_wire(ops: Iterable[str], options: Options) -> pb.ReduceRequest:
    """A request without its input, axes, operands, windows and bins."""
    dtype, q, error = options.get("dtype"), options.get("q"), options.get("relative_error")
    return pb.ReduceRequest(
        ops=map(_types.op_to_wire, ops),
        noop_with_empty_axes=True,
        skip_nan=bool(options.get("skip_nan")),
        ddof=operator.index(options.get("ddof", 0)),
        result_dtype=None if dtype is None else _types.dtype_to_wire(dtype, "dtype"),
        result_quantization=_types.quantization_to_wire(options.get("result_quantization")),
        device=_types.device_to_wire(options.get("device")),
        decoding=decoding_to_wire(options.get("decoding")),
        group_count=_integer("group_count", options.get("group_count")),
        absolute=bool(options.get("absolute")),
        min_count=_integer("min_count", options.get("min_count")),
        q=None if q is None else real_numbers("q", q).astype(float).ravel().tolist(),
        method=_types.method_to_wire(options.get("method")),
        relative_error=None if error is None else float(error),
    )
