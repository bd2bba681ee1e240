"""The RPCs of one use of a client's method: their deadline, their way and their retries."""

import math
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeAlias, TypeVar, cast

from google.protobuf.message import Message

from sumac import _pb as pb
from sumac._connection import Connection, ServerFacts
from sumac._errors import (
    ResourceExhaustedError,
    SumacError,
    UnavailableError,
    bad_reply,
    never_left,
)
from sumac._progress import Report
from sumac._regions import new_region
from sumac._sharing import LEAST_BYTES, Loan, SharedFolder, is_unreachable
from sumac._streams import Download, Messages, Upload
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
_PROOF_BYTES = 8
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


class Rpcs:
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
                self._connection.facts = None
                raise
            except UnavailableError as error:
                if not error.message.startswith(BUSY):
                    self._connection.facts = None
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

    async def unary(
        self, rpc: str, request: Message | bytes, reply: type[M], harmless: bool = True
    ) -> M:
        data = request if isinstance(request, bytes) else request.SerializeToString()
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

    async def _facts(self) -> ServerFacts:
        facts = self._connection.facts
        if facts is None:
            info = await self.info()
            facts = ServerFacts(info.limits.max_message_bytes, info.shared_memory)
            self._connection.facts = facts
        return facts

    async def shared_folder(self) -> SharedFolder | None:
        """Finds out, once, whether the server sees the files that we make in its folder."""
        own_path = self._connection.settings.shared_memory
        if own_path is None:
            return None
        facts = await self._facts()
        if facts.shared_memory and not facts.probed:
            folder = await self._probe(own_path or facts.shared_memory)
            facts = self._connection.facts = facts._replace(probed=True, folder=folder)
        return facts.folder

    async def _probe(self, path: str) -> SharedFolder | None:
        secret = secrets.token_bytes(_PROOF_BYTES)
        try:
            region = new_region(path, _PROOF_BYTES)
        except OSError:
            return None
        region[:] = secret
        request = pb.GetServerInfoRequest(shared_probe=region.name)
        info = await self.unary("GetServerInfo", request, pb.GetServerInfoResponse)
        return SharedFolder(path) if info.shared_proof == secret else None

    async def _sharing(
        self, worth_it: bool, attempt: Callable[[SharedFolder | None], Awaitable[T]]
    ) -> T:
        """Makes the attempt with shared memory if there is any, and failing that without."""
        folder = await self.shared_folder() if worth_it else None
        if folder is not None:
            try:
                return await attempt(folder)
            except SumacError as error:
                if not is_unreachable(error):
                    raise
                self._connection.facts = None
        return await attempt(None)

    async def _room(self, wanted: int) -> int:
        """How many of `wanted` bytes of elements the server takes in one message."""
        if wanted <= _ALWAYS_FITS:
            return wanted
        limit = (await self._facts()).max_message_bytes
        return min(max(limit - _ENVELOPE_BYTES, limit // 2), wanted)

    async def _fits_one_message(self, size: int) -> bool:
        return size <= _PIECE_BYTES and size <= await self._room(size)

    async def _piece_bytes(self, size: int) -> int:
        return await self._room(min(size, _PIECE_BYTES))

    async def _exchange(
        self,
        rpc: str,
        messages: Callable[[Loan], Messages],
        to_send: int,
        report: Report,
        folder: SharedFolder | None = None,
    ) -> Reply:
        """For an RPC whose reply is a stream of results."""

        async def attempt() -> Reply:
            with Loan(folder) as loan:
                upload = Upload(messages(loan), to_send, report)
                download = Download(upload)
                ending = await self._transport.stream(rpc, upload, download.take, self._time_left())
                response, data = download.finish()
                response.phases.send_seconds = float(ending.get("sumac-send-seconds", 0))
                return response, loan.results(response) or data

        return await self._retry(attempt)

    async def download(self, rpc: str, request: Message, report: Report) -> Reply:
        return await self._exchange(rpc, lambda loan: loan.messages(request, [], 0), 0, report)

    async def upload(
        self,
        rpc: str,
        first: Message,
        arrays: Sequence[Array],
        report: Report,
        repeatable: bool = False,
    ) -> bytes:
        """For an RPC that takes a stream, and does nothing with arrays until that has ended."""
        size = sum(array.nbytes for array in arrays)
        piece_bytes = await self._piece_bytes(size)
        uploads: list[Upload] = []

        async def attempt(folder: SharedFolder | None) -> bytes:
            replies: list[bytes] = []
            with Loan(folder) as loan:
                uploads.append(Upload(loan.messages(first, arrays, piece_bytes), size, report))
                await self._transport.stream(rpc, uploads[-1], replies.append, self._time_left())
            if not replies:
                raise bad_reply("is empty")
            return replies[0]

        def harmless() -> bool:
            return repeatable or (bool(arrays) and not uploads[-1].ended)

        return await self._sharing(
            size > LEAST_BYTES, lambda folder: self._retry(lambda: attempt(folder), harmless)
        )
