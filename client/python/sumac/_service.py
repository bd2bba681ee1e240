"""A client's methods, written once as coroutines. `Client` runs them without a loop."""

import contextlib
import datetime
import math
import operator
import os
import warnings
from collections.abc import Iterable
from typing import Generic, SupportsIndex, TypeVar, Unpack

import numpy as np
from numpy.typing import DTypeLike

from sumac import _arrays
from sumac import _pb as pb
from sumac._accumulators import AccumulatorHandle
from sumac._call import Call
from sumac._connection import Connection
from sumac._contributions import question_to_wire
from sumac._decoding import Decoding, decoding_to_wire
from sumac._errors import (
    InputError,
    InvalidArgumentError,
    NotFoundError,
    SumacError,
    UnreadDataWarning,
)
from sumac._handles import FileTensor, StoredTensor, file_from_wire, stored_from_wire
from sumac._info import ServerInfo, info_from_wire
from sumac._inputs import as_array
from sumac._masks import with_marks
from sumac._operands import ROLES, as_operand
from sumac._options import Input, Options
from sumac._progress import Report, reporting
from sumac._regions import new_array
from sumac._request import Request, elements_request
from sumac._results import Result, Results
from sumac._settings import FilePath
from sumac._states import (
    Bytes,
    PartialRequest,
    State,
    States,
    finished_results,
    listed_states,
    state_results,
)
from sumac._types import Array, Axis, Device, device_to_wire, dtype_to_wire

A = TypeVar("A", bound=AccumulatorHandle)


class Service(Generic[A]):
    def __init__(self, connection: Connection, accumulator: type[A]) -> None:
        self._connection = connection
        self._accumulator = accumulator

    async def close(self) -> None:
        """Closes the connection, and cancels the calls that are using it."""
        self._connection.close()

    async def empty(
        self,
        shape: SupportsIndex | Iterable[SupportsIndex],
        dtype: DTypeLike = float,
        *,
        timeout: float | None = None,
    ) -> Array:
        """As `numpy.empty`, in shared memory: the server reads it and its views where they lie.

        If no memory is shared with the server, or that is full, it is an ordinary array.
        """
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        dtype_to_wire(dtype, "dtype")
        size = math.prod(sizes) * np.dtype(dtype).itemsize
        folder = await Call(self._connection, timeout).shared_folder()
        if folder is not None and min(sizes, default=1) > 0:
            with contextlib.suppress(OSError, OverflowError):
                return new_array(folder.path, sizes, np.dtype(dtype), size)
        return np.empty(sizes, dtype)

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
        decoding, result_quantization and device; the operands weights, where, minus and groups;
        group_count, windows, absolute and min_count; for a quantile q, method and relative_error;
        and for a histogram bins and range.
        """
        request = Request(x, ops, axis, **options)
        call = Call(self._connection, timeout, request._uses_store)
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
        uses_store = any(request._uses_store for request in requests)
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

        The args and windows need the part's place: `x` starts at the index `origin` of a tensor of
        `whole_shape`, in which they then count. Groups need `group_count`, a number of bins needs
        `range`, and a quantile needs `relative_error`.
        """
        request = PartialRequest(x, ops, axis, origin, whole_shape, **options)
        call = Call(self._connection, timeout, request._uses_store)
        with reporting(progress) as report:
            return request._state(await call.reduce(request, report))

    async def merge(
        self, states: States, *, timeout: float | None = None, progress: bool | Report = False
    ) -> State:
        """Makes one state of several that agree in their ops, options, dtype and kept shape."""
        call = Call(self._connection, timeout)
        arrays, scalar_q_axis = listed_states(states)
        with reporting(progress) as report:
            reply = await call.states("Merge", arrays, report)
        return State(state_results(*reply)["state"], scalar_q_axis)

    async def finish(
        self, states: States, *, timeout: float | None = None, progress: bool | Report = False
    ) -> Results:
        """What `reduce` would give of the inputs of one or more such states, joined."""
        call = Call(self._connection, timeout)
        arrays, scalar_q_axis = listed_states(states)
        with reporting(progress) as report:
            return finished_results(*await call.states("Finish", arrays, report), scalar_q_axis)

    async def put(
        self,
        name: str,
        x: Input,
        *,
        overwrite: bool = False,
        ttl: float | datetime.timedelta | None = None,
        device: Device | None = None,
        quantization: tuple[float, int] | None = None,
        decoding: Decoding | None = None,
        timeout: float | None = None,
        progress: bool | Report = False,
    ) -> StoredTensor:
        """Stores `x` in the server's memory, for `ttl` seconds or else until it is deleted.

        The server reads a handle's elements itself, and stores them decoded. An array is stored as
        it is, and keeps `decoding` for its reductions. What is masked in it is stored as missing.
        """
        call = Call(self._connection, timeout, uses_store=True)
        first = pb.PutTensorRequest(
            name=name,
            device=device_to_wire(device),
            overwrite=overwrite,
            ttl_seconds=_seconds(ttl),
        )
        array = None
        if not isinstance(x, StoredTensor | FileTensor):
            array, marks = with_marks(as_array(x))
            if marks is not None and (decoding is not None or quantization is not None):
                raise InputError("codes would lose their mask; fill it with a code that is missing")
            tensor = _arrays.describe(array, quantization)
            first.MergeFrom(
                pb.PutTensorRequest(tensor=tensor, decoding=decoding_to_wire(marks or decoding))
            )
        elif quantization is None:
            first.source.CopyFrom(elements_request(x, decoding))
        else:
            raise InvalidArgumentError("quantization is for an array; for a handle use decoding")
        with reporting(progress) as report:
            return stored_from_wire(await call.put(first, array, report))

    async def get(
        self,
        x: StoredTensor | FileTensor,
        *,
        decoding: Decoding | None = None,
        timeout: float | None = None,
        progress: bool | Report = False,
    ) -> Result:
        """A handle's decoded elements. Missing floats are NaN, and missing integers are masked."""
        call = Call(self._connection, timeout, uses_store=isinstance(x, StoredTensor))
        with reporting(progress) as report:
            values = await call.get(x, decoding, report)
        return values if x.shape else values[()]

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

    async def accumulator(
        self,
        name: str,
        ops: str | Iterable[str] | None = None,
        axis: Axis = None,
        *,
        state: Bytes | None = None,
        overwrite: bool = False,
        ttl: float | datetime.timedelta | None = None,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> A:
        """Makes one result that many senders add to, for `ttl` seconds or until it is deleted.

        The ops, `axis` and the options are asked of each tensor that is added, and the answers are
        those of all of them together. With `axis=()` each element is reduced over the senders. In
        place of those, `state` is what an accumulator's `export` gave.
        """
        if (ops is None) == (state is None) or (ops is None and (options or axis is not None)):
            raise InvalidArgumentError("give either ops, with an axis and options, or a state")
        call = Call(self._connection, timeout, uses_store=True)
        first = pb.CreateAccumulatorRequest(
            name=name, overwrite=overwrite, ttl_seconds=_seconds(ttl)
        )
        arrays = [] if state is None else [np.frombuffer(state, np.uint8)]
        first.state_bytes = sum(array.size for array in arrays)
        if ops is not None:
            given = {r: as_operand(r, options[r]) for r in ROLES if options.get(r) is not None}
            operands = {role: await call.elements_of(x) for role, x in given.items()}
            first.reduction.CopyFrom(question_to_wire(ops, axis, options, operands))
        with reporting(False) as report:
            reply = await call.upload("CreateAccumulator", first, arrays, report)
        scalar_q = options.get("q") is not None and not as_array(options["q"]).ndim
        return self._accumulator(
            self._connection,
            pb.CreateAccumulatorResponse.FromString(reply).info,
            int(first.reduction.HasField("groups")) if scalar_q else None,
        )

    async def open_accumulator(self, name: str, *, timeout: float | None = None) -> A:
        """A handle on the accumulator that has `name` now."""
        call = Call(self._connection, timeout, uses_store=True)
        request = pb.OpenAccumulatorRequest(name=name)
        reply = await call.unary("OpenAccumulator", request, pb.OpenAccumulatorResponse)
        return self._accumulator(self._connection, reply.info)

    async def list_accumulators(self, *, timeout: float | None = None) -> list[A]:
        """The accumulators, in the order of their names."""
        call = Call(self._connection, timeout, uses_store=True)
        pages = await _pages(call, pb.ListTensorsRequest(accumulators=True))
        return [self._accumulator(self._connection, a) for page in pages for a in page.accumulators]

    async def delete(
        self,
        tensor: str | StoredTensor | AccumulatorHandle,
        *,
        version: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Deletes whatever is stored under a name, or under a handle's name.

        With `version`, such as a handle's, a tensor that has replaced that one stays, and this
        raises FailedPreconditionError. An accumulator's handle always means its own version.
        """
        if version == "":
            raise InvalidArgumentError("version is empty; to delete any version, leave it out")
        if isinstance(tensor, AccumulatorHandle):
            version = version or tensor.version
        name = tensor.name if isinstance(tensor, StoredTensor | AccumulatorHandle) else tensor
        request = pb.DeleteTensorRequest(name=name, version=version)
        call = Call(self._connection, timeout, uses_store=True)
        await call.unary("DeleteTensor", request, pb.DeleteTensorResponse, harmless=False)

    async def file(
        self,
        path: FilePath,
        name: str | None = None,
        *,
        raw: bool = False,
        timeout: float | None = None,
    ) -> FileTensor:
        """A handle on a tensor in a file, a Zarr store or a model's folder.

        `path` is under the server's data root, or "NAME:PATH" under a mount. `name` may be left out
        if the file holds one tensor. `raw` ignores what its attributes say of missing and packed
        values.
        """
        named = pb.FileTensor(path=os.fspath(path), name=name, raw=raw)
        if name or raw:
            try:
                return await self._one_tensor(named, timeout)
            except InvalidArgumentError as error:
                # An older server can only describe them all.
                if "has an unknown field" not in error.message:
                    raise
        tensors = await self._describe(pb.DescribeFileRequest(path=named.path), timeout)
        for info in tensors:
            if info.name == named.name or (not name and len(tensors) == 1):
                return file_from_wire(pb.FileTensor(path=named.path), info)
        names = ", ".join(repr(info.name) for info in tensors[:8])
        holds = f"{len(tensors)} tensors: {names}{', ...' if len(tensors) > 8 else ''}"
        if not name:
            raise InvalidArgumentError(f"name is needed, since {named.path!r} holds {holds}")
        raise NotFoundError(f"{named.path!r} has no tensor named {name!r}; it holds {holds}")

    async def files(
        self,
        paths: Iterable[FilePath],
        name: str | None = None,
        *,
        axis: int = 0,
        stack: bool = False,
        raw: bool = False,
        timeout: float | None = None,
    ) -> FileTensor:
        """One handle on the tensor `name` of several files, each decoded by its own attributes.

        They are joined along `axis` as by `numpy.concatenate`, or with `stack` as by `numpy.stack`.
        """
        first, *more = listed_paths(paths)
        named = pb.FileTensor(
            path=first, name=name, raw=raw, more_paths=more, axis=axis, stack=stack
        )
        return await self._one_tensor(named, timeout)

    async def file_tensors(
        self, path: FilePath, *, skip_unreadable: bool = False, timeout: float | None = None
    ) -> dict[str, FileTensor]:
        """A handle on every tensor of a file, by name."""
        named = pb.FileTensor(path=os.fspath(path))
        return {
            info.name: file_from_wire(named, info)
            for info in await self._describe(pb.DescribeFileRequest(path=named.path), timeout)
            if not (skip_unreadable and info.unreadable_reason)
        }

    async def info(self, *, timeout: float | None = None) -> ServerInfo:
        """The server's version, devices and limits."""
        return info_from_wire(await Call(self._connection, timeout).info())

    async def _one_tensor(self, named: pb.FileTensor, timeout: float | None) -> FileTensor:
        (info,) = await self._describe(pb.DescribeFileRequest(tensor=named), timeout)
        return file_from_wire(named, info)

    async def _describe(
        self, request: pb.DescribeFileRequest, timeout: float | None
    ) -> list[pb.FileTensorInfo]:
        call = Call(self._connection, timeout)
        response = await call.listing("DescribeFile", request, pb.DescribeFileResponse)
        for warning in response.warnings:
            warnings.warn(warning, UnreadDataWarning, stacklevel=1)
        return list(response.tensors)


def _seconds(ttl: float | datetime.timedelta | None) -> float | None:
    return ttl.total_seconds() if isinstance(ttl, datetime.timedelta) else ttl


async def _list(call: Call, name: str | None = None) -> list[StoredTensor]:
    pages = await _pages(call, pb.ListTensorsRequest(name=name))
    return [stored_from_wire(tensor) for page in pages for tensor in page.tensors]


async def _pages(call: Call, request: pb.ListTensorsRequest) -> list[pb.ListTensorsResponse]:
    pages = []
    while True:
        pages.append(await call.listing("ListTensors", request, pb.ListTensorsResponse))
        if not pages[-1].next_page_token:
            return pages
        request.page_token = pages[-1].next_page_token


def listed_paths(paths: Iterable[FilePath]) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise ValueError("paths is empty; name at least one file")
    return [os.fspath(path) for path in listed]
