"""The source of a DataArray that was opened with Servers. Nothing else here needs Dask."""

import dataclasses
import functools

import numpy as np

from sumac._handles import FileTensor
from sumac._types import Array, DType, Shape
from sumac.dask import JoinedFiles, Servers
from sumac.xarray._sources import Box, as_slice, ask_each, fetch


@dataclasses.dataclass(frozen=True)
class OnServers:
    owner: Servers
    files: JoinedFiles

    @property
    def shape(self) -> Shape:
        return self.files.shape

    @property
    def dtype(self) -> DType:
        return self.files.dtype

    def part(self, box: Box) -> JoinedFiles:
        axis, key, wanted = self.files.axis, [*map(as_slice, box)], box[self.files.axis]
        blocks, start = [], 0
        for block in self.files.blocks:
            stop = start + block.shape[axis]
            before, within = (len(range(wanted.start, end, wanted.step)) for end in (start, stop))
            key[axis] = as_slice(wanted[before:within], start)
            blocks.append(block[tuple(key)])
            start = stop
        filled = [block for block in blocks if block.shape[axis]] or blocks[:1]
        return _Sliced(tuple(filled), axis, self.files.steps, source=self, box=box)

    def handle(self, box: Box) -> FileTensor:
        origin = tuple(side[0] if side else 0 for side in box)
        shape = tuple(side[-1] + 1 - side[0] if side else 0 for side in box)
        return self.files.part(origin, shape)[tuple(slice(0, None, side.step) for side in box)]

    def fetch(self, box: Box) -> Array:
        questions = (functools.partial(fetch, block) for block in self.part(box).blocks)
        return np.concatenate(ask_each(self.owner, questions), self.files.axis)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Sliced(JoinedFiles):
    """Its blocks may have gaps between them, so a part across several is taken of the whole."""

    source: OnServers
    box: Box

    @property
    def decoded(self) -> bool:
        return self.source.files.decoded

    def part(self, origin: Shape, shape: Shape) -> FileTensor:
        sides = zip(self.box, origin, shape, strict=True)
        return self.source.handle([side[start : start + size] for side, start, size in sides])
