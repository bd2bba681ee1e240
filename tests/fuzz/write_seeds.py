"""write_seeds.py FOLDER: writes the fuzzer's first inputs, a corpus for each format."""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import netCDF4
import numcodecs
import numpy as np
import safetensors.numpy
import zarr

KEPT_STATES = Path(__file__).parents[1] / "python" / "kept_states"
ARRAYS = {
    "plain": np.arange(6, dtype="<f4").reshape(2, 3),
    "swapped": np.asfortranarray(np.arange(24, dtype=">c8").reshape(2, 3, 4)),
    "scalar": np.array(True),
    "empty": np.zeros((0, 3), "u2"),
    "structured": np.zeros(2, [("x", "i4")]),
    "pickled": np.array([None]),
}


def npy(array, version):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def npz(names, method):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for index, name in enumerate(names):
            with archive.open(f"{name}é.npy", "w", force_zip64=index == 0) as member:
                member.write(npy(ARRAYS[name], None))
    return out.getvalue()


def bare(file, start, length_bytes):
    """The form of input that file_fuzzer.cc completes with the header's length."""
    header = start + length_bytes
    end = header + int.from_bytes(file[start:header], "little")
    return file[header:end].rstrip() + b"\0" + file[end:]


def netcdf3(form):
    with tempfile.NamedTemporaryFile() as scratch:
        with netCDF4.Dataset(scratch.name, "w", format=form) as file:
            file.title = "seed"
            file.createDimension("time", None)
            file.createDimension("x", 3)
            packed = file.createVariable("packed", "i2", ["time", "x"], fill_value=-1)
            packed.setncatts({"scale_factor": 0.5, "_Unsigned": "true"})
            packed[:2] = ARRAYS["plain"]
            file.createVariable("time", "f8", ["time"])[:] = [1, 2]
            file.createVariable("x", "f4", ["x"])[:] = 1
        return Path(scratch.name).read_bytes()


def zarr_stores():
    """In the form that file_fuzzer.cc makes a folder of, and zipped."""
    attributes = {"_FillValue": "AAAAAAAA+H8=", "add_offset": 1, "_ARRAY_DIMENSIONS": ["y", "x"]}
    dotted = {"chunk_key_encoding": {"name": "default", "separator": "."}}
    transpose = zarr.codecs.TransposeCodec(order=(1, 0))
    for options in [
        {"zarr_format": 2, "order": "F", "filters": [numcodecs.Shuffle(4)], "compressors": None},
        {"zarr_format": 2, "compressors": numcodecs.LZ4(), "fill_value": np.nan},
        dotted | {"filters": [transpose], "dimension_names": ["y", None]},
        dotted | {"shards": (2, 4), "compressors": None},
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            store = Path(scratch, "store")
            zarr.create_array(
                store, data=ARRAYS["plain"], chunks=(2, 2), attributes=attributes, **options
            )
            third = (store / "zarr.json").exists()
            keys = ["zarr.json", "zarr.json", "c.0.0"] if third else [".zarray", ".zattrs", "0.0"]
            texts = [json.dumps(json.loads((store / key).read_text())).encode() for key in keys[:2]]
            yield b"\0".join([texts[0], b"" if third else texts[1], (store / keys[2]).read_bytes()])
            yield Path(shutil.make_archive(store, "zip", store)).read_bytes()
    yield b'{"metadata": {"a/.zarray": {}, ".zgroup": {}}}'


def packed_chunks():
    """In the order of Codec::Kind, as far as numcodecs can write them."""
    content = bytes(range(50)) * 4
    block = bytes(numcodecs.LZ4().encode(content))[4:]
    sizes = len(content).to_bytes(8) + len(content).to_bytes(4) + len(block).to_bytes(4)
    codecs = [
        numcodecs.Zlib(),
        numcodecs.GZip(),
        numcodecs.Zstd(),
        numcodecs.Blosc(),
        numcodecs.LZ4(),
    ]
    chunks = [bytes(codec.encode(content)) for codec in codecs]
    chunks += [sizes + block, b"\x20\0\0\0" + content, content]
    codecs = [numcodecs.CRC32C(), numcodecs.CRC32C("start"), numcodecs.Fletcher32()]
    chunks += [bytes(codec.encode(content)) for codec in codecs]
    return [bytes([kind, 4, 8, 8, 8]) + chunk for kind, chunk in enumerate(chunks)]


def main(folder):
    checkpoint = safetensors.numpy.save(
        {name: ARRAYS[name] for name in ("plain", "scalar", "empty")}, {"format": "np"}
    )
    weight_map = {"plain": "a", "scalar": "link", "empty": "../root/a", "gone": "b"}
    corpora = {
        "npy": [npy(array, (major, 0)) for array in ARRAYS.values() for major in (1, 2, 3)]
        + [bare(npy(array, (1, 0)), 8, 2) for array in ARRAYS.values()],
        "npz": [
            npz(names, method)
            for names in ([], ["plain"], ["swapped", "pickled"])
            for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        ],
        "safetensors": [checkpoint, bare(checkpoint, 0, 8)],
        "index": [json.dumps({"metadata": {"total_size": 25}, "weight_map": weight_map}).encode()],
        "netcdf3": [
            netcdf3(f"NETCDF3_{form}") for form in ("CLASSIC", "64BIT_OFFSET", "64BIT_DATA")
        ],
        "zarr": zarr_stores(),
        "codec": packed_chunks(),
        "state": [path.read_bytes() for path in sorted(KEPT_STATES.rglob("*.state"))],
    }
    for name, seeds in corpora.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds):
            (folder / name / f"seed-{index}").write_bytes(seed)

    root = folder / "root"
    for store in "zarr2", "zarr3":
        (root / store).mkdir(parents=True, exist_ok=True)
    (root / "a").write_bytes(checkpoint)
    if not (root / "link").is_symlink():
        (root / "link").symlink_to("a")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
