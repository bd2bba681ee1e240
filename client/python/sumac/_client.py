"""The two clients: `Service`'s methods and one for each op, on either transport."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from sumac._accumulators import Accumulator, AsyncAccumulator
from sumac._connection import Connection
from sumac._ops import OpOptions, Ops
from sumac._options import Input
from sumac._results import Result
from sumac._service import Service
from sumac._settings import ClientOptions, Settings
from sumac._transport import AsyncTransport, BlockingTransport, run_blocking
from sumac._types import Axis

P = ParamSpec("P")
T = TypeVar("T")


class AsyncClient(Service[AsyncAccumulator], Ops[Input, Coroutine[Any, Any, Result]]):
    """`Client` for asyncio. Cancelling a task cancels its call, and the server's work."""

    def __init__(self, target: str | None = None, **options: Unpack[ClientOptions]) -> None:
        super().__init__(Connection(Settings(target, options), AsyncTransport), AsyncAccumulator)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _one(self, op: str, x: Input, axis: Axis, options: OpOptions) -> Result:
        return (await self.reduce(x, op, axis, **options))[op]


def _blocking(
    method: Callable[Concatenate[Service[Accumulator], P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def run(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(client._service, *args, **kwargs))

    return run


class Client(Ops[Input, Result]):
    """One connection to a server, made at the first call. Threads may share it.

    It can be pickled for a worker process, where it connects anew. The pickle holds its secrets.

    `target` is HOST:PORT or unix:PATH; by default $SUMAC_TARGET, or 127.0.0.1:50051. The options
    are timeout, retries, tls, tls_ca, tls_cert, tls_key, tls_server_name, token, token_file,
    shared_memory and channel_options.
    """

    def __init__(self, target: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._service = Service(
            Connection(Settings(target, options), BlockingTransport), Accumulator
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _one(self, op: str, x: Input, axis: Axis, options: OpOptions) -> Result:
        return self.reduce(x, op, axis, **options)[op]

    close = _blocking(Service.close)
    empty = _blocking(Service.empty)
    reduce = _blocking(Service.reduce)
    batch = _blocking(Service.batch)
    try_batch = _blocking(Service.try_batch)
    partial = _blocking(Service.partial)
    merge = _blocking(Service.merge)
    finish = _blocking(Service.finish)
    put = _blocking(Service.put)
    get = _blocking(Service.get)
    list_tensors = _blocking(Service.list_tensors)
    stored = _blocking(Service.stored)
    accumulator = _blocking(Service[Accumulator].accumulator)
    open_accumulator = _blocking(Service[Accumulator].open_accumulator)
    list_accumulators = _blocking(Service[Accumulator].list_accumulators)
    delete = _blocking(Service.delete)
    file = _blocking(Service.file)
    files = _blocking(Service.files)
    file_tensors = _blocking(Service.file_tensors)
    info = _blocking(Service.info)
