"""One use of a client's method: chooses between a message, a stream, a batch and shared memory."""

import numpy as np

from sumac import _bins
from sumac import _pb as pb
from sumac._decoding import Decoding, show_missing
from sumac._errors import (
    FailedPreconditionError,
    ResourceExhaustedError,
    SumacError,
    UnavailableError,
    bad_reply,
    error_for,
)
from sumac._handles import FileTensor, StoredTensor, is_decoded, without_added_axes
from sumac._operands import Source
from sumac._progress import Progress, Report
from sumac._regions import region_of
from sumac._request import Request, add_elements, elements_request, tensor_in
from sumac._results import Results, phases_from_wire, results_from_wire
from sumac._rpcs import Reply, Rpcs
from sumac._sharing import LEAST_BYTES, Loan, SharedFolder
from sumac._streams import Messages, state_messages
from sumac._types import Array

# A larger batch saves no more overhead, and holds more memory on both sides.
_BATCH_BYTES = 4 << 20
_BATCH_ITEMS = 4096


def _ignore(progress: Progress) -> None:
    pass


class Call(Rpcs):
    async def elements_of(self, operand: Source) -> Array:
        if isinstance(operand, np.ndarray):
            return operand
        return (await self.get(without_added_axes(operand), None, _ignore)).reshape(operand.shape)

    async def _complete(self, request: Request) -> Request:
        """Asks for what the request's message depends on."""
        if (handle := request._where_to_fetch) is not None:
            where = await self.elements_of(handle)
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
        worth_it = request._bytes > LEAST_BYTES or any(map(region_of, request._arrays.values()))
        return await self._sharing(worth_it, lambda folder: self._reduce(request, report, folder))

    async def _reduce(
        self, request: Request, report: Report, folder: SharedFolder | None
    ) -> Results:
        first = pb.ReduceStreamRequest(request=request._message)
        message = first.request
        arrays = {
            role: array
            for role, array in request._arrays.items()
            if folder is None or not folder.place(array, tensor_in(message, role))
        }
        to_send = sum(array.nbytes for array in arrays.values())
        if await self._fits_one_message(request._bytes_with(to_send)):
            add_elements(arrays, message)
            results = request._results(await self.unary("Reduce", message, pb.ReduceResponse))
            received = sum(result.nbytes for result in results.values())
            report(Progress(to_send, to_send, received, received))
            return results

        piece_bytes = await self._piece_bytes(to_send)

        def messages(loan: Loan) -> Messages:
            loan.offer(message, request._result_bytes)
            return loan.messages(first, list(arrays.values()), piece_bytes)

        reply = await self._exchange("ReduceStream", messages, to_send, report, folder)
        return request._results(*reply)

    async def states(self, rpc: str, states: list[Array], report: Report) -> Reply:
        """Runs Merge or Finish."""
        sizes = [state.size for state in states]
        piece_bytes = await self._piece_bytes(max(*sizes, 1))
        return await self._exchange(
            rpc, lambda _: state_messages(states, piece_bytes), sum(sizes), report
        )

    async def get(
        self, handle: StoredTensor | FileTensor, decoding: Decoding | None, report: Report
    ) -> Array:
        request = elements_request(handle, decoding)
        # A decoding may widen the elements.
        size = handle.nbytes if decoding is None else handle.size * 8

        def messages(loan: Loan) -> Messages:
            loan.offer(request, size)
            return loan.messages(request, [], 0)

        response, data = await self._sharing(
            size > LEAST_BYTES,
            lambda folder: self._exchange("GetTensor", messages, 0, report, folder),
        )
        values: Array = results_from_wire(["elements"], response, data)["elements"]
        if values.shape != handle.shape:
            raise FailedPreconditionError("the file has changed its shape; make a new handle")
        return show_missing(values, response.decoding) if response.HasField("decoding") else values

    async def put(
        self, first: pb.PutTensorRequest, array: Array | None, report: Report
    ) -> pb.StoredTensorInfo:
        reply = await self.upload("PutTensor", first, [] if array is None else [array], report)
        return pb.PutTensorResponse.FromString(reply).info

    async def batch(self, requests: list[Request]) -> list[Results | SumacError]:
        """Packs the small requests into few RPCs, and streams the others."""
        answers: list[Results | SumacError] = []
        group: list[Request] = []
        group_bytes = 0
        # The most that an item, and that a group, is known to have room for.
        fitting = room = 0
        for request in requests:
            size = request._item_bytes
            small = not request._lacks_range and request._where_to_fetch is None
            if small and request._bytes > fitting:
                small = await self._fits_one_message(request._bytes)
                fitting = request._bytes if small else fitting
            if group_bytes + size > room:
                room = await self._room(min(2 * (group_bytes + size), _BATCH_BYTES))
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
        parts: list[bytes] = []
        for request in group:
            request._add_to_batch(parts)
        try:
            reply = await self.unary("ReduceBatch", b"".join(parts), pb.ReduceBatchResponse)
        except ResourceExhaustedError:
            return [await self._alone(request) for request in group]
        items, phases = reply.items, phases_from_wire(reply.phases)
        if len(items) != len(group):
            raise bad_reply(f"has {len(items)} items for {len(group)} requests")
        answers: list[Results | SumacError] = []
        for request, item in zip(group, items, strict=True):
            try:
                if item.code:
                    raise error_for(item.code, item.message)
                results = request._results_in_batch(item.response)
                results.phases = phases
                answers.append(results)
            except (ResourceExhaustedError, UnavailableError):
                # The reply or the server had no room left for this item, which may succeed alone.
                answers.append(await self._alone(request))
            except SumacError as error:
                answers.append(error)
        return answers
