"""Puts a masked array's gaps in a form that a server takes."""

import numpy as np

from sumac._decoding import Decoding, decoded_dtype
from sumac._errors import InputError
from sumac._types import Array, dtype_to_wire

# The bits of the NaN that matches only itself among `missing`, by the size of the float.
_MARKS = {4: 0x7FD5A3AC, 8: 0x7FFAB47580000000}


def gaps_of(array: Array) -> Array | None:
    """True where it is masked; None if it is nowhere."""
    return np.ma.getmaskarray(array) if np.ma.is_masked(array) else None


def with_marks(array: Array) -> tuple[Array, Decoding | None]:
    """Plain codes, and if there are gaps, a decoding in which just those are missing."""
    values, gaps = np.asarray(array), gaps_of(array)
    if gaps is None:
        return values, None
    if values.dtype.kind == "c":
        raise InputError("complex numbers cannot be missing; give the mask as where instead")
    dtype_to_wire(values.dtype, "the input's dtype")
    codes = values.astype(decoded_dtype(values.dtype).newbyteorder("="))
    if codes.dtype.kind == "f":
        codes.view(f"u{codes.itemsize}")[gaps] = _MARKS[codes.itemsize]
        return codes, Decoding(missing=float(np.uint64(_MARKS[8]).view(np.float64)))
    codes[gaps] = unused = _unused_integer(codes)
    return codes, Decoding(missing=unused)


def _unused_integer(codes: Array) -> int:
    """Of 64 bits, so that the first guess is all but certain."""
    guesses = np.random.default_rng(0)
    while True:
        guess = int(guesses.integers(1 << 62, 1 << 63))
        if not (codes == codes.dtype.type(guess)).any():
            return guess


def without_labels(groups: Array, gaps: Array) -> Array:
    """The labels, with a negative one in each gap."""
    if groups.dtype.kind == "u" and groups.itemsize == 8:
        # No signed dtype holds them all, but a label this high is refused either way.
        groups = np.minimum(groups, np.uint64(2**63 - 1)).astype(np.int64)
    labels = groups.astype(np.promote_types(groups.dtype, np.int8))
    labels[gaps] = -1
    return labels
