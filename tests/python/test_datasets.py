"""Zarr, netCDF and HDF5 give what their own libraries and xarray read."""

import json

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import sumac
import xarray
import zarr
from datasets import WRITERS, assert_reads, assert_written_is_read, packed_series, pick, write
from sumac import Client, Decoding

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def root(shared_server):
    return shared_server.root


@pytest.mark.parametrize("writer", WRITERS)
def test_random_forms(client, root, writer):
    for seed in range(25):
        assert_written_is_read(client, write(writer, root, seed), seed)


@pytest.mark.long
@pytest.mark.parametrize("writer", WRITERS)
def test_many_random_forms(client, root, writer):
    for seed in range(25, 400):
        assert_written_is_read(client, write(writer, root, seed), seed)


@pytest.mark.parametrize("seed", range(6))
def test_files_are_joined_each_with_its_own_decoding(client, root, seed):
    random = np.random.default_rng(seed)
    paths, parts = packed_series(random, root, f"series-{seed}", [4, 0, 7, 1, 5])
    whole = np.concatenate(parts)
    for _ in range(4):
        assert_reads(client, client.files(paths, "sst"), whole, np.isnan(whole), random)
    axis = pick(random, 0, 1, -1)
    for stack, join in (True, np.stack), (False, np.concatenate):
        whole = join([parts[0], parts[0]], axis)
        handle = client.files(paths[:1] * 2, "sst", axis=axis, stack=stack)
        assert_reads(client, handle, whole, np.isnan(whole), random)


def test_files_of_any_format_and_order_are_joined(client, root):
    x = np.random.default_rng(0).random((4, 6, 5))
    np.save(root / "join-c.npy", x)
    np.save(root / "join-f.npy", np.asfortranarray(x + 1))
    np.savez_compressed(root / "join.npz", np.asfortranarray(x + 2))
    zarr.create_array(root / "join.zarr", data=x + 3, chunks=(3, 2, 2))
    paths = ["join-c.npy", "join-f.npy", "join.npz", "join.zarr"]
    for axis in range(3):
        whole = np.concatenate([x + i for i in range(4)], axis)
        assert_reads(
            client, client.files(paths, axis=axis), whole, None, np.random.default_rng(axis)
        )


def test_files_that_do_not_fit_together_are_refused(client, root):
    for name, dims, shape, dtype in [
        ("fit-a", "xy", (2, 2), "f4"),
        ("fit-b", "yx", (2, 2), "f4"),
        ("fit-c", "xy", (2, 3), "f4"),
        ("fit-d", "xy", (2, 2), "f8"),
    ]:
        xarray.Dataset({"v": (list(dims), np.ones(shape, dtype))}).to_netcdf(root / name)
    for other, words in ("fit-b", "dimensions"), ("fit-c", "shape"), ("fit-d", "float64"):
        with pytest.raises(sumac.InvalidArgumentError, match=f"{other}.*{words}"):
            client.files(["fit-a", other], "v")
    with pytest.raises(sumac.NotFoundError, match="fit-z"):
        client.files(["fit-a", "fit-z"], "v")
    with pytest.raises(sumac.InvalidArgumentError, match="no axis 2"):
        client.files(["fit-a", "fit-a"], "v", axis=2)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4", 2, 3])
def test_names_attributes_and_chunks_are_described(client, root, form):
    attrs = {"units": "°C", "levels": [1, 2], "weight": 0.5}
    values = [[1.5, np.nan, 3], [4, 5, 6]]
    dataset = xarray.Dataset({"t": (("time", "x"), values, attrs)}, {"time": [10, 20]})
    encoding = {"dtype": "i2", "_FillValue": -1, "scale_factor": 0.5}
    path = root / f"described-{form}"
    if form in (2, 3):
        dataset.to_zarr(path, encoding={"t": encoding | {"chunks": (1, 2)}}, zarr_format=form)
    else:
        chunking = {"chunksizes": (1, 2)} if form == "NETCDF4" else {}
        dataset.to_netcdf(path, format=form, encoding={"t": encoding | chunking})
    assert sorted(client.file_tensors(path.name)) == ["t", "time"]
    t = client.file(path.name, "t")
    assert (t.dims, t[0].dims, t.dtype, t.stored_dtype) == (("time", "x"), ("x",), "f4", "i2")
    assert t.chunks == (None if form == "NETCDF3_CLASSIC" else (1, 2))
    assert attrs.items() <= t.attrs.items()
    assert t.decoding == Decoding(missing=-1, scale=0.5)
    assert client.mean(t, axis="time").tolist() == [2.75, 5, 4.5]
    assert client.get(client.file(path.name, "t", raw=True)[0]).tolist() == [3, -1, 6]
    assert client.sum(t[0], decoding=Decoding(missing=6)) == 2
    with pytest.raises(sumac.NotFoundError, match='"t", "time"'):
        client.file(path.name, "absent")


def test_a_put_of_a_handle_keeps_missing_apart_from_nan(client, root):
    with h5py.File(root / "hot.h5", "w") as file:
        file.create_dataset("x", data=[[[1, -9], [np.nan, 4]]] * 2, chunks=(1, 1, 2), dtype="f4")
        file["x"].attrs["missing_value"] = -9.0
    hot = client.put("hot", client.file("hot.h5", "x")[1], overwrite=True)
    (root / "hot.h5").unlink()
    assert hot.shape == (2, 2)
    np.testing.assert_equal(client.mean(hot, axis=1), [1, np.nan])
    np.testing.assert_equal(client.get(hot), [[1, np.nan], [np.nan, 4]])
    assert client.mean(client.put("hot", hot[:, 1], overwrite=True)) == 4
    client.delete("hot")


@pytest.mark.parametrize(
    ("dtype", "codes", "attributes", "expected"),
    [
        ("i1", [-1, -2], {"_Unsigned": "true", "_FillValue": np.int8(-1)}, [np.nan, 254]),
        ("u1", [255, 1], {"_Unsigned": "false"}, [-1, 1]),
        ("f4", [1e20, 2], {"missing_value": 1e20}, [np.nan, 2]),
        ("i2", [1, 2], {"missing_value": "none", "valid_max": 1}, [1, 2]),
        ("i2", [0, 2], {"_FillValue": np.nan}, [0, 2]),
    ],
)
def test_attributes_as_people_write_them(client, root, dtype, codes, attributes, expected):
    with h5py.File(root / "attributes.h5", "w") as file:
        file.create_dataset("x", data=np.array(codes, dtype)).attrs.update(attributes)
    np.testing.assert_equal(client.get(client.file("attributes.h5")), expected)


def test_blosc_in_hdf5_and_a_chunk_that_skipped_it(client, root):
    """Apart from the random forms, since that filter's writer fails on what it cannot compress."""
    x = np.arange(4000).reshape(2, 2000)
    with h5py.File(root / "blosc.h5", "w") as file:
        dataset = file.create_dataset("x", data=x, chunks=(1, 2000), **hdf5plugin.Blosc())
        dataset.id.write_direct_chunk((1, 0), x[1].tobytes(), filter_mask=1)
    np.testing.assert_equal(client.get(client.file("blosc.h5")), x)


def test_a_variable_shorter_than_its_unlimited_dimension_ends_in_fill(client, root):
    with netCDF4.Dataset(root / "short.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 2)
        file.createVariable("long", "i4", ["time"])[:7] = 1
        file.createVariable("x", "f4", ["time", "x"], fill_value=-1, chunksizes=(2, 2))[:3] = 5
    tensors = client.file_tensors("short.nc")
    assert {name: x.dims for name, x in tensors.items()} == {"long": ("time",), "x": ("time", "x")}
    np.testing.assert_equal(client.get(tensors["x"][:, 0]), [5, 5, 5] + [np.nan] * 4)


def test_a_zarr_fill_is_missing_only_in_a_dataset_of_version_2(client, root):
    counts = []
    for form, names in (2, None), (2, ["x"]), (3, ["x"]):
        path = root / f"fill-{len(counts)}.zarr"
        named = {"dimension_names": names} if form == 3 else {}
        array = zarr.create_array(path, data=np.arange(3), fill_value=0, zarr_format=form, **named)
        if names and form == 2:
            array.attrs["_ARRAY_DIMENSIONS"] = names
        counts.append(client.count(client.file(path.name)))
    assert counts == [3, 2, 3]


def test_a_transpose_around_shards_and_a_fill_of_bits(client, root):
    x = np.arange(96, dtype="f4").reshape(4, 6, 4)
    codecs = [
        zarr.codecs.TransposeCodec(order=(2, 0, 1)),
        zarr.codecs.ShardingCodec(chunk_shape=(2, 1, 2)),
    ]
    path = root / "around.zarr"
    zarr.create((5, 6, 4), chunks=(2, 2, 4), dtype="f4", codecs=codecs, store=path)[:4] = x
    metadata = json.loads((path / "zarr.json").read_text())
    (path / "zarr.json").write_text(json.dumps(metadata | {"fill_value": "0x40000000"}))
    expected = np.concatenate([x, np.full((1, 6, 4), 2)])
    np.testing.assert_equal(client.get(client.file(path.name)), expected)


@pytest.mark.parametrize("chunks", [(1, 300, 400), (45, 16, 32), (7, 100, 3)])
def test_bits_do_not_depend_on_threads_or_memory(serve, tmp_path, chunks):
    x = np.random.default_rng(0).normal(1e3, 1, (45, 300, 400))
    zarr.create_array(tmp_path / "x.zarr", data=x, chunks=chunks, compressors=None)
    axes, answers = [0, (1, 2), None], []
    for flags in ["--threads=1", "--memory-limit=64MiB"], ["--threads=7"]:
        with Client(serve(tmp_path, *flags).target) as client:
            handle = client.file("x.zarr")
            answers.append([client.reduce(handle, ["sum", "std", "argmax"], a) for a in axes])
    np.testing.assert_equal(*answers)
    for axis, results in zip(axes, answers[0], strict=True):
        np.testing.assert_allclose(results["sum"], x.sum(axis), rtol=1e-13)
        np.testing.assert_allclose(results["std"], x.std(axis), rtol=1e-11)
    assert answers[0][2]["argmax"] == x.argmax()
