"""Lines operands up with the input: by name in xarray, and then by position for the server."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from sumac._errors import InvalidArgumentError
from sumac._types import Array
from sumac.xarray._remote import Selection, is_remote, selection_of

# What each operand holds at the indices that are covered but not selected.
_LEFT_OUT = {"weights": 0, "where": False, "minus": 0, "groups": -1}
# Of an array that is made or fetched without the caller's asking for it.
_MOST_ELEMENTS = 1 << 25


def check_size(what: str, sizes: Mapping[Any, int], remedy: str) -> None:
    if math.prod(sizes.values()) > _MOST_ELEMENTS:
        raise InvalidArgumentError(
            f"{what} would have the sizes {dict(sizes)} in this process, "
            f"over {_MOST_ELEMENTS:,} elements; {remedy}"
        )


def as_named(role: str, operand: object) -> xr.DataArray:
    if isinstance(operand, xr.DataArray):
        return operand
    if isinstance(operand, int | float | np.generic):
        return xr.DataArray(operand)
    raise TypeError(f"{role} is a {type(operand).__name__}; use a DataArray, or a number")


def aligned(x: xr.DataArray, others: list[tuple[str, xr.DataArray]]) -> tuple[xr.DataArray, ...]:
    """Keeps the labels that all have, as xarray's arithmetic does. Lazy arrays stay so."""
    for role, other in others:
        if not set(other.dims) <= set(x.dims):
            raise InvalidArgumentError(
                f"{role} has the dimensions {other.dims}, and the input has only {x.dims}"
            )
    arrays = xr.align(x, *(other for _, other in others), join="inner", copy=False)
    for dim, size in x.sizes.items():
        if size and not arrays[0].sizes[dim]:
            raise InvalidArgumentError(f"the input and its operands share no label of {dim!r}")
    return arrays


def for_server(
    selection: Selection,
    operands: Mapping[str, xr.DataArray | xr.Variable],
    reduced: Collection[Hashable],
) -> dict[str, Any]:
    """The options for the slices that cover `selection`. They leave out what it does not hold."""
    options: dict[str, Any] = {}
    local: dict[str, xr.Variable] = {}
    for role, operand in operands.items():
        if isinstance(operand, xr.DataArray) and is_remote(operand):
            options[role] = _handle(selection, role, operand)
        else:
            local[role] = xr.Variable(operand.dims, operand.values)

    for dim, span in selection.named.items():
        if span.repeats and (dim in reduced or any(dim in o.dims for o in operands.values())):
            raise InvalidArgumentError(
                f"the selection repeats an index of {dim!r}; select each once, and give weights"
            )
        masked = any(dim in each.dims for role, each in local.items() if role != "minus")
        if dim in reduced and span.size < len(span.cover) and not masked:
            _add_mask(local, options.keys(), dim, span.size)

    for role, variable in local.items():
        options[role] = _covering(selection, role, variable)
    return options


def _add_mask(local: dict[str, xr.Variable], lazy: Collection[str], dim: Hashable, n: int) -> None:
    """Gives `dim` to the smaller of `where` and `groups`, so that its gaps can be marked there."""
    neutral = {"where": xr.Variable((), True), "groups": xr.Variable((), np.int8(0))}
    choices = {role: local.get(role, one) for role, one in neutral.items() if role not in lazy}
    role = min(choices, key=lambda role: choices[role].size)
    local[role] = choices[role].set_dims({dim: n, **choices[role].sizes})


def _covering(selection: Selection, role: str, variable: xr.Variable) -> Array:
    spans = {dim: span for dim, span in selection.named.items() if dim in variable.dims}
    values = variable.transpose(*spans).values
    sizes = {dim: len(span.cover) for dim, span in spans.items()}
    if math.prod(sizes.values()) > values.size:
        check_size(f"with the selection's gaps, {role}", sizes, "select slices")
    for axis, (dim, span) in enumerate(spans.items()):
        if span.places is not None:
            shape = *values.shape[:axis], sizes[dim], *values.shape[axis + 1 :]
            wider = np.full(shape, _LEFT_OUT[role], values.dtype)
            wider.swapaxes(0, axis)[span.places] = values.swapaxes(0, axis)
            values = wider
    return values.reshape([sizes.get(dim, 1) for dim in selection.dims])


def _handle(selection: Selection, role: str, operand: xr.DataArray) -> object:
    own = selection_of(operand, role)
    remedy = "or call .load() on it, so that it is sent"
    if own.source.owner is not selection.source.owner:
        raise InvalidArgumentError(f"{role} has another client; open it with the input's, {remedy}")
    if list(own.named) != [dim for dim in selection.named if dim in own.named]:
        raise InvalidArgumentError(
            f"{role} has the dimensions {operand.dims}; store it in the input's order, {remedy}"
        )
    for dim, span in own.named.items():
        if not span.lines_up_with(selection.named[dim]):
            raise InvalidArgumentError(
                f"{role} has the labels of {dim!r} in another order or with other gaps than the "
                f"input's file; select slices that run the same way, {remedy}"
            )
    if own.dims == selection.dims:
        return own.source.part(own.box)
    dropped = tuple(0 if dim is None else slice(None) for dim in own.dims)
    added = tuple(slice(None) if dim in own.named else None for dim in selection.dims)
    return own.source.handle(own.box)[dropped][added]
