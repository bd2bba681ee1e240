"""Turns what a caller holds into a NumPy array with the same meaning, or refuses it by name.

`numpy.asarray` alone would drop masks and round integers. So it only gets plain numbers and
buffers: containers are taken apart here, and another library's object is converted by that library.

What may have gaps, such as a nullable column, becomes a masked array, even if it has none.
"""

import decimal
import itertools
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sumac._errors import InputError
from sumac._types import DTYPE_NAMES, Array

# NumPy's limit. It also ends a list that holds itself.
_MAX_DEPTH = 64
_INTEGERS = (int, np.integer, np.bool_)
# NumPy mixes these without loss, except for integers.
_PLAIN = (*_INTEGERS, float, complex, np.floating, np.complexfloating)


def as_array(x: object, depth: int = 0) -> Array:
    """A view of `x`, where it has memory to view. Raises InputError."""
    if type(x) is np.ndarray and x.dtype != object:
        return x
    if depth > _MAX_DEPTH:
        raise InputError(f"the input nests over {_MAX_DEPTH} deep, or holds itself")
    if isinstance(x, list | tuple):
        return _from_nested(x, depth)
    if isinstance(x, np.ndarray):
        return _from_numpy(x, depth)
    if isinstance(x, numbers.Number | np.generic | str | bytes):
        return _from_scalar(x)
    if _is_a(x, "torch", "Tensor"):
        return _from_torch(x)
    if getattr(x, "__dask_graph__", lambda: None)() is not None:
        raise InputError("a Dask array would be computed whole; use sumac.dask, or x.compute()")
    if _is_a(x, "xarray", "DataArray", "Variable"):
        return as_array(x.data, depth + 1)  # type: ignore[attr-defined]
    if (columns := _columns_of(x)) is not None:
        return _from_table(x, columns, depth)
    if (parts := _split_gaps(x)) is not None:
        return _with_gaps(*parts, depth)
    return _from_protocols(x, depth)


def _is_a(x: object, library: str, *classes: str) -> bool:
    """Whoever holds such an object has imported its library. Nobody else should wait for it."""
    module = sys.modules.get(library)
    return any(isinstance(x, getattr(module, name, ())) for name in classes)


def _refusal(x: object, remedy: str) -> InputError:
    library = type(x).__module__.partition(".")[0]
    name = type(x).__name__ if library == "builtins" else f"{library}'s {type(x).__name__}"
    return InputError(f"{name} cannot be reduced; {remedy}")


def _from_numpy(x: Array, depth: int) -> Array:
    if x is np.ma.masked:
        # A bool, so that it does not turn the integers beside it into floats.
        return np.ma.MaskedArray(False, True)
    array = np.asarray(x)
    masked = isinstance(x, np.ma.MaskedArray) and x.dtype.names is None
    if array.dtype != object:
        return np.ma.MaskedArray(array, np.ma.getmask(x)) if masked else array
    if masked:
        gaps = np.ma.getmaskarray(x).ravel()
        elements = _with_gaps(gaps, array.ravel()[~gaps], depth)
    else:
        elements = _from_nested(array.ravel().tolist(), depth)
    return elements.reshape(array.shape + elements.shape[1:])


def _from_scalar(x: Any) -> Array:
    if isinstance(x, np.generic | bool | str | bytes):
        return np.asarray(x)
    if isinstance(x, numbers.Integral):
        return np.asarray(int(x), _integer_dtype(int(x), int(x)))
    return np.asarray(float(x) if isinstance(x, numbers.Real | decimal.Decimal) else complex(x))


def _from_nested(x: Sequence[Any], depth: int) -> Array:
    """Flattens a level at a time, so that many short rows take no Python call each."""
    shape = [len(x)]
    first = x
    while first and isinstance(first[0], list | tuple) and len(shape) <= _MAX_DEPTH:
        first = first[0]
        shape.append(len(first))
    if depth + len(shape) > _MAX_DEPTH:
        raise InputError(f"the input nests over {_MAX_DEPTH} deep, or holds itself")
    rank, types = 1, set(map(type, x))
    while x and types <= {list, tuple}:
        _check_equal((length,) for length in set(map(len, x)))
        x = list(itertools.chain.from_iterable(x))
        rank, types = rank + 1, set(map(type, x))
    if all(issubclass(kind, _PLAIN) for kind in types):
        items = _from_numbers(x, types)
    else:
        items = _stack([as_array(item, depth + rank) for item in x])
    return items.reshape(*shape[:rank], *items.shape[1:])


def _from_numbers(x: Sequence[Any], types: set[type]) -> Array:
    array = np.asarray(x)
    if array.dtype.kind not in "fO" or not x:
        return array
    if all(issubclass(kind, _INTEGERS) for kind in types):
        exact = list(map(int, x))
        return np.asarray(exact, _integer_dtype(min(exact), max(exact)))
    if array.dtype != object:
        return array
    # An integer of over 64 bits, among floats.
    return array.astype(complex if any(map(np.iscomplexobj, x)) else float)


def _integer_dtype(least: int, greatest: int) -> type[np.integer[Any]]:
    if least >= -(2**63) and greatest < 2**63:
        return np.int64
    if least >= 0 and greatest < 2**64:
        return np.uint64
    raise InputError("the input's integers fit neither int64 nor uint64; use floats")


def _check_equal(shapes: Iterable[tuple[int, ...]]) -> None:
    first, *others = sorted(shapes)
    if others:
        raise InputError(
            f"the input is ragged: it has items of shape {first} and of {others[0]}; "
            "pad them, or reduce them in a batch"
        )


def _stack(arrays: list[Array]) -> Array:
    """Along a new first axis, in a dtype that keeps integers exact unless there are floats too."""
    _check_equal({array.shape for array in arrays})
    if any(isinstance(array, np.ma.MaskedArray) for array in arrays):
        # What lies under a mask must not choose the dtype.
        values = _stack([np.ma.filled(array, np.zeros(1, array.dtype)[0]) for array in arrays])
        return np.ma.MaskedArray(values, [np.ma.getmaskarray(array) for array in arrays])
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return np.asarray(arrays)
    for dtype in dtypes:
        if dtype.name not in DTYPE_NAMES.values():
            raise InputError(f"the input holds {dtype}, which is no dtype of Sumac's; convert it")
    # NumPy's rules for mixing are not those of ml_dtypes, whose floats all fit a float32.
    common = np.result_type(*("f4" if d.type.__module__ != "numpy" else d for d in dtypes))
    if common.kind == "f" and all(dtype.kind in "biu" for dtype in dtypes):
        ends = [int(end) for a in arrays if a.size for end in (a.min(), a.max())] or [0]
        common = np.dtype(_integer_dtype(min(ends), max(ends)))
    return np.asarray([array.astype(common, copy=False) for array in arrays])


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        raise InputError("a nested tensor is ragged; reduce each of x.unbind(), in a batch")
    if tensor.is_quantized:
        raise InputError(
            f"a quantized tensor of {tensor.dtype} would lose its scale; use x.dequantize(), "
            "or x.int_repr() and quantization=(x.q_scale(), x.q_zero_point())"
        )
    if tensor.layout != torch.strided:
        raise InputError(f"a tensor of layout {tensor.layout} is not dense; use x.to_dense()")
    if _is_a(tensor, "torch.masked", "MaskedTensor"):
        return np.ma.MaskedArray(_from_torch(tensor.get_data()), ~_from_torch(tensor.get_mask()))
    if tensor.device.type != "cpu":
        raise InputError(f"the tensor is on the device {tensor.device}; use x.cpu()")
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in DTYPE_NAMES.values():
        raise InputError(f"a tensor of {tensor.dtype} cannot be reduced; convert it with x.to()")
    array: Array
    try:
        plain = tensor.detach().resolve_conj().resolve_neg()
        if name.startswith(("bfloat", "float8")):
            # torch gives NumPy only the dtypes that NumPy itself has.
            array = plain.view(torch.int16 if name == "bfloat16" else torch.int8).numpy().view(name)
        else:
            array = plain.numpy()
    except RuntimeError as error:
        raise _refusal(tensor, f"make a plain tensor of it ({error})") from None
    return array


def _columns_of(x: Any) -> list[Any] | None:
    if _is_a(x, "pandas", "DataFrame"):
        dtypes = set(x.dtypes)
        alike = len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind != "O" for d in dtypes)
        # Then pandas has the elements in one array.
        return [] if alike else [column for _, column in x.items()]
    if _is_a(x, "polars", "DataFrame"):
        return list(x.get_columns())
    if _is_a(x, "pyarrow", "Table", "RecordBatch"):
        return list(x.columns)
    return None


def _from_table(table: Any, columns: list[Any], depth: int) -> Array:
    if not columns:
        return as_array(np.asarray(table), depth + 1)
    return _stack([as_array(column, depth + 1) for column in columns]).swapaxes(0, 1)


def _split_gaps(x: Any) -> tuple[Array, Any] | None:
    """Of a column that may have gaps: where they are, and its other elements."""
    if _is_a(x, "pandas", "Series", "Index") and not _is_a(x, "pandas", "MultiIndex"):
        if isinstance(x.dtype, np.dtype) and x.dtype != object:
            return None
        x = x.array
    if _is_a(x, "pandas.arrays", "NumpyExtensionArray") and x.dtype.kind != "O":
        return None
    if _is_a(x, "pandas.api.extensions", "ExtensionArray"):
        gaps = np.asarray(x.isna())
        return gaps, x[~gaps] if gaps.any() else x
    if _is_a(x, "polars", "Series"):
        return np.asarray(x.is_null()), x.drop_nulls()
    if _is_a(x, "pyarrow", "Array", "ChunkedArray"):
        return np.asarray(x.is_null()), x.drop_null()
    return None


def _with_gaps(gaps: Array, others: Any, depth: int) -> Array:
    present = as_array(np.asarray(others), depth + 1)
    if not gaps.any():
        return np.ma.MaskedArray(present)
    whole: Array = np.ma.MaskedArray(np.zeros((gaps.size, *present.shape[1:]), present.dtype), True)
    whole[~gaps] = present
    return whole


def _from_protocols(x: Any, depth: int) -> Array:
    if x is None or x is getattr(sys.modules.get("pandas"), "NA", None):
        raise InputError(f"the input holds {x}; write NaN for a gap, and use skip_nan")
    if _is_a(x, "scipy.sparse", "sparray", "spmatrix"):
        raise _refusal(x, "it is sparse, so use x.toarray()")
    if hasattr(x, "__array__"):
        # Not through NumPy, which would drop the mask of what this gives.
        return as_array(x.__array__(), depth + 1)
    if hasattr(x, "__array_interface__") or hasattr(x, "__array_struct__") or _has_buffer(x):
        return as_array(np.asarray(x), depth + 1)
    if isinstance(x, Mapping):
        raise _refusal(x, "use list(x.values()), or reduce each value in a batch")
    if hasattr(x, "__len__") and hasattr(x, "__getitem__"):
        return _from_nested(list(x), depth)
    raise _refusal(x, "use list(x)" if isinstance(x, Iterable) else "give an array of numbers")


def _has_buffer(x: Any) -> bool:
    try:
        memoryview(x).release()
    except TypeError:
        return False
    return True
