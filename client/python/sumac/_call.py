"""One use of a client's method: its RPCs, under one deadline, and their retries."""

import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeAlias, TypeVar, cast

import numpy as np
from google.protobuf.message import Message

from sumac import _bins
from sumac import _pb as pb
from sumac._connection import Connection
from sumac._decoding import Decoding, show_missing
from sumac._errors import (
    FailedPreconditionError,
    ResourceExhaustedError,
    SumacError,
    UnavailableError,
    bad_reply,
    error_for,
    never_left,
)
from sumac._handles import FileTensor, StoredTensor, is_decoded, without_added_axes
from sumac._progress import Progress, Report
from sumac._request import Request, elements_request
from sumac._results import Results, results_from_wire
from sumac._streams import Download, Messages, Upload, state_messages, tensor_messages
from sumac._transport import BUSY, Transport
from sumac._types import DTYPE_NAMES, Array

T = TypeVar("T")
M = TypeVar("M", bound=Message)
L = TypeVar("L", pb.ListTensorsResponse, pb.DescribeFileResponse)
Listing: TypeAlias = pb.ListTensorsRequest | pb.DescribeFileRequest
# The head of a streamed reply, and the bytes of each result.
Reply: TypeAlias = tuple[pb.ReduceResponse, list[Array]]

# Beyond one piece, a stream overlaps reading, sending and reducing, and so repays its set-up.
_PIECE_BYTES = 1 << 20
# A larger batch saves no more overhead, and holds more memory on both sides.
_BATCH_BYTES = 4 << 20
_BATCH_ITEMS = 4096
# What a batch item or one of its results takes beside its shape and elements.
_ITEM_BYTES = 32
# No workable server limits its messages to less.
_ALWAYS_FITS = 16 << 10
# Room for all of a message but its elements.
_ENVELOPE_BYTES = 8 << 10
# A longer timeout is none, and would overflow gRPC's clock.
_LONGEST_TIMEOUT = 1e9
# Seconds between two looks for a server, while replicas are being replaced.
_ROUTE_PAUSE = 0.025

# Its own, so that a retry does not disturb a program's seeded numbers.
_jitter = random.SystemRandom()


def pause_before(retry: int) -> float:
    """Doubles from 0.1 s to 3.2 s, and varies so that clients do not come back together."""
    return 0.1 * (1 << min(retry, 5)) * _jitter.uniform(0.7, 1.3)


def _ignore(progress: Progress) -> None:
    pass


class Call:
    def __init__(
        self, connection: Connection, timeout: float | None, uses_store: bool = False
    ) -> None:
        self._connection = connection
        # Stored tensors are in one replica's memory, so the calls that use them keep to one.
        self._may_spread = not (uses_store or connection.settings.names_one_server)
        self._spread = self._may_spread
        if timeout is None:
            timeout = connection.settings.timeout
        if timeout is not None and math.isnan(timeout):
            raise ValueError("timeout is NaN; use seconds, or None")
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)

    @property
    def _transport(self) -> Transport:
        return self._connection.transport(self._spread)

    async def _route(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt that never left, while there is another way or may soon be one."""
        while True:
            try:
                answer = await attempt()
            except UnavailableError as error:
                if not never_left(error.code, error.message):
                    raise
                if self._spread:
                    # With no healthy address left, a server that is draining still answers.
                    self._spread = False
                    continue
                self._spread = self._may_spread
                if time.monotonic() + _ROUTE_PAUSE >= min(
                    self._connection.patient_until(), self._deadline
                ):
                    raise
                await self._transport.sleep(_ROUTE_PAUSE)
            else:
                self._connection.note_answer()
                return answer

    def _time_left(self) -> float | None:
        left = self._deadline - time.monotonic()
        return max(left, 0) if left < _LONGEST_TIMEOUT else None

    async def _retry(
        self, attempt: Callable[[], Awaitable[T]], harmless: Callable[[], bool] = lambda: True
    ) -> T:
        """`harmless` says whether the last attempt may be repeated even if it reached a server."""
        retry = 0
        while True:
            try:
                return await self._route(attempt)
            except ResourceExhaustedError:
                # The server may have been started again, with a lower limit.
                self._connection.max_message_bytes = None
                raise
            except UnavailableError as error:
                pause = pause_before(retry)
                if (
                    retry >= self._connection.settings.retries
                    or not (
                        harmless()
                        or error.message.startswith(BUSY)
                        or never_left(error.code, error.message)
                    )
                    or time.monotonic() + pause >= self._deadline
                ):
                    raise
            await self._transport.sleep(pause)
            retry += 1

    async def unary(self, rpc: str, request: Message, reply: type[M], harmless: bool = True) -> M:
        data = request.SerializeToString()
        return reply.FromString(
            await self._retry(
                lambda: self._transport.unary(rpc, data, self._time_left()), lambda: harmless
            )
        )

    async def listing(self, rpc: str, request: Listing, reply: type[L]) -> L:
        """Asks again if a dtype was withheld. An older server would refuse `known_dtypes`."""
        response = await self.unary(rpc, request, reply)
        if not response.withheld_dtypes or request.known_dtypes:
            return response
        request.known_dtypes.extend(cast("Iterable[pb.Dtype]", DTYPE_NAMES))
        return await self.unary(rpc, request, reply)

    async def info(self) -> pb.GetServerInfoResponse:
        request = pb.GetServerInfoRequest()
        return await self.unary("GetServerInfo", request, pb.GetServerInfoResponse)

    async def _room(self, wanted: int) -> int:
        """How many of `wanted` bytes of elements the server takes in one message."""
        if wanted <= _ALWAYS_FITS:
            return wanted
        limit = self._connection.max_message_bytes
        if limit is None:
            limit = (await self.info()).limits.max_message_bytes
            self._connection.max_message_bytes = limit
        return min(max(limit - _ENVELOPE_BYTES, limit // 2), wanted)

    async def _piece_bytes(self, size: int) -> int:
        return await self._room(min(size, _PIECE_BYTES))

    async def _fits_one_message(self, request: Request) -> bool:
        return request._bytes <= _PIECE_BYTES and request._bytes <= await self._room(request._bytes)

    async def _complete(self, request: Request) -> Request:
        """Asks for what the request's message depends on."""
        if (handle := request._where_to_fetch) is not None:
            where = (await self.get(without_added_axes(handle), None, _ignore)).reshape(
                handle.shape
            )
            request = request._with(
                where=np.nan_to_num(where) != 0 if is_decoded(handle) else where
            )
        if request._lacks_range:
            source, options = request._source, _bins.range_options(request._options)
            ends = await self.reduce(Request(source, _bins.RANGE_OPS, **options), _ignore)
            request = request._with(range=_bins.range_of(ends, source.dtype))
        return request

    async def reduce(self, request: Request, report: Report) -> Results:
        request = await self._complete(request)
        to_send = request._to_send
        if await self._fits_one_message(request):
            response = await self.unary("Reduce", request._whole_message(), pb.ReduceResponse)
            results = request._results(response)
            received = sum(result.nbytes for result in results.values())
            report(Progress(to_send, to_send, received, received))
            return results

        arrays = list(request._arrays.values())
        piece_bytes = await self._piece_bytes(to_send)
        first = pb.ReduceStreamRequest(request=request._message)
        reply = await self._exchange(
            "ReduceStream", lambda: tensor_messages(first, arrays, piece_bytes), to_send, report
        )
        return request._results(*reply)

    async def states(self, rpc: str, states: list[Array], report: Report) -> Reply:
        """Runs Merge or Finish."""
        sizes = [state.size for state in states]
        piece_bytes = await self._piece_bytes(max(*sizes, 1))
        return await self._exchange(
            rpc, lambda: state_messages(states, piece_bytes), sum(sizes), report
        )

    async def get(
        self, handle: StoredTensor | FileTensor, decoding: Decoding | None, report: Report
    ) -> Array:
        request = elements_request(handle, decoding)
        response, data = await self._exchange(
            "GetTensor", lambda: tensor_messages(request, [], 0), 0, report
        )
        values: Array = results_from_wire(["elements"], response, data)["elements"]
        if values.shape != handle.shape:
            raise FailedPreconditionError("the file has changed its shape; make a new handle")
        return show_missing(values, response.decoding) if response.HasField("decoding") else values

    async def _exchange(
        self, rpc: str, messages: Callable[[], Messages], to_send: int, report: Report
    ) -> Reply:
        async def attempt() -> Reply:
            upload = Upload(messages(), to_send, report)
            download = Download(upload)
            await self._transport.stream(rpc, upload, download.take, self._time_left())
            return download.finish()

        return await self._retry(attempt)

    async def put(
        self, first: pb.PutTensorRequest, array: Array | None, report: Report
    ) -> pb.StoredTensorInfo:
        arrays, size = ([], 0) if array is None else ([array], array.nbytes)
        piece_bytes = await self._piece_bytes(size)
        uploads: list[Upload] = []

        async def attempt() -> pb.StoredTensorInfo:
            replies: list[bytes] = []
            uploads.append(Upload(tensor_messages(first, arrays, piece_bytes), size, report))
            await self._transport.stream(
                "PutTensor", uploads[-1], replies.append, self._time_left()
            )
            if not replies:
                raise bad_reply("is empty")
            return pb.PutTensorResponse.FromString(replies[0]).info

        # The server stores nothing that it is sent until the stream has ended.
        return await self._retry(
            attempt, harmless=lambda: array is not None and not uploads[-1].ended
        )

    async def batch(self, requests: list[Request]) -> list[Results | SumacError]:
        """Packs the small requests into few RPCs, and streams the others."""
        answers: list[Results | SumacError] = []
        group: list[Request] = []
        group_bytes = 0
        for request in requests:
            # Each result of the reply repeats about as much as the request says of the input.
            head = request._message.ByteSize() + _ITEM_BYTES
            size = request._bytes + head * (len(request._ops) + 1)
            final = not request._lacks_range and request._where_to_fetch is None
            small = final and await self._fits_one_message(request)
            room = await self._room(min(group_bytes + size, _BATCH_BYTES))
            if not small or group_bytes + size > room or len(group) == _BATCH_ITEMS:
                answers += await self._send_group(group)
                group, group_bytes = [], 0
            if small:
                group.append(request)
                group_bytes += size
            else:
                answers.append(await self._alone(request))
        return answers + await self._send_group(group)

    async def _alone(self, request: Request) -> Results | SumacError:
        try:
            return await self.reduce(request, _ignore)
        except SumacError as error:
            return error

    async def _send_group(self, group: list[Request]) -> list[Results | SumacError]:
        if not group:
            return []
        batch = pb.ReduceBatchRequest(requests=(request._whole_message() for request in group))
        try:
            items = (await self.unary("ReduceBatch", batch, pb.ReduceBatchResponse)).items
        except ResourceExhaustedError:
            return [await self._alone(request) for request in group]
        if len(items) != len(group):
            raise bad_reply(f"has {len(items)} items for {len(group)} requests")
        answers: list[Results | SumacError] = []
        for request, item in zip(group, items, strict=True):
            try:
                if item.code:
                    raise error_for(item.code, item.message)
                answers.append(request._results(item.response))
            except (ResourceExhaustedError, UnavailableError):
                # The reply or the server had no room left for this item, which may succeed alone.
                answers.append(await self._alone(request))
            except SumacError as error:
                answers.append(error)
        return answers
