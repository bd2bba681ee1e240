"""Handles: tensors that are on the server already, and parts of them."""

import dataclasses
import json
import math
import operator
from types import EllipsisType
from typing import Any, Self, SupportsIndex, TypeAlias, TypeVar

from sumac import _pb as pb
from sumac._decoding import Decoding, decoding_in
from sumac._errors import InvalidArgumentError
from sumac._types import DEVICE_NAMES, DType, Quantization, Shape, dtype_from_wire

Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
H = TypeVar("H", bound="Handle")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Handle:
    """Names elements without holding them. It takes integers, slices and `...` as an array does.

    `None` adds an axis of size 1, so that an operand broadcasts as it should.
    """

    dtype: DType
    # For each dimension of the whole tensor, the indices that are left, or the one that was picked.
    # None among them is an axis that was added.
    selection: tuple[range | int | None, ...]

    @property
    def shape(self) -> Shape:
        left = (part for part in self.selection if not isinstance(part, int))
        return tuple(1 if part is None else len(part) for part in left)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __array__(self, *args: object, **kwargs: object) -> None:
        # Else NumPy would take it for a sequence, and make a handle for every element.
        raise TypeError("a handle's elements are on the server; pass it to a reduction, or to get")

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Self:
        keys = list(key) if isinstance(key, tuple) else [key]
        gaps = [i for i, item in enumerate(keys) if item is Ellipsis]
        missing = self.ndim - sum(item is not None and item is not Ellipsis for item in keys)
        if missing < 0 or len(gaps) > 1:
            raise IndexError(f"{key!r} has too many indices for shape {self.shape}")
        gap = gaps[0] if gaps else len(keys)
        keys[gap : gap + 1] = [slice(None)] * missing
        selection: list[range | int | None] = []
        parts = iter(self.selection)
        for item in keys:
            if item is None:
                selection.append(None)
                continue
            while isinstance(part := next(parts), int):
                selection.append(part)
            if part is not None:
                selection.append(_select(part, item))
            elif isinstance(left := _select(range(1), item), range):
                if not left:
                    raise IndexError(f"{item!r} leaves nothing of an axis that None added")
                selection.append(None)
        return dataclasses.replace(self, selection=(*selection, *parts))


def _select(indices: range, key: Index) -> range | int:
    if isinstance(key, slice):
        selected = indices[key]
        if selected.step < 0:
            raise IndexError(f"a handle's slice has step {key.step}; use a positive one")
        return selected
    if isinstance(key, bool) or not isinstance(key, SupportsIndex):
        raise IndexError(f"a handle takes integers, slices, None and '...', not {key!r}")
    if not -len(indices) <= operator.index(key) < len(indices):
        raise IndexError(f"index {key} is out of range for a dimension of size {len(indices)}")
    return indices[key]


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredTensor(Handle):
    """One put's tensor in a server's memory. Using it fails once the name holds another."""

    name: str
    version: str
    device: str
    quantization: Quantization | None
    # As of when the handle was made; None if the tensor stays until it is deleted.
    expires_in_seconds: float | None = dataclasses.field(compare=False)
    # Applies to each reduction that has none of its own.
    decoding: Decoding | None = dataclasses.field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"StoredTensor({self.name!r}, shape={self.shape}, dtype={self.dtype})"


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileTensor(Handle):
    """A tensor in a file of the server's, or the tensors of several files as one.

    Its dtype is that of the decoded values. Of several files, what describes it is the first's.
    """

    path: str
    name: str
    # Ignores what the attributes say of missing and packed values.
    raw: bool = False
    # The files that follow, joined along `axis`, or with `stack` along a new axis in that place.
    more_paths: tuple[str, ...] = ()
    axis: int = 0
    stack: bool = False

    attrs: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    codecs: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    # What the attributes say, and the dtype of the codes if any file is decoded.
    decoding: Decoding | None = dataclasses.field(default=None, compare=False)
    stored_dtype: DType | None = dataclasses.field(default=None, compare=False)
    # For each dimension of the whole tensor, or for none.
    whole_dims: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    whole_chunks: Shape = dataclasses.field(default=(), compare=False)

    @property
    def dims(self) -> tuple[str | None, ...]:
        """The name of each axis, or None where it has none."""
        return tuple(name or None for name in self._left(self.whole_dims, None))

    @property
    def chunks(self) -> Shape | None:
        """The size of the file's chunks along each axis; None if it has none."""
        return self._left(self.whole_chunks, 1) if self.whole_chunks else None

    def _left(self, items: tuple[Any, ...], default: object) -> tuple[Any, ...]:
        """Of an item for each dimension of the whole tensor, one for each axis."""
        own = iter(items)
        pairs = ((default if p is None else next(own, default), p) for p in self.selection)
        return tuple(item for item, part in pairs if not isinstance(part, int))

    def __repr__(self) -> str:
        return f"FileTensor({self.path!r}, {self.name!r}, shape={self.shape}, dtype={self.dtype})"


def stored_from_wire(info: pb.StoredTensorInfo) -> StoredTensor:
    codes = Quantization(info.quantization.scale, info.quantization.zero_point)
    return StoredTensor(
        dtype=dtype_from_wire(info.dtype),
        selection=tuple(map(range, info.shape)),
        name=info.name,
        version=info.version,
        device=DEVICE_NAMES.get(info.device, "unknown"),
        quantization=codes if info.HasField("quantization") else None,
        expires_in_seconds=info.expires_in_seconds if info.HasField("expires_in_seconds") else None,
        decoding=decoding_in(info),
    )


def _attribute_from_wire(attribute: pb.Attribute) -> Any:
    if attribute.json:
        return json.loads(attribute.json)
    items = [*attribute.texts, *attribute.values, *attribute.int_values, *attribute.uint_values]
    return items if attribute.is_list or len(items) != 1 else items[0]


def file_from_wire(named: pb.FileTensor, info: pb.FileTensorInfo) -> FileTensor:
    if info.unreadable_reason:
        raise InvalidArgumentError(info.unreadable_reason)
    return FileTensor(
        dtype=dtype_from_wire(info.dtype),
        selection=tuple(map(range, info.shape)),
        path=named.path,
        name=info.name,
        raw=named.raw,
        more_paths=tuple(named.more_paths),
        axis=named.axis,
        stack=named.stack,
        attrs={each.name: _attribute_from_wire(each) for each in info.attributes},
        codecs=tuple(info.codecs),
        decoding=decoding_in(info),
        stored_dtype=dtype_from_wire(info.stored_dtype) if info.stored_dtype else None,
        whole_dims=tuple(info.dimensions),
        whole_chunks=tuple(info.chunk_shape),
    )


def is_decoded(handle: StoredTensor | FileTensor) -> bool:
    """Whether it has missing or packed values of its own."""
    if isinstance(handle, FileTensor):
        return handle.stored_dtype is not None
    return handle.decoding is not None


def without_added_axes(handle: H) -> H:
    selection = tuple(part for part in handle.selection if part is not None)
    return dataclasses.replace(handle, selection=selection)


def picked_axes(handle: Handle) -> list[int]:
    """Of an input, which can lose axes but not gain any."""
    if None in handle.selection:
        raise InvalidArgumentError(f"{handle!r} has an axis from None, as only an operand may")
    return [i for i, part in enumerate(handle.selection) if isinstance(part, int)]


def name_in_request(
    handle: StoredTensor | FileTensor, request: pb.ReduceRequest | pb.GetTensorRequest | pb.Operand
) -> None:
    """Makes the handle the request's input, in which a picked index is a dimension of size 1."""
    if isinstance(handle, StoredTensor):
        request.stored.name, request.stored.version = handle.name, handle.version
    else:
        file = request.file
        file.path, file.name, file.raw = handle.path, handle.name, handle.raw
        if handle.more_paths or handle.stack:
            file.axis, file.stack = handle.axis, handle.stack
            file.more_paths.extend(handle.more_paths)
    for part in handle.selection:
        if part is None:
            continue
        indices = part if isinstance(part, range) else range(part, part + 1)
        if indices:
            step = indices.step if len(indices) > 1 else 1
            request.slices.add(start=indices[0], stop=indices[-1] + 1, step=step)
        else:
            request.slices.add(stop=0)
