"""The messages of one streamed call, in both directions."""

import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from google.protobuf.message import Message

from sumac import _arrays
from sumac import _pb as pb
from sumac._errors import bad_reply
from sumac._progress import Progress, Report
from sumac._results import tensor_bytes
from sumac._types import Array

# Serialized messages, each with the size of its `data`.
Messages: TypeAlias = Iterable[tuple[bytes, int]]

_LENGTH_DELIMITED = 2


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    """The value, and where it ends."""
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise bad_reply("cannot be parsed")


# Pieces are encoded and decoded here so that each is copied once. Protocol Buffers would copy it
# three times.


def field_head(number: int, size: int) -> bytes:
    """What stands before the `size` bytes of a field that holds bytes or a message."""
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(size)


def _with_data(message: Message, *pieces: memoryview) -> bytes:
    head = field_head(message.DESCRIPTOR.fields_by_name["data"].number, sum(map(len, pieces)))
    return b"".join((message.SerializeToString(), head, *pieces))


def _result_piece(reply: bytes) -> tuple[int, memoryview]:
    """The `result_index` and the `data` of a ReduceStreamResponse."""
    index, data, at = 0, memoryview(b""), 0
    while at < len(reply):
        tag, at = _read_varint(reply, at)
        value, at = _read_varint(reply, at)
        if tag == pb.ReduceStreamResponse.RESULT_INDEX_FIELD_NUMBER << 3:
            index = value
        elif tag == pb.ReduceStreamResponse.DATA_FIELD_NUMBER << 3 | _LENGTH_DELIMITED:
            data, at = memoryview(reply)[at : at + value], at + value
        else:
            raise bad_reply(f"has field {tag >> 3} in a piece")
    return index, data


def tensor_messages(first: Message, arrays: Sequence[Array], piece_bytes: int) -> Messages:
    """A first message, and then the arrays in the `data` of further messages of that type."""
    yield first.SerializeToString(), 0
    # Small arrays share a message.
    held: list[memoryview] = []
    size = 0
    for array in arrays:
        for piece in _arrays.pieces(array, piece_bytes):
            if held and size + len(piece) > piece_bytes:
                yield _with_data(type(first)(), *held), size
                held, size = [], 0
            held.append(piece)
            size += len(piece)
    if held:
        yield _with_data(type(first)(), *held), size


def state_messages(states: Sequence[Array], piece_bytes: int) -> Messages:
    """An empty state has a message too, so that the server refuses it."""
    for index, state in enumerate(states):
        for start in range(0, max(state.size, 1), piece_bytes):
            piece = state[start : start + piece_bytes].data
            yield _with_data(pb.StatePiece(state_index=index), piece), len(piece)


@functools.cache
def _keep_freed_pieces() -> None:
    """glibc keeps freed memory up to twice the largest block that it has seen freed.

    Without this it would return each piece's pages to the system, and fault the next piece's in.
    """
    np.empty(16 << 20, np.uint8)


class Upload:
    """Counts the bytes of a stream's messages as gRPC takes them."""

    def __init__(self, messages: Messages, to_send: int, report: Report):
        _keep_freed_pieces()
        self._messages = messages
        self._report = report
        # A server that replies early has the sending and the reading thread count at once.
        self._counting = threading.Lock()
        self.progress = Progress(0, to_send)
        # Whether the server may have seen the end of the stream.
        self.ended = False

    def __iter__(self) -> Iterator[bytes]:
        for message, size in self._messages:
            yield message
            if size:
                self.advance(sent=self.progress.sent + size)
        self.ended = True

    def advance(self, **counts: int) -> None:
        with self._counting:
            self.progress = self.progress._replace(**counts)
            self._report(self.progress)


class Download:
    """Gathers ReduceStreamResponses into the memory that the results will keep."""

    def __init__(self, upload: Upload) -> None:
        self._upload = upload
        self._response: pb.ReduceResponse | None = None
        self._data: list[Array] = []
        self._filled: list[int] = []

    def take(self, reply: bytes) -> None:
        if self._response is None:
            self._response = pb.ReduceStreamResponse.FromString(reply).response
            self._data = [
                np.empty(0 if tensor.HasField("shared") else tensor_bytes(tensor), np.uint8)
                for tensor in self._response.results
            ]
            self._filled = [0] * len(self._data)
            self._upload.advance(to_receive=sum(data.size for data in self._data))
            return
        index, piece = _result_piece(reply)
        if not 0 <= index < len(self._data):
            raise bad_reply(f"has a piece of result {index}, which it did not announce")
        start, end = self._filled[index], self._filled[index] + len(piece)
        if end > self._data[index].size:
            raise bad_reply(f"has too many bytes of result {index}")
        self._data[index][start:end] = np.frombuffer(piece, np.uint8)
        self._filled[index] = end
        self._upload.advance(received=sum(self._filled))

    def finish(self) -> tuple[pb.ReduceResponse, list[Array]]:
        if self._response is None:
            raise bad_reply("is empty")
        return self._response, [d[:n] for d, n in zip(self._data, self._filled, strict=True)]
