"""What a client does with a folder that it shares with its server. Makes no calls."""

import contextlib
import mmap
import os
import weakref
from collections.abc import Sequence
from typing import Self

import numpy as np
from google.protobuf.message import Message

from sumac import _pb as pb
from sumac import _ring
from sumac._errors import SumacError, bad_reply
from sumac._regions import Region, describe_place, new_region, region_of
from sumac._results import tensor_bytes
from sumac._streams import Messages, tensor_messages
from sumac._types import Array

# Up to this many bytes go sooner in a message.
LEAST_BYTES = 1 << 20
# No folder is as large as a result of unknown size claims to be.
_MOST_OUTPUT_BYTES = 1 << 40
# A region is kept for the next call, since making its pages takes longer than filling them.
_MOST_SPARES = 4
_MOST_SPARE_BYTES = 1 << 30
# Further results are copied out, so that a program that keeps them all leaves room in the folder.
_MOST_LENT = 8

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)


def is_unreachable(error: SumacError) -> bool:
    """Whether a call that named a region has done nothing, and may work without."""
    return "cannot reach shared memory" in error.message or "has an unknown field" in error.message


class _Spares:
    """Takes no lock, since a finalizer may come at any moment; each step on a list is atomic."""

    def __init__(self) -> None:
        self._regions: list[Region] = []

    def take(self, size: int) -> Region | None:
        for region in self._regions[::-1]:
            if size <= len(region) <= 2 * size:
                with contextlib.suppress(ValueError):  # Another thread came first.
                    self._regions.remove(region)
                    return region
        return None

    def keep(self, region: Region) -> None:
        self._regions.append(region)
        del self._regions[:-_MOST_SPARES]
        while sum(map(len, self._regions.copy())) > _MOST_SPARE_BYTES:
            del self._regions[:1]


class SharedFolder:
    """A folder that the server has proved to share, and the regions that are kept in it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.rings = _Spares()
        self.outputs = _Spares()
        self.lent: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def place(self, array: Array, tensor: pb.Tensor) -> bool:
        """Makes the message name the array's elements, if they lie in this folder."""
        region = region_of(array)
        if region is None or region.folder != self.path:
            return False
        tensor.shared.CopyFrom(describe_place(array, region))
        return True


class Loan:
    """The regions of one attempt at a call. Where the folder is full or is None, it has none.

    They are used again only if the attempt succeeds, since the server may else still write to them.
    """

    def __init__(self, folder: SharedFolder | None) -> None:
        self._folder = folder
        self._ring: Region | None = None
        self._output: Region | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        ring, output, self._ring, self._output = self._ring, self._output, None, None
        if failure is None and self._folder is not None:
            if ring is not None and _ring.is_free(ring):
                self._folder.rings.keep(ring)
            if output is not None:
                self._folder.outputs.keep(output)

    def offer(self, request: pb.ReduceRequest | pb.GetTensorRequest, size: int) -> None:
        """Sets the request's `output`, if results of up to `size` bytes are worth it."""
        request.ClearField("output")
        if self._folder is None or not LEAST_BYTES < size < _MOST_OUTPUT_BYTES:
            return
        size += mmap.PAGESIZE  # For the gaps between results.
        with contextlib.suppress(OSError):
            self._output = self._folder.outputs.take(size) or new_region(
                self._folder.path, size, sparse=True
            )
            request.output.region, request.output.size = self._output.name, len(self._output)

    def messages(self, first: Message, arrays: Sequence[Array], piece_bytes: int) -> Messages:
        if self._folder is not None and sum(array.nbytes for array in arrays) > LEAST_BYTES:
            with contextlib.suppress(OSError):
                size = _ring.RING_BYTES
                self._ring = self._folder.rings.take(size) or new_region(self._folder.path, size)
                _ring.free_all(self._ring)
                return _ring.ring_messages(first, arrays, self._ring)
        return tensor_messages(first, arrays, piece_bytes)

    def results(self, response: pb.ReduceResponse) -> list[Array] | None:
        """The bytes of each result, if they are in the output."""
        if not any(tensor.HasField("shared") for tensor in response.results):
            return None
        spans = [(t.shared.offset, t.shared.offset + tensor_bytes(t)) for t in response.results]
        end = max(end for _, end in spans)
        region, folder = self._output, self._folder
        if folder is None or region is None or min(spans)[0] < 0 or end > len(region):
            raise bad_reply("has a result outside the request's output")
        lent = self._lend(folder, region, end)
        memory = np.frombuffer(region, np.uint8, end).copy() if lent is None else lent
        return [memory[start:end] for start, end in spans]

    def _lend(self, folder: SharedFolder, region: Region, size: int) -> Array | None:
        """A private mapping, so that after a fork the results behave as any array does."""
        if size <= LEAST_BYTES or len(folder.lent) >= _MOST_LENT:
            return None
        try:
            with open(region.path, "rb") as file:
                mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
        except OSError:
            return None
        self._output = None
        folder.lent.add(mapping)
        weakref.finalize(mapping, _give_back, weakref.ref(folder), region, _forks)
        return np.frombuffer(mapping, np.uint8)


def _give_back(owner: weakref.ref[SharedFolder], region: Region, forks: int) -> None:
    # After a fork, another process may still be reading the results.
    if (folder := owner()) is not None and forks == _forks:
        folder.outputs.keep(region)
