"""Makes a lazy DataArray of a variable, and fetches its coordinates."""

import functools
import posixpath
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from sumac._client import Client
from sumac._errors import InvalidArgumentError, NotFoundError, UnreadDataWarning
from sumac._handles import FileTensor
from sumac._service import listed_paths
from sumac._settings import FilePath
from sumac._types import DType
from sumac.xarray._remote import RemoteArray
from sumac.xarray._sources import OnServer, Source, ask_each, fetch

if TYPE_CHECKING:
    from sumac.dask import Servers

# Attributes that say how a variable is written, and that do not hold for its decoded values.
_ENCODING = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
_ENCODING |= {"coordinates", "_ARRAY_DIMENSIONS"}


def open(
    client: "Client | Servers",
    paths: FilePath | Iterable[FilePath],
    name: str | None = None,
    *,
    concat_dim: str | None = None,
    decode_times: "bool | xr.coders.CFDatetimeCoder" = True,
    fetch_limit: int | None = 256 << 20,
) -> xr.DataArray:
    """The variable `name` of one or more of the server's files. Only coordinates are fetched.

    Files are joined in the order given along `concat_dim`, by default the first dimension, or
    stacked if they have none of that name. Whatever would fetch more than `fetch_limit` bytes of
    the variable, as arithmetic on it does, is refused.
    """
    if not isinstance(client, Client) and not hasattr(client, "_ask_now"):
        raise TypeError(f"client is a {type(client).__name__}; use a Client or sumac.dask.Servers")
    listed = listed_paths(paths if isinstance(paths, Iterable) else [paths])
    (first,) = ask_each(client, [lambda one: one.file(listed[0], name)])
    dims = _dims_of(first)
    along = concat_dim or (dims[0] if dims else None)
    if along is None and len(listed) > 1:
        raise InvalidArgumentError(f"{first!r} is a scalar; name a new dimension in concat_dim")
    stack = along is not None and along not in dims
    if along is not None and stack:
        dims.insert(0, along)
    source = _source(client, listed, name, 0 if along is None else dims.index(along), stack)

    # Times are decoded file by file, since each may count from a date of its own.
    readers = (
        functools.partial(_coordinates, path, first, along if i else None)
        for i, path in enumerate(listed)
    )
    parts = [
        xr.decode_cf(part, decode_times=decode_times, mask_and_scale=False)
        for part in ask_each(client, readers)
    ]
    coords = _joined(parts, along) if along and (stack or len(parts) > 1) else parts[0]
    data = indexing.LazilyIndexedArray(RemoteArray(source, _dtype(source, first), fetch_limit))
    variable = xr.Variable(dims, data, _attrs_of(first))
    if variable.dtype == bool:
        variable.attrs.pop("dtype", None)
    return xr.DataArray(variable, coords.coords, name=posixpath.basename(first.name) or None)


def _source(
    owner: "Client | Servers", paths: list[str], name: str | None, axis: int, stack: bool
) -> Source:
    if not isinstance(owner, Client):
        from sumac.xarray._dask import OnServers

        return OnServers(owner, owner.files(paths, name, axis=axis, stack=stack))
    if len(paths) == 1 and not stack:
        return OnServer(owner, owner.file(paths[0], name))
    return OnServer(owner, owner.files(paths, name, axis=axis, stack=stack))


def _dtype(source: Source, first: FileTensor) -> DType:
    if first.attrs.get("dtype") == "bool":  # netCDF has none, so xarray writes bytes.
        return np.dtype(bool)
    if source.dtype.kind in "iu" and first.decoding is not None and first.decoding.missing:
        return np.dtype("f8")
    return source.dtype


def _dims_of(handle: FileTensor) -> list[str]:
    return [name or f"dim_{i}" for i, name in enumerate(handle.dims)]


def _attrs_of(handle: FileTensor) -> dict[str, Any]:
    return {name: value for name, value in handle.attrs.items() if name not in _ENCODING}


def _coordinates(path: str, of: FileTensor, along: str | None, client: Client) -> xr.Dataset:
    """With `along`, leaves out the maps, such as a curved grid's, that the first file has given."""
    found = {}
    names = [*filter(None, of.dims), *str(of.attrs.get("coordinates", "")).split()]
    for name in dict.fromkeys(names):
        handle = _find(client, path, posixpath.dirname(of.name), name)
        if handle is None or not set(handle.dims) <= set(filter(None, of.dims)):
            continue
        if along is None or along in handle.dims or handle.ndim < 2:
            found[name] = handle.dims, fetch(handle, client), _attrs_of(handle)
    return xr.Dataset(coords=found)


def _find(client: Client, path: str, group: str, name: str) -> FileTensor | None:
    """Looks in the variable's group, and then in those around it."""
    try:
        return client.file(path, posixpath.join(group, name))
    except NotFoundError:
        return _find(client, path, posixpath.dirname(group), name) if group.strip("/") else None
    except InvalidArgumentError as error:
        warnings.warn(f"the coordinate {name!r} is left out: {error}", UnreadDataWarning, 1)
        return None


def _joined(parts: list[xr.Dataset], along: str) -> xr.Dataset:
    maps = {name: c.variable for name, c in parts[0].coords.items() if c.ndim > 1}
    maps = {name: c for name, c in maps.items() if along not in c.dims}
    parts = [parts[0].drop_vars(maps), *parts[1:]]
    try:
        joined = xr.concat(parts, along, "all", "different", "equals", join="exact")
    except ValueError as error:
        message = f"the files' coordinates may differ only along {along!r}: {error}"
        raise InvalidArgumentError(message) from error
    return joined.assign_coords(maps)
