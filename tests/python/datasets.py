"""Writes Zarr, netCDF and HDF5 in random forms with their own libraries, and checks our reading."""

import dataclasses
import shutil
import warnings

import h5py
import hdf5plugin
import netCDF4
import numcodecs
import numpy as np
import sumac
import xarray
import zarr
from numpy_answers import COMPLEX_OPS, assert_numpy_agrees, assert_numpy_agrees_on_the_rest, sample

REAL = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]


@dataclasses.dataclass
class Written:
    """A tensor in a file, and what another library reads there."""

    path: str
    name: str
    values: np.ndarray
    # None if nothing is decoded.
    missing: np.ndarray | None = None


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def shape_and_chunks(random, least_rank=0):
    shape = tuple(int(n) for n in random.integers(1, 14, random.integers(least_rank, 5)))
    return shape, tuple(int(random.integers(1, n + 1)) for n in shape)


def some_box(random, shape):
    """Most of it, so that some chunks are never written."""
    return tuple(slice(int(random.integers(0, n // 3 + 1)), n) for n in shape)


def zarr2_options(random, dtype, shape, chunks):
    blosc = numcodecs.Blosc(pick(random, "lz4", "zstd", "zlib"), 3, pick(random, 0, 1, 2))
    plain = numcodecs.Zlib(), numcodecs.GZip(), numcodecs.Zstd(checksum=True), numcodecs.LZ4()
    shuffle = numcodecs.Shuffle(dtype.itemsize)
    return {
        "zarr_format": 2,
        "dtype": dtype.newbyteorder(pick(random, "<", ">")),
        "chunks": chunks,
        "compressors": pick(random, None, blosc, numcodecs.CRC32C(), *plain),
        "filters": pick(random, None, None, [shuffle], [shuffle, numcodecs.Fletcher32()]),
        "order": pick(random, "C", "F"),
        "chunk_key_encoding": {"name": "v2", "separator": pick(random, ".", "/")},
    }


def zarr3_options(random, dtype, shape, chunks):
    codecs = zarr.codecs
    packers = codecs.ZstdCodec(), codecs.GzipCodec(), codecs.BloscCodec(), codecs.Crc32cCodec()
    transposes = random.integers(3) if shape else 0
    options = {
        "dtype": dtype,
        "chunks": chunks,
        "filters": [
            codecs.TransposeCodec(order=random.permutation(len(shape)).tolist())
            for _ in range(transposes)
        ],
        "serializer": codecs.BytesCodec(endian=pick(random, "little", "big")),
        "compressors": [pick(random, *packers) for _ in range(random.integers(3))],
        "chunk_key_encoding": {
            "name": pick(random, "default", "v2"),
            "separator": pick(random, ".", "/"),
        },
    }
    if shape and random.random() < 0.5:
        options["shards"] = {
            "shape": tuple(n * int(random.integers(1, 4)) for n in chunks),
            "index_location": pick(random, "start", "end"),
        }
    return options


def write_zarr(random, folder, stem, options_of):
    dtype = np.dtype(pick(random, *REAL, "f2", "c8", "c16", "?"))
    shape, chunks = shape_and_chunks(random)
    options = options_of(random, dtype, shape, chunks)
    path, name = folder / f"{stem}.zarr", pick(random, "", "x", "a b/c%d/é")
    fill = pick(random, 0, 1, *([np.nan] if dtype.kind == "f" else []))
    array = zarr.create_array(path, name=name, shape=shape, fill_value=dtype.type(fill), **options)
    box = some_box(random, shape)
    array[box] = sample(random, dtype, shape)[box]
    values = np.asarray(array[...]).astype(dtype)
    if random.random() < 0.25:
        inside = pick(random, [path], [folder, path.name])
        return Written(shutil.make_archive(path, "zip", *inside).split("/")[-1], name, values)
    return Written(path.name, name, values)


def write_zarr2(random, folder, stem):
    return write_zarr(random, folder, stem, zarr2_options)


def write_zarr3(random, folder, stem):
    return write_zarr(random, folder, stem, zarr3_options)


def write_hdf5(random, folder, stem):
    dtype = np.dtype(pick(random, *REAL, "f2", "c8", "?"))
    shape, chunks = shape_and_chunks(random)
    options = {}
    if dtype.kind in "iuf":
        options["fillvalue"] = pick(random, None, 1)
    if shape and random.random() < 0.8:
        packers = [{}, {"compression": "gzip"}, hdf5plugin.Zstd()]
        packers.append(hdf5plugin.LZ4(nbytes=pick(random, 0, 64)))
        if dtype.kind in "iuf" and np.prod(chunks) >= 8:
            packers.append({"compression": "szip"})
        options |= dict(pick(random, *packers)) | {
            "chunks": chunks,
            "maxshape": tuple(pick(random, n, n, None) for n in shape),
            "shuffle": pick(random, False, True),
            "fletcher32": pick(random, False, True),
        }
    name = pick(random, "x", "a/b/é")
    layout = {"libver": pick(random, "earliest", "latest"), "userblock_size": pick(random, 0, 1024)}
    with h5py.File(folder / f"{stem}.h5", "w", **layout) as file:
        stored = dtype.newbyteorder(pick(random, "<", ">"))
        dataset = file.create_dataset(name, shape, stored, **options)
        if random.random() < 0.9:
            box = some_box(random, shape)
            dataset[box] = sample(random, dtype, shape)[box]
        return Written(f"{stem}.h5", name, np.asarray(dataset[()]).astype(dtype))


def packing(random, dtype):
    gaps = np.array([100, np.nan if dtype.kind == "f" else 101], dtype)
    return pick(
        random,
        {"_FillValue": gaps[1]},
        {"missing_value": gaps},
        {"_FillValue": gaps[0], "scale_factor": -0.25, "add_offset": 0.5},
        {"scale_factor": 0.5},
    )


def as_xarray_reads(path, name, **options):
    with xarray.open_dataset(path, **options) as dataset:
        variable = dataset[name].load()
    stored = np.dtype(variable.encoding["dtype"])
    narrow = stored.itemsize <= 2 or stored.name == "float32"
    values = variable.values.astype("f4" if narrow else "f8")
    return Written(path.name, name, values, np.isnan(values))


def codes_with_gaps(random, dtype, shape, attributes):
    gaps = np.atleast_1d(attributes.get("_FillValue", attributes.get("missing_value", 1)))
    codes = sample(random, dtype, shape)
    return np.where(random.random(shape) < 0.3, random.choice(gaps, shape), codes).astype(dtype)


def write_netcdf(random, folder, stem, form):
    types = REAL if form in ("NETCDF4", "NETCDF3_64BIT_DATA") else ["i1", "i2", "i4", "f4", "f8"]
    dtype = np.dtype(pick(random, *types))
    shape, chunks = shape_and_chunks(random)
    decoded = dtype.name not in ("int64", "uint64") and random.random() < 0.7
    attributes = packing(random, dtype) if decoded else {}
    codes = codes_with_gaps(random, dtype, shape, attributes)
    options = {"fill_value": attributes.pop("_FillValue", None)}
    if form == "NETCDF4" and shape:
        options |= {"chunksizes": chunks, "fletcher32": pick(random, False, True)}
        options["compression"] = pick(random, None, "zlib")
    path, names = folder / f"{stem}.nc", [f"d{axis}" for axis in range(len(shape))]
    with netCDF4.Dataset(path, "w", format=form) as file:
        for axis, name in enumerate(names):
            unlimited = (axis == 0 or form == "NETCDF4") and random.random() < 0.5
            file.createDimension(name, None if unlimited else shape[axis])
        if names and random.random() < 0.6:
            file.createVariable("other", "i1", names[:1])[: shape[0]] = 1
        variable = file.createVariable("x", dtype, names, **options)
        variable.setncatts(attributes)
        variable.set_auto_maskandscale(False)
        variable[tuple(map(slice, shape))] = codes
    return as_xarray_reads(path, "x") if decoded else Written(path.name, "x", codes)


def write_netcdf3(random, folder, stem):
    form = pick(random, "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA")
    return write_netcdf(random, folder, stem, form)


def write_netcdf4(random, folder, stem):
    return write_netcdf(random, folder, stem, "NETCDF4")


def write_xarray_zarr(random, folder, stem):
    dtype = np.dtype(pick(random, "i2", "u1", "i4", "f4", "f8"))
    shape, chunks = shape_and_chunks(random, least_rank=1)
    values = sample(random, "f8", shape, nan=0.3)
    encoding = {"dtype": dtype, "chunks": chunks}
    if dtype.kind != "f" or random.random() < 0.5:
        encoding |= {"_FillValue": dtype.type(99), "scale_factor": 0.25, "add_offset": -2.0}
    path = folder / f"{stem}.zarr"
    xarray.Dataset({"x": ([f"d{axis}" for axis in range(len(shape))], values)}).to_zarr(
        path, encoding={"x": encoding}, zarr_format=pick(random, 2, 3)
    )
    return as_xarray_reads(path, "x", engine="zarr")


WRITERS = [write_zarr2, write_zarr3, write_xarray_zarr, write_netcdf3, write_netcdf4, write_hdf5]


def write(writer, folder, seed):
    with warnings.catch_warnings(action="ignore"):
        return writer(np.random.default_rng(seed), folder, f"{writer.__name__}-{seed}")


def random_key(random, shape):
    def along(size):
        start = int(random.integers(size))
        part = slice(start, int(random.integers(start, size)) + 1, int(random.integers(1, 5)))
        return pick(random, slice(None), slice(None), part, part, start)

    return tuple(map(along, shape))


def assert_reads(client, handle, values, missing, random):
    """That its elements and all its reductions are right: whole, and in a random part."""
    assert (handle.shape, handle.dtype) == (values.shape, values.dtype)
    for key in (), random_key(random, values.shape):
        part = np.asarray(values[key])
        gaps = None if missing is None else np.asarray(missing[key])
        shown = part if gaps is None else np.where(gaps, np.nan, part)
        np.testing.assert_array_equal(
            client.get(handle[key]), shown.astype(part.dtype), strict=True
        )
        axis = tuple(i for i in range(part.ndim) if random.random() < 0.5)
        ops = COMPLEX_OPS if part.dtype.kind == "c" else sumac.OPS
        ops = [op for op in ops if op != "prod" or part.size < 12]
        results = client.reduce(handle[key], ops, axis)
        if gaps is None:
            assert_numpy_agrees(results, part, axis)
        else:
            assert_numpy_agrees_on_the_rest(results, part, gaps, axis)


def assert_written_is_read(client, written, seed, prefix=""):
    handle = client.file(prefix + written.path, written.name)
    assert_reads(client, handle, written.values, written.missing, np.random.default_rng(seed))


def packed_series(random, folder, stem, lengths, grid=(5, 6)):
    """netCDF-4 files of a packed variable with gaps, each with its own scale and chunks."""
    paths, parts = [], []
    for index, length in enumerate(lengths):
        shape = (length, *grid)
        chunks = (int(random.integers(1, 4)), *pick(random, grid, grid, (2, 4)))
        encoding = {"dtype": "i2", "_FillValue": -32767 + index, "scale_factor": 0.5**index}
        encoding |= {"add_offset": float(index), "zlib": True, "chunksizes": chunks}
        values = random.normal(10, 5, shape)
        values[random.random(shape) < 0.2] = np.nan
        path = folder / f"{stem}-{index}.nc"
        xarray.Dataset({"sst": (("time", "lat", "lon"), values, {"units": "K"})}).to_netcdf(
            path, encoding={"sst": encoding}, unlimited_dims="time"
        )
        paths.append(path.name)
        parts.append(as_xarray_reads(path, "sst").values)
    return paths, parts
