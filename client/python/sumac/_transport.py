"""Carries bytes to a server and back: all that differs between blocking and asyncio.

Everything above this is written once, as coroutines. Those of the blocking transport never
suspend, so `run_blocking` can finish them without an event loop.

Both use gRPC's threaded channel. grpc.aio often replaces the status of a stream that the server
ends during a write with "Internal error from Core", which would lose every early refusal.

While a full socket refuses a message's bytes, gRPC neither ends its unary call, whatever the
deadline, nor closes its channel. So the waits for both have limits of their own.
"""

import abc
import asyncio
import concurrent.futures
import functools
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from typing import Any, TypeVar, cast

import grpc

from sumac._errors import SumacError, error_for
from sumac._settings import Settings

T = TypeVar("T")

_SERVICE = "/sumac.v1.ReducerService/"
# How the server's own UNAVAILABLE starts, when it has refused a call and done nothing.
BUSY = "busy"
# Seconds that gRPC gets to end a call that is over.
_GRACE = 0.2


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call suspended")


class _Stream:
    """A streamed call. gRPC reads its requests on a thread of its own."""

    def __init__(self, start: Callable[[Iterator[bytes]], Any], requests: Iterable[bytes]) -> None:
        self._failure: BaseException | None = None
        self._started = threading.Event()
        try:
            self.call = start(self._guard(requests))
        finally:
            self._started.set()

    def _guard(self, requests: Iterable[bytes]) -> Iterator[bytes]:
        """Keeps what the requests raise, which gRPC would log and replace with its own error."""
        try:
            yield from requests
        except GeneratorExit:
            raise
        except BaseException as failure:
            self._failure = failure
            self._started.wait()
            self.call.cancel()

    def read(self, take: Callable[[bytes], None]) -> None:
        try:
            for reply in self.call:
                take(reply)
        except grpc.RpcError:
            if self._failure is None:
                raise
        if self._failure is not None:
            raise self._failure


class Transport(abc.ABC):
    """One channel. A failed call raises SumacError."""

    def __init__(self, settings: Settings, spread: bool) -> None:
        self.settings = settings
        self._channel = settings.open_channel(spread)
        self._unary_method = functools.cache(self._channel.unary_unary)

    async def unary(self, rpc: str, request: bytes, timeout: float | None) -> bytes:
        method = self._unary_method(_SERVICE + rpc)
        try:
            return await self._invoke(method, request, timeout)
        except grpc.RpcError as error:
            failure = self._explain(error)
        except (TimeoutError, grpc.FutureTimeoutError):
            failure = error_for(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")
        # Not in the handler: gRPC's error would be its context, and Dask cannot pickle that.
        raise failure

    async def stream(
        self,
        rpc: str,
        requests: Iterable[bytes],
        take: Callable[[bytes], None],
        timeout: float | None,
    ) -> dict[str, Any]:
        """Gives each reply to `take`, and returns the trailers.

        If that or `requests` raises, cancels the call and raises.
        """
        method = self._channel.stream_stream(_SERVICE + rpc)
        start = functools.partial(method, timeout=timeout, metadata=self.settings.metadata)
        stream = _Stream(start, requests)
        try:
            await self._wait_for(lambda: stream.read(take))
            return dict(stream.call.trailing_metadata() or ())
        except grpc.RpcError as error:
            failure = self._explain(error)
        finally:
            stream.call.cancel()
        raise failure

    def close(self) -> None:
        closing = threading.Thread(target=self._channel.close, name="sumac-close", daemon=True)
        try:
            closing.start()
        except RuntimeError:  # The interpreter is ending, and the connection with it.
            return
        closing.join(_GRACE)

    @abc.abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abc.abstractmethod
    async def _invoke(self, method: Any, request: bytes, timeout: float | None) -> bytes: ...

    @abc.abstractmethod
    async def _wait_for(self, blocking: Callable[[], None]) -> None: ...

    def _explain(self, error: Any) -> SumacError:
        code = error.code()
        message = error.details() or code.name
        if code == grpc.StatusCode.UNAVAILABLE and not message.startswith(BUSY):
            message = f"{self.settings.target} is unavailable: {message}"
        explained = error_for(code, message)
        if advice := self.settings.advice(code, message):
            explained.add_note(advice)
        return explained


class BlockingTransport(Transport):
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _invoke(self, method: Any, request: bytes, timeout: float | None) -> bytes:
        if timeout is None:
            # Needs no second thread, and so is quicker.
            return cast(bytes, method(request, metadata=self.settings.metadata))
        call = method.future(request, timeout=timeout, metadata=self.settings.metadata)
        try:
            return cast(bytes, call.result(timeout + _GRACE))
        finally:
            call.cancel()

    async def _wait_for(self, blocking: Callable[[], None]) -> None:
        blocking()


class AsyncTransport(Transport):
    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _invoke(self, method: Any, request: bytes, timeout: float | None) -> bytes:
        ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        # From now on, cancelling the task cannot take it from under gRPC's thread.
        ended.set_running_or_notify_cancel()
        call = method.future(request, timeout=timeout, metadata=self.settings.metadata)
        try:
            call.add_done_callback(lambda _: ended.set_result(None))
            async with asyncio.timeout(None if timeout is None else timeout + _GRACE):
                await asyncio.wrap_future(ended)
            return cast(bytes, call.result())
        finally:
            call.cancel()

    async def _wait_for(self, blocking: Callable[[], None]) -> None:
        # Not the loop's executor, whose few threads long streams would use up.
        executor = concurrent.futures.ThreadPoolExecutor(1, "sumac-stream")
        try:
            await asyncio.wrap_future(executor.submit(blocking))
        finally:
            executor.shutdown(wait=False)
