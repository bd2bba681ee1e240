"""A client's methods, written once as coroutines. `Client` runs them without a loop."""

import datetime
import os
import warnings
from collections.abc import Iterable
from typing import SupportsIndex, Unpack

from numpy.typing import ArrayLike

from sumac import _arrays
from sumac import _pb as pb
from sumac._call import Call
from sumac._connection import Connection
from sumac._errors import InvalidArgumentError, NotFoundError, SumacError, UnreadDataWarning
from sumac._handles import FileTensor, StoredTensor, file_from_wire, stored_from_wire
from sumac._info import ServerInfo, info_from_wire
from sumac._inputs import as_array
from sumac._progress import Report, reporting
from sumac._request import Input, Options, Request, Results
from sumac._settings import FilePath
from sumac._states import (
    PartialRequest,
    State,
    States,
    finished_results,
    state_arrays,
    state_results,
)
from sumac._types import Axis, Device, device_to_wire


class Service:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def close(self) -> None:
        """Closes the connection, and cancels the calls that are using it."""
        self._connection.close()

    async def reduce(
        self,
        x: Input,
        ops: str | Iterable[str],
        axis: Axis = None,
        *,
        timeout: float | None = None,
        progress: bool | Report = False,
        **options: Unpack[Options],
    ) -> Results:
        """Answers several ops in one pass over `x`, as a dict by op.

        `x` is an array, a list, a PyTorch CPU tensor or a handle. `axis` means what it does in
        NumPy: None is every axis, and () is none. `progress` is True for a bar, or a function that
        takes a `Progress`. The options are keepdims, skip_nan, ddof, dtype, quantization,
        result_quantization and device.
        """
        call = Call(self._connection, timeout, uses_store=isinstance(x, StoredTensor))
        request = Request(x, ops, axis, **options)
        with reporting(progress) as report:
            return await call.reduce(request, report)

    async def batch(
        self, requests: Iterable[Request], *, timeout: float | None = None
    ) -> list[Results]:
        """Answers any number of requests in few calls, in order. Raises the first one's failure."""
        results = []
        for index, answer in enumerate(await self.try_batch(requests, timeout=timeout)):
            if isinstance(answer, SumacError):
                answer.add_note(f"in request {index} of the batch")
                raise answer
            results.append(answer)
        return results

    async def try_batch(
        self, requests: Iterable[Request], *, timeout: float | None = None
    ) -> list[Results | SumacError]:
        """As `batch`, but gives a failed request's exception in the place of its results."""
        requests = list(requests)
        for request in requests:
            if not isinstance(request, Request):
                raise TypeError(f"a batch takes sumac.Request, not {type(request).__name__}")
        uses_store = any(request._message.HasField("stored") for request in requests)
        return await Call(self._connection, timeout, uses_store).batch(requests)

    async def partial(
        self,
        x: Input,
        ops: str | Iterable[str],
        axis: Axis = None,
        *,
        origin: Iterable[SupportsIndex] | None = None,
        whole_shape: Iterable[SupportsIndex] | None = None,
        timeout: float | None = None,
        progress: bool | Report = False,
        **options: Unpack[Options],
    ) -> State:
        """As `reduce`, but gives a state, to be merged with those of other parts and finished.

        The args need the part's place: `x` starts at the index `origin` of a tensor of
        `whole_shape`, in which they then count.
        """
        call = Call(self._connection, timeout, uses_store=isinstance(x, StoredTensor))
        request = PartialRequest(x, ops, axis, origin, whole_shape, **options)
        with reporting(progress) as report:
            return State((await call.reduce(request, report))["state"])

    async def merge(
        self, states: States, *, timeout: float | None = None, progress: bool | Report = False
    ) -> State:
        """Makes one state of several that agree in their ops, options, dtype and kept shape."""
        call = Call(self._connection, timeout)
        with reporting(progress) as report:
            reply = await call.states("Merge", state_arrays(states), report)
        return State(state_results(*reply)["state"])

    async def finish(
        self, states: States, *, timeout: float | None = None, progress: bool | Report = False
    ) -> Results:
        """What `reduce` would give of the inputs of one or more such states, joined."""
        call = Call(self._connection, timeout)
        with reporting(progress) as report:
            return finished_results(*await call.states("Finish", state_arrays(states), report))

    async def put(
        self,
        name: str,
        x: ArrayLike,
        *,
        overwrite: bool = False,
        ttl: float | datetime.timedelta | None = None,
        device: Device | None = None,
        quantization: tuple[float, int] | None = None,
        timeout: float | None = None,
        progress: bool | Report = False,
    ) -> StoredTensor:
        """Stores `x` in the server's memory, for `ttl` seconds or else until it is deleted."""
        call = Call(self._connection, timeout, uses_store=True)
        array = as_array(x)
        first = pb.PutTensorRequest(
            name=name,
            tensor=_arrays.describe(array, quantization),
            device=device_to_wire(device),
            overwrite=overwrite,
            ttl_seconds=ttl.total_seconds() if isinstance(ttl, datetime.timedelta) else ttl,
        )
        with reporting(progress) as report:
            return stored_from_wire(await call.put(first, array, report))

    async def list_tensors(self, *, timeout: float | None = None) -> list[StoredTensor]:
        """The stored tensors, in the order of their names."""
        return await _list(Call(self._connection, timeout, uses_store=True))

    async def stored(self, name: str, *, timeout: float | None = None) -> StoredTensor:
        """A handle on the tensor that is stored under `name` now."""
        call = Call(self._connection, timeout, uses_store=True)
        try:
            tensors = await _list(call, name)
        except InvalidArgumentError:  # An older server can only list them all.
            tensors = await _list(call)
        for tensor in tensors:
            if tensor.name == name:
                return tensor
        raise NotFoundError(f"no tensor is stored under the name {name!r}")

    async def delete(
        self,
        tensor: str | StoredTensor,
        *,
        version: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Deletes whatever is stored under a name, or under a handle's name.

        With `version`, such as a handle's, a tensor that has replaced that one stays, and this
        raises FailedPreconditionError.
        """
        if version == "":
            raise InvalidArgumentError("version is empty; to delete any version, leave it out")
        name = tensor.name if isinstance(tensor, StoredTensor) else tensor
        request = pb.DeleteTensorRequest(name=name, version=version)
        call = Call(self._connection, timeout, uses_store=True)
        await call.unary("DeleteTensor", request, pb.DeleteTensorResponse, harmless=False)

    async def file(
        self, path: FilePath, name: str | None = None, *, timeout: float | None = None
    ) -> FileTensor:
        """A handle on a tensor in a file, or in a model's folder, under the server's data root.

        `name` may be left out if the file holds one tensor.
        """
        path = os.fspath(path)
        tensors = await self._describe(path, timeout)
        for info in tensors:
            if info.name == (name or "") or (not name and len(tensors) == 1):
                return _readable(path, info)
        names = ", ".join(repr(info.name) for info in tensors[:8])
        holds = f"{len(tensors)} tensors: {names}{', ...' if len(tensors) > 8 else ''}"
        if not name:
            raise InvalidArgumentError(f"name is needed, since {path!r} holds {holds}")
        raise NotFoundError(f"{path!r} has no tensor named {name!r}; it holds {holds}")

    async def file_tensors(
        self, path: FilePath, *, skip_unreadable: bool = False, timeout: float | None = None
    ) -> dict[str, FileTensor]:
        """A handle on every tensor of a file, by name."""
        path = os.fspath(path)
        return {
            info.name: _readable(path, info)
            for info in await self._describe(path, timeout)
            if not (skip_unreadable and info.unreadable_reason)
        }

    async def info(self, *, timeout: float | None = None) -> ServerInfo:
        """The server's version, devices and limits."""
        return info_from_wire(await Call(self._connection, timeout).info())

    async def _describe(self, path: str, timeout: float | None) -> list[pb.FileTensorInfo]:
        call = Call(self._connection, timeout)
        request = pb.DescribeFileRequest(path=path)
        response = await call.listing("DescribeFile", request, pb.DescribeFileResponse)
        for warning in response.warnings:
            warnings.warn(warning, UnreadDataWarning, stacklevel=1)
        return list(response.tensors)


async def _list(call: Call, name: str | None = None) -> list[StoredTensor]:
    request = pb.ListTensorsRequest(name=name)
    tensors: list[StoredTensor] = []
    while True:
        page = await call.listing("ListTensors", request, pb.ListTensorsResponse)
        tensors += map(stored_from_wire, page.tensors)
        if not page.next_page_token:
            return tensors
        request.page_token = page.next_page_token


def _readable(path: str, info: pb.FileTensorInfo) -> FileTensor:
    if info.unreadable_reason:
        raise InvalidArgumentError(info.unreadable_reason)
    return file_from_wire(path, info)
