"""Sends ordinary arrays through a small region, so that copying and reducing overlap."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from google.protobuf.message import Message

from sumac import _arrays
from sumac import _pb as pb
from sumac._regions import Region
from sumac._streams import Messages
from sumac._types import Array

# Copying this much takes several times as long as sending its message, and both slots stay in the
# cache that the cores share.
_SLOT_BYTES = 6 << 20
_SLOTS = 2
# After the slots comes a byte for each, which is 0 while the server may be reading that slot.
_FLAGS_AT = _SLOTS * _SLOT_BYTES
RING_BYTES = _FLAGS_AT + _SLOTS
# Seconds between two looks at a flag, and between two messages that test whether the call lives.
_PAUSE = 0.0001
_HEARTBEAT = 0.05


def free_all(ring: Region) -> None:
    ring[_FLAGS_AT:] = bytes([1] * _SLOTS)


def is_free(ring: Region) -> bool:
    return all(ring[_FLAGS_AT:])


def ring_messages(first: Message, arrays: Sequence[Array], ring: Region) -> Messages:
    """As `tensor_messages`, with the arrays in `shared_data`. The ring must be free."""
    yield first.SerializeToString(), 0
    memory = np.frombuffer(ring, np.uint8)
    slot = filled = 0
    for array in arrays:
        for piece in _arrays.pieces(array, _SLOT_BYTES):
            if filled + len(piece) > _SLOT_BYTES:
                yield _hand_over(first, ring, slot, filled)
                slot, filled = (slot + 1) % _SLOTS, 0
                yield from _await_slot(ring, slot)
            start = slot * _SLOT_BYTES + filled
            memory[start : start + len(piece)] = np.frombuffer(piece, np.uint8)
            filled += len(piece)
    if filled:
        yield _hand_over(first, ring, slot, filled)


def _hand_over(first: Message, ring: Region, slot: int, size: int) -> tuple[bytes, int]:
    ring[_FLAGS_AT + slot] = 0
    place = pb.SharedBytes(region=ring.name, offset=slot * _SLOT_BYTES, size=size)
    piece = pb.SharedPiece(bytes=place, done_offset=_FLAGS_AT + slot)
    return type(first)(shared_data=piece).SerializeToString(), size


def _await_slot(ring: Region, slot: int) -> Iterator[tuple[bytes, int]]:
    began = asked = time.monotonic()
    while not ring[_FLAGS_AT + slot]:
        now = time.monotonic()
        if now - asked > _HEARTBEAT:
            asked = now
            yield b"", 0
        # A long wait is looked at less often.
        time.sleep(min(max(_PAUSE, (now - began) / 8), _HEARTBEAT))
