"""A whole reduction, and the calls that its tasks make. All arithmetic is the servers'."""

import dataclasses

from sumac._decoding import Decoding
from sumac._handles import FileTensor
from sumac._inputs import as_array
from sumac._request import Options, Results
from sumac._states import State
from sumac._types import Array, DType, Shape
from sumac.dask._failover import Pool


@dataclasses.dataclass(frozen=True)
class Job:
    """Each method is one task. `turn` chooses the server that it asks first."""

    pool: Pool
    dtype: DType
    shape: Shape
    axes: tuple[int, ...]
    # The ops, each with the dtype of its result.
    results: dict[str, DType]
    options: Options
    timeout: float | None
    # Whether some files are decoded. The others must be too, or their states would not merge.
    decoded: bool

    def reduce(self, turn: int, origin: Shape, shape: Shape, block: object) -> Results:
        """For a block that shares its results with no other."""
        x = self._elements(origin, shape, block)
        return self.pool.ask(
            turn,
            lambda client: client.reduce(
                x, self.results, self.axes, timeout=self.timeout, **self._options_for(x)
            ),
        )

    def partial(self, turn: int, origin: Shape, shape: Shape, block: object) -> State:
        x = self._elements(origin, shape, block)
        return self.pool.ask(
            turn,
            lambda client: client.partial(
                x,
                self.results,
                self.axes,
                origin=origin,
                whole_shape=self.shape,
                timeout=self.timeout,
                **self._options_for(x),
            ),
        )

    def merge(self, turn: int, *states: State) -> State:
        return self.pool.ask(turn, lambda client: client.merge(states, timeout=self.timeout))

    def finish(self, turn: int, *states: State) -> Results:
        return self.pool.ask(turn, lambda client: client.finish(states, timeout=self.timeout))

    def _options_for(self, x: Array | FileTensor) -> Options:
        plain = isinstance(x, FileTensor) and x.stored_dtype is None
        if self.decoded and plain and self.options.get("decoding") is None:
            return {**self.options, "decoding": Decoding()}
        return self.options

    def _elements(self, origin: Shape, shape: Shape, block: object) -> Array | FileTensor:
        if isinstance(block, FileTensor):
            return block
        x = as_array(block)
        if (x.shape, x.dtype.name) != (shape, self.dtype.name):
            raise ValueError(
                f"the block at {origin} is {x.dtype} of shape {x.shape}, "
                f"but its Dask array says {self.dtype} of shape {shape}"
            )
        return x
