"""Datasets that are damaged, too large, of a kind that we lack, or lead elsewhere."""

import json
import os
import zlib

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import sumac
import zarr
from sumac import Client
from test_heavy_files import MIB, assert_peak_within, bytes_read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X = np.random.default_rng(0).random((6, 500), "f4")


@pytest.fixture
def root(shared_server):
    return shared_server.root


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    path.write_bytes(data)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def refused(words):
    return pytest.raises(sumac.InvalidArgumentError, match=words)


@pytest.mark.parametrize(
    "codec",
    [
        numcodecs.CRC32C(),
        numcodecs.Fletcher32(),
        numcodecs.GZip(),
        numcodecs.Zlib(),
        numcodecs.Zstd(checksum=True),
        numcodecs.Blosc(),
        numcodecs.LZ4(),
        None,
    ],
    ids=str,
)
def test_a_damaged_chunk_is_named_and_spoils_no_other(client, root, codec):
    path = root / "damaged.zarr"
    options = {"chunks": (2, 500), "zarr_format": 2, "overwrite": True}
    zarr.create_array(path, data=X, compressors=codec, **options)
    sound = (path / "1.0").read_bytes()
    handle = client.file(path.name)
    damages = [sound[:-9], b""]
    if codec and codec.codec_id not in ("blosc", "lz4"):
        damages.append(sound[:900] + bytes([sound[900] ^ 1]) + sound[901:])
    encode = codec.encode if codec else bytes
    damages += [bytes(encode(bytes(size))) for size in (3996, 4004, 50 * MIB)]
    for damaged in damages:
        (path / "1.0").write_bytes(damaged)
        with refused(r"chunk \[1, 0\] of file .damaged.zarr.*damaged"):
            client.sum(handle)
    assert client.max(handle[:2]) == X[:2].max()


def test_a_damaged_shard_is_an_error(client, root):
    path = root / "shard.zarr"
    zarr.create_array(path, data=X, chunks=(1, 500), shards=(3, 500))
    flip(path / "c/1/0", -10)
    with refused(r"chunk \[[345], 0\].*shard.*c/1/0.*CRC32C"):
        client.sum(client.file(path.name))
    (path / "c/1/0").write_bytes(b"")
    with refused("cut short"):
        client.sum(client.file(path.name))


def test_damaged_hdf5_is_an_error(client, root):
    path = root / "damaged.h5"
    with h5py.File(path, "w") as file:
        x = file.create_dataset("x", data=X, chunks=(2, 500), fletcher32=True)
        start = x.id.get_chunk_info(2).byte_offset
    flip(path, start + 5)
    with refused(r"chunk \[2, 0\].*fletcher32"):
        client.sum(client.file(path.name))
    flip(path, path.read_bytes().rindex(b"TREE"))
    with refused("index is damaged"):
        client.sum(client.file(path.name)[:2])
    os.truncate(path, start)
    with refused("cut short"):
        client.file(path.name)


def test_netcdf3_that_was_cut_or_not_closed(client, root):
    path = root / "cut.nc"
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", None)
        file.createVariable("x", "i4", ["time"])[:5] = range(5)
    sound = path.read_bytes()
    path.write_bytes(sound[:4] + b"\xff" * 4 + sound[8:])
    assert client.get(client.file(path.name)).tolist() == [0, 1, 2, 3, 4]
    path.write_bytes(sound[:7] + b"\2" + sound[8:])
    with pytest.warns(sumac.UnreadDataWarning, match="3 unread records"):
        assert client.file(path.name).shape == (2,)
    for size in 30, len(sound) - 1:
        path.write_bytes(sound[:size])
        with refused("cut short"):
            client.file(path.name)


def test_what_we_lack_is_refused_by_name_for_that_variable_alone(client, root):
    with h5py.File(root / "lacking.h5", "w") as file:
        file["sound"] = [1, 2]
        file["text"] = "words"
        file.create_dataset("a", data=X, compression="lzf")
        file.create_dataset("b", data=X, scaleoffset=2)
        file.create_dataset("c", data=X).attrs["scale_factor"] = "big"
    group = zarr.open_group(root / "lacking.zarr", zarr_format=2)
    group.create_array("sound", data=np.array([1, 2]))
    group.create_array("a", data=X, compressors=numcodecs.BZ2())
    group.create_array("b", data=X, filters=[numcodecs.Delta("f4")])
    for path, reasons in [
        ("lacking.h5", {"text": "string", "a": "lzf", "b": "scaleoffset", "c": "raw ignores"}),
        ("lacking.zarr", {"a": "bz2", "b": "delta"}),
    ]:
        assert list(client.file_tensors(path, skip_unreadable=True)) == ["sound"]
        for name, words in reasons.items():
            with refused(words):
                client.file(path, name)
    assert client.max(client.file("lacking.h5", "c", raw=True)) == X.max()


def test_nothing_in_a_file_leads_out_of_the_root(serve, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    with h5py.File(tmp_path / "outside.h5", "w") as file:
        file["x"] = X
    (tmp_path / "outside.bin").write_bytes(X.tobytes())
    with h5py.File(root / "links.h5", "w") as file:
        file["external"] = h5py.ExternalLink(str(tmp_path / "outside.h5"), "/")
        file["soft"] = h5py.SoftLink("/external/x")
        file.create_dataset("stored", X.shape, "f4", external=str(tmp_path / "outside.bin"))
        layout = h5py.VirtualLayout(X.shape, "f4")
        layout[:] = h5py.VirtualSource(str(tmp_path / "outside.h5"), "x", X.shape)
        file.create_virtual_dataset("virtual", layout)
    zarr.create_array(root / "a.zarr", shape=X.shape, dtype="f4", zarr_format=2, compressors=None)
    (root / "a.zarr/0.0").symlink_to(tmp_path / "outside.bin")
    with Client(serve(root).target) as client:
        for name, words in [
            ("external", "external link"),
            ("soft", "link to nothing"),
            ("stored", "external storage"),
            ("virtual", "virtual dataset"),
        ]:
            with refused(words):
                client.file("links.h5", name)
        with pytest.raises(sumac.PermissionDeniedError, match=r"chunk \[0, 0\]"):
            client.sum(client.file("a.zarr"))
        with pytest.raises(sumac.NotFoundError):
            client.file("a.zarr", "../../outside.h5")


def test_only_the_chunks_of_a_slice_are_read_and_each_once(serve, tmp_path):
    x = np.random.default_rng(0).random((64, 256, 256), "f4")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(8, 64, 64))
    zarr.create_array(
        tmp_path / "x.zarr", data=x, chunks=(8, 64, 64), shards=x.shape, compressors=None
    )
    server = serve(tmp_path)
    with Client(server.target) as client:
        for path in "x.h5", "x.zarr":
            handle = client.file(path)
            for key, chunks in ((), 128), (np.s_[::16, 60:70, 3], 8):
                before = bytes_read(server)
                client.reduce(handle[key], ["mean", "max"], axis=0)
                assert (bytes_read(server) - before) // (8 * 64 * 64 * 4) == chunks


def test_a_dataset_of_ten_times_the_limit_is_reduced_within_it(serve, tmp_path):
    path = tmp_path / "large.zarr"
    options = {"dtype": "f4", "zarr_format": 2, "compressors": numcodecs.Zlib()}
    zarr.create_array(path, shape=(160, 1024, 1024), chunks=(1, 1024, 1024), **options)
    chunk = zlib.compress(np.full(MIB, 2, "f4").tobytes())
    for step in range(160):
        (path / f"{step}.0.0").write_bytes(chunk)
    server = serve(tmp_path, "--memory-limit=64MiB", "--threads=16")
    with Client(server.target) as client:
        assert (client.sum(client.file(path.name), axis=0) == 320).all()
        with pytest.raises(sumac.DeadlineExceededError):
            client.std(client.file(path.name), timeout=0.02)
        with pytest.raises(sumac.ResourceExhaustedError):
            client.get(client.file(path.name))
        edit(path / ".zarray", chunks=[160, 1024, 1024])
        with pytest.raises(sumac.ResourceExhaustedError, match="chunks"):
            client.sum(client.file(path.name)[0, 0])
        edit(path / ".zarray", chunks=[1 << 20, 1024, 1024])
        with refused("the most is"):
            client.file(path.name)
    assert_peak_within(server, 64)
