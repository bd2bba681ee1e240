"""A histogram's edges, from NumPy's `bins` and `range`."""

import math
from collections.abc import Mapping
from typing import cast

import numpy as np

from sumac._errors import InvalidArgumentError
from sumac._options import Options, real_numbers
from sumac._types import Array, DType

_MAX_BINS = 65_536

# Their results give the range of the data.
RANGE_OPS = ("min", "max", "count")
# The options that decide which values a histogram counts.
_CHOOSING = {"quantization", "decoding", "device", "absolute"}
_CHOOSING |= {"weights", "where", "minus", "groups", "group_count"}


def lacks_range(options: Options) -> bool:
    """Whether the edges depend on the data."""
    bins = options.get("bins")
    return bins is not None and options.get("range") is None and not real_numbers("bins", bins).ndim


def edges_of(options: Options) -> Array | None:
    """Those of a number of bins with no range are from 0 to 1."""
    given, ends = options.get("bins"), options.get("range")
    bins = None if given is None else real_numbers("bins", given)
    if bins is None or bins.ndim:
        if ends is not None:
            raise InvalidArgumentError("range is for a number of bins; give one as bins")
        return None if bins is None else bins.astype(float)
    if bins.dtype.kind not in "iu" or not 1 <= bins <= _MAX_BINS:
        raise InvalidArgumentError(f"bins is {given!r}; use 1 to {_MAX_BINS}, or a list of edges")
    pair = real_numbers("range", (0, 1) if ends is None else ends).astype(float)
    if pair.shape != (2,) or not np.isfinite(pair).all() or pair[0] > pair[1]:
        raise InvalidArgumentError(f"range is {ends!r}; use two finite numbers, the lower first")
    low, high = pair.tolist()
    if low == high:
        low, high = low - 0.5, high + 0.5
    if math.isinf(high - low):
        return np.linspace(low / 2, high / 2, int(bins) + 1) * 2
    return np.linspace(low, high, int(bins) + 1)


def range_options(options: Options) -> Options:
    """Those with which to ask `RANGE_OPS` of all axes."""
    chosen = {name: value for name, value in options.items() if name in _CHOOSING}
    return cast(Options, chosen | {"skip_nan": True, "dtype": np.float64})


def range_of(results: Mapping[str, Array], dtype: DType) -> tuple[float, float]:
    """From the results of `RANGE_OPS` on an input of `dtype`, which may have one for each group."""
    least, greatest, count = (np.ravel(results[op]) for op in RANGE_OPS)
    if not count.any():
        return 0, 1
    low, high = float(least[count > 0].min()), float(greatest[count > 0].max())
    if math.isinf(low) or math.isinf(high):
        raise InvalidArgumentError(f"the elements run from {low} to {high}; give a finite range")
    if dtype.kind in "iu" and max(-low, high) >= 2**53:
        # They may have been rounded inwards.
        return math.nextafter(low, -math.inf), math.nextafter(high, math.inf)
    return low, high
