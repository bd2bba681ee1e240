"""Turns a NumPy array into the bytes of the wire."""

import math
from collections.abc import Iterator

import numpy as np

from sumac import _pb as pb
from sumac._types import Array, dtype_to_wire, quantization_to_wire


def describe(array: Array, quantization: tuple[float, int] | None) -> pb.Tensor:
    """The array's message, without its elements."""
    return pb.Tensor(
        dtype=dtype_to_wire(array.dtype, "the input's dtype"),
        shape=array.shape,
        quantization=quantization_to_wire(quantization),
    )


def memory_order(array: Array) -> list[int]:
    """The axes from the longest stride to the shortest; those that take no step stay in place."""
    stepping = [i for i in range(array.ndim) if array.shape[i] > 1 and array.strides[i] != 0]
    by_stride = iter(sorted(stepping, key=lambda i: -abs(array.strides[i])))
    return [next(by_stride) if i in stepping else i for i in range(array.ndim)]


def little_endian(array: Array) -> Array:
    return array.astype(array.dtype.newbyteorder("<")) if array.dtype.byteorder == ">" else array


def wire_bytes(array: Array) -> memoryview:
    """The elements, row-major and little-endian. Copies them only if they lie otherwise."""
    return np.ascontiguousarray(little_endian(array)).reshape(-1).view(np.uint8).data


def pieces(array: Array, most: int) -> Iterator[memoryview]:
    """The same bytes in pieces of at most `most`, copying no more than one piece at a time."""
    if array.size == 0:
        return
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    transposed = memory_order(array) != list(range(array.ndim))
    elements = max(most // array.itemsize, 1)
    # Cut along the outermost axis of which one index fits in a piece.
    axis = next(i for i in range(array.ndim) if math.prod(array.shape[i + 1 :]) <= elements)
    step = elements // math.prod(array.shape[axis + 1 :])
    for outer in np.ndindex(array.shape[:axis]):
        for start in range(0, array.shape[axis], step):
            block = array[(*outer, slice(start, start + step))]
            # Reading in memory order, and transposing in the cache, fetches each line only once.
            yield wire_bytes(block.copy(order="K") if transposed else block)
