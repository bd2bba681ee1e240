"""Handles on accumulators: one result that many senders add to."""

import secrets

from sumac import _pb as pb
from sumac._call import Call
from sumac._connection import Connection
from sumac._contributions import AccumulatedResults, Tensors, accumulated_results, add_tensors
from sumac._progress import Report, reporting
from sumac._rpcs import Reply
from sumac._transport import run_blocking
from sumac._types import OP_NAMES


class AccumulatorHandle:
    """Means one accumulator, and never a later one of the same name. It can be pickled.

    Its figures are as of when it was made, and empty for a caller that may only contribute.
    """

    def __init__(
        self, connection: Connection, info: pb.AccumulatorInfo, scalar_q_axis: int | None = None
    ) -> None:
        self._connection = connection
        # The axis that the quantile loses because `q` was a scalar. The server does not know it.
        self._scalar_q_axis = scalar_q_axis
        self.name: str = info.name
        self.version: str = info.version
        self.ops = tuple(OP_NAMES.get(op, "unknown") for op in info.ops)
        self.contributions: int = info.contributions
        self.total_weight: float = info.total_weight
        self.nbytes: int = info.size_bytes
        expires = info.HasField("expires_in_seconds")
        self.expires_in_seconds: float | None = info.expires_in_seconds if expires else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, ops={self.ops})"

    async def _add(
        self,
        x: Tensors,
        weight: float | None,
        id: str | None,
        timeout: float | None,
        progress: bool | Report,
    ) -> bool:
        first = pb.ContributeRequest(
            accumulator=pb.StoredTensor(name=self.name, version=self.version),
            id=secrets.token_hex(16) if id is None else id,
            weight=None if weight is None else float(weight),
        )
        arrays = add_tensors(x, first)
        call = Call(self._connection, timeout, uses_store=True)
        with reporting(progress) as report:
            reply = await call.upload("Contribute", first, arrays, report, repeatable=True)
        # If the server knows an id that was made up here, that is from an earlier attempt.
        return id is None or pb.ContributeResponse.FromString(reply).counted

    async def _read(self, export: bool, timeout: float | None, progress: bool | Report) -> Reply:
        named = pb.StoredTensor(name=self.name, version=self.version)
        request = pb.ReadAccumulatorRequest(accumulator=named, export_state=export)
        call = Call(self._connection, timeout, uses_store=True)
        with reporting(progress) as report:
            return await call.download("ReadAccumulator", request, report)

    async def _result(self, timeout: float | None, progress: bool | Report) -> AccumulatedResults:
        return accumulated_results(*await self._read(False, timeout, progress), self._scalar_q_axis)

    async def _export(self, timeout: float | None, progress: bool | Report) -> bytes:
        _, data = await self._read(True, timeout, progress)
        return b"".join(part.data for part in data)


class Accumulator(AccumulatorHandle):
    """What `Client.accumulator` and `open_accumulator` give."""

    def add(
        self,
        x: Tensors,
        *,
        weight: float | None = None,
        id: str | None = None,
        timeout: float | None = None,
        progress: bool | Report = False,
    ) -> bool:
        """Adds an array, a handle, or a dict of them by name, whole or not at all.

        `weight` weighs all its elements. Gives False, and adds nothing, if this caller's `id` has
        been counted before.
        """
        return run_blocking(self._add(x, weight, id, timeout, progress))

    def result(
        self, *, timeout: float | None = None, progress: bool | Report = False
    ) -> AccumulatedResults:
        """The answers so far: `result["mean"]`, or `result[name]["mean"]`. More may be added."""
        return run_blocking(self._result(timeout, progress))

    def export(self, *, timeout: float | None = None, progress: bool | Report = False) -> bytes:
        """All that it holds, for `accumulator(name, state=...)` in this or any later release."""
        return run_blocking(self._export(timeout, progress))


class AsyncAccumulator(AccumulatorHandle):
    """`Accumulator` for asyncio."""

    async def add(
        self,
        x: Tensors,
        *,
        weight: float | None = None,
        id: str | None = None,
        timeout: float | None = None,
        progress: bool | Report = False,
    ) -> bool:
        return await self._add(x, weight, id, timeout, progress)

    async def result(
        self, *, timeout: float | None = None, progress: bool | Report = False
    ) -> AccumulatedResults:
        return await self._result(timeout, progress)

    async def export(
        self, *, timeout: float | None = None, progress: bool | Report = False
    ) -> bytes:
        return await self._export(timeout, progress)
