"""The command line on Zarr, netCDF and HDF5, local and remote."""

import os
import pty
import subprocess
import time

import h5py
import numpy as np
import pytest
import zarr
from datasets import WRITERS, packed_series, write
from object_server import serving_objects


@pytest.fixture
def series(tmp_path, place):
    """The arguments that name three files, and their joined values."""
    paths, parts = packed_series(np.random.default_rng(0), tmp_path, "sst", [3, 4, 2])
    named = [word for path in paths for word in place(path)]
    return list(dict.fromkeys(named)), np.concatenate(parts)


def values_of(printed):
    return np.array(printed["values"], float)


def test_the_time_mean_of_many_files_is_one_line(sumac, series, tmp_path):
    files, whole = series
    mean = sumac.json("reduce", *files, "--name=sst", "--op=mean", "--axes=time")["mean"]
    np.testing.assert_allclose(values_of(mean), np.nanmean(whole, 0), rtol=1e-6)
    count = sumac.json("reduce", *files, "--op=count", "--axes=lon", "--slice=4")["count"]
    assert count["values"] == (~np.isnan(whole[4])).sum(1).tolist()
    sumac.json("partial", *files, "--op=max", "--axes=lat,0", "--out", tmp_path / "a.state")
    np.testing.assert_equal(
        values_of(sumac.json("finish", tmp_path / "a.state")["max"]), np.nanmax(whole, (0, 1))
    )
    ended = sumac.run("reduce", *files, "--op=mean", "--axes=depth")
    assert ended.returncode == 2
    assert "time, lat, lon" in ended.stderr


def test_get_and_put_give_decoded_elements(sumac, series, tmp_path):
    files, whole = series
    sumac.json("get", *files, "--slice=2:6,1", "--out", tmp_path / "part.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "part.npy"), whole[2:6, 1], strict=True)
    assert sumac.json("put", "hot", *files, "--slice=-1")["shape"] == [5, 6]
    np.testing.assert_equal(values_of(sumac.json("get", "--stored", "hot")), whole[-1])
    [row] = sumac.json("stats", "--stored", "hot")["tensors"]
    assert (row["max"], row["count_missing"]) == (np.nanmax(whole[-1]), np.isnan(whole[-1]).sum())


def test_describe_reads_no_elements(sumac, place, tmp_path):
    attributes = {"units": "K\n", "scale_factor": 2, "nested": {"a": [None]}, "top": float("inf")}
    zarr.open_group(tmp_path / "a.zarr").create_array(
        "t", shape=(4, 6), chunks=(2, 3), dtype="i2", dimension_names="yx", attributes=attributes
    )[:] = 1
    (tmp_path / "a.zarr/t/c/0/0").write_text("damaged")
    assert sumac.json("describe", *place("a.zarr"))["tensors"] == [
        {
            "name": "t",
            "dtype": "float32",
            "shape": [4, 6],
            "stored_dtype": "int16",
            "dimensions": ["y", "x"],
            "chunks": [2, 3],
            "codecs": ["zstd"],
            "attributes": attributes | {"top": "Infinity"},
        }
    ]
    lines = sumac.run("describe", *place("a.zarr")).stdout.splitlines()
    assert " ".join(lines[1].split()) == "t y, x [4, 6] float32 from int16 [2, 3] zstd"
    assert lines[-1].split() == ["units", "K\\n"]


def test_stats_tells_missing_from_non_finite(sumac, place, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("clean", data=[1, np.nan], chunks=1).attrs["_FillValue"] = np.nan
        file.create_dataset("spoilt", data=[-9, -9, np.nan, np.inf, 1]).attrs["_FillValue"] = -9
    rows = sumac.json("stats", *place("a.h5"), status=3)["tensors"]
    assert [(row["count_missing"], row["count_nonfinite"]) for row in rows] == [(1, 0), (2, 2)]
    assert "missing" in sumac.run("stats", *place("a.h5"), "--name=clean").stdout
    [row] = sumac.json("stats", *place("a.h5"), "--name=clean", "--raw", status=3)["tensors"]
    assert "count_missing" not in row


def test_flags_replace_a_files_own_decoding(sumac, place, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=np.int8([-1, 2, 3, 50]), chunks=2).attrs["scale_factor"] = 10
    for flags, total in [
        ([], 540),
        (["--raw"], 54),
        (["--missing=-1,2"], 53),
        (["--unsigned", "--valid-min=3", "--scale=2", "--offset=1"], 619),
    ]:
        assert sumac.json("reduce", *place("a.h5"), "--op=sum", *flags)["sum"]["values"] == total


def test_random_local_files_are_read(sumac, tmp_path):
    for writer in WRITERS:
        for seed in range(3):
            written = write(writer, tmp_path, seed)
            name = ["--name", written.name] if written.name else []
            sumac.json("get", tmp_path / written.path, *name, "--out", tmp_path / "out.npy")
            np.testing.assert_array_equal(
                np.load(tmp_path / "out.npy"), written.values, strict=True
            )


def test_progress_is_shown_while_the_server_reads(serve, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=np.ones((4, 1 << 18), "f4"), chunks=(1, 1 << 18))
    with serving_objects(tmp_path) as objects:
        # A step that comes soon after another is not reported, so these are a second apart.
        delays = {f"c/{chunk}/0": chunk + 0.5 for chunk in range(4)}
        objects.fault = lambda request: time.sleep(delays.get(request.key[-5:], 0))
        server = serve(tmp_path, f"--mount=web={objects.endpoint}/bucket")
        terminal, stderr = pty.openpty()
        command = [server.program, "reduce", "--remote", "web:x.zarr", "--op=sum"]
        variables = server.environment | {"TERM": "xterm"}
        printed = subprocess.check_output(command, stderr=stderr, env=variables, timeout=60)
        os.close(stderr)
        shown = os.read(terminal, 4096)
        os.close(terminal)
    assert float(printed) == 1 << 20
    assert b"reading [###############-----]  75% of 4 MiB" in shown
