"""A whole reduction, and the calls that its tasks make. All arithmetic is the servers'."""

import dataclasses
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from sumac._axes import Axes
from sumac._decoding import Decoding
from sumac._handles import FileTensor
from sumac._inputs import as_array
from sumac._operands import Role
from sumac._options import Options
from sumac._results import Results
from sumac._states import State
from sumac._types import Array, DType, Shape
from sumac.dask._cuts import Cut
from sumac.dask._failover import Pool


class Place(NamedTuple):
    """A box in the input."""

    origin: Shape
    shape: Shape

    @classmethod
    def of(cls, runs: Iterable[Sequence[Cut]]) -> Self:
        """From a run of blocks along each axis."""
        sides = [(run[0].start, sum(cut.size for cut in run)) for run in runs]
        return cls(tuple(start for start, _ in sides), tuple(size for _, size in sides))


class Form(NamedTuple):
    """Of one op's result: its dtype, and the axes that it has around the kept ones."""

    dtype: DType
    before: Shape
    after: Shape


@dataclasses.dataclass(frozen=True)
class Job:
    """Each method is one task. `turn` chooses the server that it asks first.

    A block lies at `place`, and shares its results with the others in `whole`.
    """

    pool: Pool
    dtype: DType
    axes: Axes
    results: dict[str, Form]
    # A task is given a part of each of these operands, which `options` lacks.
    roles: tuple[Role, ...]
    options: Options
    timeout: float | None
    # Whether some files are decoded. The others must be too, or their states would not merge.
    decoded: bool
    # The same for blocks that are masked.
    masked: bool

    def reduce(
        self, turn: int, place: Place, whole: Place, block: object, *operands: object
    ) -> Results:
        """For a block that shares its results with no other."""
        x = self._elements(place, block)
        options = self._options_for(x, operands)
        return self.pool.ask(
            turn,
            lambda client: client.reduce(
                x, self.results, self.axes.reduced, timeout=self.timeout, **options
            ),
        )

    def partial(
        self, turn: int, place: Place, whole: Place, block: object, *operands: object
    ) -> State:
        x = self._elements(place, block)
        options = self._options_for(x, operands)
        if self.masked:
            options.setdefault("where", True)
        elif np.ma.is_masked(x):
            raise ValueError(
                f"the block at {place.origin} is masked, but its Dask array says that none is; "
                "use dask.array.ma.masked_array(x)"
            )
        elif isinstance(x, np.ndarray):
            x = np.asarray(x)
        return self.pool.ask(
            turn,
            lambda client: client.partial(
                x,
                self.results,
                self.axes.reduced,
                origin=map(operator.sub, place.origin, whole.origin),
                whole_shape=whole.shape,
                timeout=self.timeout,
                **options,
            ),
        )

    def merge(self, turn: int, *states: State) -> State:
        return self.pool.ask(turn, lambda client: client.merge(states, timeout=self.timeout))

    def finish(self, turn: int, *states: State) -> Results:
        return self.pool.ask(turn, lambda client: client.finish(states, timeout=self.timeout))

    def _options_for(self, x: Array | FileTensor, operands: Sequence[object]) -> Options:
        options = self.options | cast(Options, dict(zip(self.roles, operands, strict=True)))
        plain = isinstance(x, FileTensor) and x.stored_dtype is None
        if self.decoded and plain and options.get("decoding") is None:
            options["decoding"] = Decoding()
        return options

    def _elements(self, place: Place, block: object) -> Array | FileTensor:
        if isinstance(block, FileTensor):
            return block
        x = as_array(block)
        if (x.shape, x.dtype.name) != (place.shape, self.dtype.name):
            raise ValueError(
                f"the block at {place.origin} is {x.dtype} of shape {x.shape}, "
                f"but its Dask array says {self.dtype} of shape {place.shape}"
            )
        return x
