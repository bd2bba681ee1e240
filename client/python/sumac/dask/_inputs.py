"""Files on the servers, seen as one tensor in blocks."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import cast

from sumac._axes import Axes, reduced_axes
from sumac._decoding import decoded_dtype
from sumac._errors import InvalidArgumentError
from sumac._handles import FileTensor
from sumac._types import DType, Shape
from sumac.dask._cuts import Chunks, sizes_of, whole_chunks, without_states

# A block's state may take tens of MiB, and travels through Dask. So a block is large beside that.
_BLOCK_BYTES = 512 << 20


@dataclasses.dataclass(frozen=True)
class JoinedFiles:
    """What `numpy.concatenate` would make of `blocks` along `axis`. `Servers.files` makes one."""

    blocks: tuple[FileTensor, ...] = dataclasses.field(repr=False)
    axis: int
    # For each axis, the size of the tasks that each of those is cut into; by default it is whole.
    steps: Shape = ()

    @property
    def decoded(self) -> bool:
        """Whether some file has missing or packed values."""
        return any(block.stored_dtype is not None for block in self.blocks)

    @property
    def dtype(self) -> DType:
        return _dtype_of(self.blocks[0], self.decoded)

    @property
    def dims(self) -> tuple[str | None, ...]:
        return self.blocks[0].dims

    @property
    def chunks(self) -> Chunks:
        """As a Dask array's: for each axis, the sizes of the blocks along it."""
        shape = self.blocks[0].shape
        chunks = [
            sizes_of(size, step) for size, step in zip(shape, self.steps or shape, strict=True)
        ]
        chunks[self.axis] = tuple(block.shape[self.axis] for block in self.blocks)
        return tuple(chunks)

    @property
    def shape(self) -> Shape:
        return tuple(map(sum, self.chunks))

    @property
    def ndim(self) -> int:
        return self.blocks[0].ndim

    def chunks_without_states(self, axes: Axes) -> Chunks:
        """Cuts between the files' own chunks, so that none is read twice."""
        own = (block.chunks or (1,) * self.ndim for block in self.blocks)
        grain = [math.lcm(*sizes) for sizes in zip(*own, strict=True)]
        return without_states(self.chunks, axes, grain, _BLOCK_BYTES // self.dtype.itemsize)

    @functools.cached_property
    def _ends(self) -> list[int]:
        return list(itertools.accumulate(block.shape[self.axis] for block in self.blocks))

    def part(self, origin: Shape, shape: Shape) -> FileTensor:
        """A handle on the box at `origin`, which joins as many of the files as that takes."""
        key = [slice(start, start + size) for start, size in zip(origin, shape, strict=True)]
        start, size = origin[self.axis], shape[self.axis]
        first = min(bisect.bisect_right(self._ends, start), len(self.blocks) - 1)
        last = max(bisect.bisect_left(self._ends, start + size), first)
        start -= self._ends[first] - self.blocks[first].shape[self.axis]
        key[self.axis] = slice(start, start + size)
        return _as_one(self.blocks[first : last + 1], self.axis)[tuple(key)]


def _as_one(blocks: Sequence[FileTensor], axis: int) -> FileTensor:
    """Of blocks that follow each other, as `join` cuts them."""
    first, *others = blocks
    if not others:
        return first
    indices = [cast(range, block.selection[axis]) for block in blocks]
    files = [first, *(b for b, own in zip(others, indices[1:], strict=True) if own and not own[0])]
    selection = list(first.selection)
    selection[axis] = range(indices[0].start, indices[0].start + sum(map(len, indices)))
    return dataclasses.replace(
        first,
        selection=tuple(selection),
        # Names differ only if none was given, and each file holds one tensor.
        name=first.name if all(file.name == first.name for file in files) else "",
        more_paths=tuple(file.path for file in files[1:]),
        axis=axis,
        stored_dtype=next((f.stored_dtype for f in files if f.stored_dtype is not None), None),
    )


def _dtype_of(file: FileTensor, decoded: bool) -> DType:
    return decoded_dtype(file.dtype) if decoded and file.stored_dtype is None else file.dtype


def _steps(files: Sequence[FileTensor], axis: int) -> Shape:
    """Cuts the other axes, between chunks, if those are too long along `axis` for one block."""
    steps = list(files[0].shape)
    if not all(file.chunks for file in files):
        return tuple(steps)
    chunks = list(zip(*(file.chunks or () for file in files), strict=True))
    steps[axis] = min(max(chunks[axis]), max(file.shape[axis] for file in files))
    for i in range(len(steps)):
        over = math.prod(steps) * files[0].dtype.itemsize / _BLOCK_BYTES
        if i != axis and over > 1:
            steps[i] = min(steps[i], whole_chunks(int(steps[i] / over), math.lcm(*chunks[i])))
    return tuple(steps)


def join(files: Sequence[FileTensor], axis: int, chunk: int | None) -> JoinedFiles:
    first = files[0]
    if first.ndim == 0:
        raise InvalidArgumentError(f"{first!r} is a scalar, which has no axis to join along")
    (axis,) = reduced_axes(axis, first.ndim)
    decoded = any(file.stored_dtype is not None for file in files)

    def across(file: FileTensor) -> object:
        return _dtype_of(file, decoded), file.ndim, file.shape[:axis], file.shape[axis + 1 :]

    for file in files:
        if across(file) != across(first):
            raise InvalidArgumentError(
                f"{file!r} does not match {first!r}; files may differ only along axis {axis}"
            )
        if any(file.dims) and any(first.dims) and file.dims != first.dims:
            raise InvalidArgumentError(
                f"{file!r} has the dimensions {file.dims}, and {first!r} has {first.dims}"
            )

    steps = _steps(files, axis)
    line_bytes = math.prod(steps[:axis] + steps[axis + 1 :]) * first.dtype.itemsize
    blocks = []
    for file in files:
        step = chunk or file.shape[axis]
        if file.chunks:
            step = whole_chunks(chunk or _BLOCK_BYTES // max(line_bytes, 1), file.chunks[axis])
        ends = itertools.accumulate(sizes_of(file.shape[axis], step), initial=0)
        for start, stop in itertools.pairwise(ends):
            blocks.append(file[(*[slice(None)] * axis, slice(start, stop))])
    return JoinedFiles(tuple(blocks), axis, steps)
