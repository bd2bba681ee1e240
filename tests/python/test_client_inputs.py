"""Whatever a Python caller hands in keeps its meaning, or is refused by name."""

import collections
import decimal
import fractions

import dask.array
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sumac
import torch
import xarray

BIG = 2**60 + 1
GAPPY = np.ma.masked_equal([4.0, -999.0], -999)
TORCH_DTYPES = ["float32", "float16", "bfloat16", "int8", "bool"]
TORCH_DTYPES += [f"float8_{f}" for f in ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore:.*(prototype|quant)")


class Behind:
    """Gives its elements through __array__, as a variable of netCDF4 does."""

    def __init__(self, elements):
        self.elements = elements

    def __array__(self, dtype=None, copy=None):
        return self.elements


class Rows:
    """A sequence by its methods alone, as a dataset of PyTorch's is."""

    def __init__(self, *rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def objects(*items):
    array = np.empty(len(items), object)
    for i, item in enumerate(items):
        array[i] = item
    return array


WRAPPERS = {
    "list": lambda x: [x, x],
    "deep": lambda x: ([[x], [x]],),
    "deque": lambda x: collections.deque([x, x]),
    "sequence": lambda x: Rows(x, x),
    "objects": lambda x: objects(x, x),
    "__array__": lambda x: [Behind(x), x],
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_what_has_no_meaning_is_refused_by_name_at_any_depth(client, wrapper):
    for x, complaint in [
        (dask.array.ones(2), "sumac.dask"),
        (scipy.sparse.eye_array(2), r"scipy's dia_array .* x.toarray\(\)"),
        (scipy.sparse.csr_matrix([[1]]), r"csr_matrix .* x.toarray\(\)"),
        ({"a": 1}, r"dict .* list\(x.values\(\)\)"),
        ({1, 2}, r"set .* list\(x\)"),
        (None, "holds None; write NaN"),
        (pd.NA, "holds <NA>; write NaN"),
        ([[1], [1, 2]], "ragged"),
        (torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested .* x.unbind"),
        (torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8), "qint8 .* x.dequantize"),
        (torch.ones(2).to_sparse(), "sparse_coo .* x.to_dense"),
        (torch.ones(1, device="meta"), "meta; use x.cpu"),
        ([np.uint64(2**63), np.int8(-1)], "neither int64 nor uint64"),
    ]:
        for given in x, WRAPPERS[wrapper](x):
            with pytest.raises(TypeError, match=complaint) as raised:
                client.sum(given)
            assert isinstance(raised.value, sumac.InvalidArgumentError)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_what_is_numeric_is_answered_at_any_depth(client, wrapper):
    for x, total in [
        ([np.uint64(BIG), 1], BIG + 1),
        ([np.uint64(BIG), np.int8(-3), True], BIG - 2),
        ([np.array([BIG], "u8"), np.array([-3])], BIG - 3),
        ([[BIG], np.array([1], "u8")], BIG + 1),
        (range(BIG, BIG + 1), BIG),
        (objects(BIG, 1), BIG + 1),
        (pd.array([BIG, 1]), BIG + 1),
        (pd.Series([BIG, 1], dtype="int64[pyarrow]"), BIG + 1),
        (pd.DataFrame({"a": np.array([BIG], "u8"), "b": [-3], "c": [True]}), BIG - 2),
        (pl.DataFrame({"a": np.array([BIG], "u8"), "b": [-3]}), BIG - 3),
        (pa.table({"a": np.array([BIG], "u8"), "b": [-3]}), BIG - 3),
        (xarray.DataArray([BIG, 1]), BIG + 1),
        (np.ma.array([BIG, 1], mask=[0, 0]), BIG + 1),
        ([torch.tensor(BIG), np.uint64(1)], BIG + 1),
        ([torch.tensor(value, requires_grad=True) for value in (2.0, 4.0)], 6.0),
        (torch.tensor([1.5], dtype=torch.bfloat16), 1.5),
        ([ml_dtypes.float8_e4m3fn(0.5), np.int8(101), ml_dtypes.bfloat16(2)], 103.5),
        ([fractions.Fraction(1, 2), decimal.Decimal("0.25"), 1], 1.75),
        ([2**70, 0.0], 2.0**70),
        (GAPPY, 4.0),
        (Behind(GAPPY), 4.0),
        ([BIG, np.ma.masked], BIG),
        (np.ma.array([BIG, None], mask=[0, 1]), BIG),
        ([np.ma.array([2**64 - 1, BIG], "u8", mask=[1, 0]), [-1, -2]], BIG - 3),
        (torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])), 1.0),
        (pd.array([BIG, None]), BIG),
        (pa.array([BIG, None]), BIG),
        (pl.Series([BIG, None]), BIG),
        (pd.Series([BIG, None], dtype=object).astype("category"), BIG),
    ]:
        for given, expected in (x, total), (WRAPPERS[wrapper](x), 2 * total):
            got = client.sum(given).item()
            assert (got, type(got)) == (expected, type(expected)), given


COLUMNS = {"a": [1, None, 3], "b": [0.5, 1.5, None]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({name: pd.array(values) for name, values in COLUMNS.items()}),
        pd.DataFrame(COLUMNS, dtype=object),
        pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
        pa.table(COLUMNS),
        pl.DataFrame(COLUMNS),
    ],
    ids=["nullable", "objects", "arrow_backed", "arrow", "polars"],
)
def test_a_gap_in_a_column_is_left_out(client, frame):
    assert client.mean(frame, axis=0).tolist() == [2, 1]
    assert client.count(frame, axis=1).tolist() == [2, 1, 1]


def test_a_nan_in_a_column_is_no_gap(client):
    values = [1.0, np.nan]
    for x in pd.DataFrame(COLUMNS), pd.Series(values).array, pl.Series(values), pa.array(values):
        assert np.isnan(client.mean(x))


def test_columns_of_any_kind_of_number_may_have_gaps(client):
    assert client.sum(pd.array([True, None, True])) == 2
    assert client.count(pd.array([None, None], "Int8")) == 0
    assert client.sum(pd.array([1.5, None], "Float32")).dtype == np.float32
    assert client.sum(pl.Series([1.5, None]).cast(pl.Decimal(4, 1))) == 1.5
    with pytest.raises(sumac.InvalidArgumentError, match="holds <U1"):
        client.sum(pd.DataFrame({"a": [1], "b": ["x"]}))


@pytest.mark.parametrize("dtype", ["i2", "u8", ">i8", "?", "f4", "bfloat16", "c8"])
def test_a_masked_array_of_any_dtype_is_reduced_without_its_gaps(client, dtype):
    x = np.ma.array([1, 0, 1, 0], dtype, mask=[0, 1, 0, 0])
    assert client.mean(x, where=[1, 1, 1, 0]) == 1
    assert client.sum([x, x]).dtype == client.sum(x.data).dtype


def test_a_mask_hides_no_nan_and_leaves_the_array_as_it_is(client):
    x = np.ma.array([[np.nan, 1], [np.nan, 2]], mask=[[1, 0], [0, 0]])
    np.testing.assert_equal(client.sum(x, 1), [1, np.nan])
    np.testing.assert_equal(client.sum(np.zeros((2, 2)), 1, minus=x), [-1, np.nan])
    np.testing.assert_equal(client.sum(client.put("masked", x, overwrite=True), 1), [1, np.nan])
    assert x.data.tobytes() == np.array([np.nan, 1, np.nan, 2]).tobytes()


@pytest.mark.parametrize("role", ["weights", "where", "minus", "groups"])
def test_a_gap_in_an_operand_leaves_its_element_out(client, role):
    for operand in (
        np.ma.array([1, 9], "u8", mask=[0, 1]),
        pa.array([True, None]),
        [1, np.ma.masked],
    ):
        assert np.sum(client.count([[5, 6], [7, 8]], **{role: operand})) == 2


def test_gaps_are_stored_as_missing(client):
    stored = client.put("gaps", pd.array([BIG, None, 1]), overwrite=True)
    assert client.get(stored).tolist() == [BIG, None, 1]
    for x, options, complaint in [
        (GAPPY * 1j, {}, "give the mask as where"),
        (GAPPY, {"decoding": sumac.Decoding(scale=2)}, "lose their mask"),
    ]:
        with pytest.raises(sumac.InputError, match=complaint):
            client.put("gaps", x, **options)


def test_a_list_that_holds_itself_is_refused(client):
    first, last = [], [np.ones(1)]
    first += [first, first]
    last.append(last)
    for x in first, last:
        with pytest.raises(ValueError, match="holds itself"):
            client.sum(x)


def test_nested_lists_keep_numpys_shape_and_dtype(client):
    for x in [[[], []], [[1.5, 2]], [[np.float32(1)], (np.float32(2),)], [[1], np.ones(1, "i1")]]:
        np.testing.assert_array_equal(client.max(x, axis=()), np.asarray(x), strict=True)


@pytest.mark.parametrize("name", TORCH_DTYPES)
def test_pytorch_tensors_are_arrays(client, name):
    for shape in [(4, 6), (1500, 1000)]:
        x = torch.randint(1, 5, shape, generator=torch.manual_seed(0)).to(getattr(torch, name))
        for view in [x, x.T, x[1:, ::2], x[:1].expand(3, -1), x[0, 0]]:
            wide, axis = view.double(), -1 if view.ndim else None
            assert client.sum(view, axis).tolist() == wide.sum(axis).tolist()
            assert client.argmax(view) == wide.argmax()


def test_pytorch_tensors_may_be_lazy_or_need_gradients(client):
    assert client.max(torch.tensor([1.5, 3], dtype=torch.bfloat16)).dtype.name == "bfloat16"
    assert client.mean(torch.nn.Linear(1, 3).bfloat16().weight * 0 + 2) == 2
    assert client.sum(torch.tensor([1 + 2j]).conj()) == 1 - 2j
    assert client.sum(client.put("torch", torch.ones(3, dtype=torch.bfloat16), overwrite=True)) == 3
