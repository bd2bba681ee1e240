"""Data that is not read is never called clean."""

import io
import zipfile

import numpy as np
import pytest
from sumac import Client, UnreadDataWarning
from tensor_files import by_hand, entry, save, save_index

ONE, NAN = np.ones(1, "f4"), np.full(1, np.nan, "f4")


def written(*steps):
    """One open file, after each (function, array) has written to it."""
    file = io.BytesIO()
    for write, array in steps:
        write(file, array)
    return file.getvalue()


def two_members():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("w", written((np.save, NAN)))
        archive.writestr("w.npy", written((np.save, ONE)))
    return file.getvalue()


def header_with(*entries):
    return by_hand("{" + ", ".join(entries) + "}", NAN.tobytes() + ONE.tobytes())


# In each, a reader finds the one tensor [1], and misses a NaN.
FILES = {
    "npy_saved_twice": (written((np.save, ONE), (np.save, NAN)), "132 unread bytes after"),
    "npy_grown": (written((np.save, ONE)) + NAN.tobytes(), "4 unread bytes after"),
    "npz_saved_twice": (written((np.savez, NAN), (np.savez, ONE)), "outside its zip archive"),
    "npz_then_npy": (written((np.savez, ONE), (np.save, NAN)), "outside its zip archive"),
    "npz_joined": (
        written((np.savez, ONE)) + written((np.savez, np.tile(NAN, 3))),
        "outside its zip archive",
    ),
    "npz_name_twice": (two_members(), 'several tensors of one name, such as "w"'),
    "safetensors_hole": (header_with(entry("w", "F32", 1, 4, 8)), "4 unread bytes"),
    "safetensors_name_twice": (
        header_with(entry("w", "F32", 1, 0, 4), entry("w", "F32", 1, 4, 8)),
        "several tensors of one name",
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_command_warns_once_and_stats_fails(sumac, place, tmp_path, kind):
    content, warning = FILES[kind]
    (tmp_path / "x").write_bytes(content)
    for command, status, output in [
        (["stats", *place("x")], 4, " 1.0 "),
        (["reduce", *place("x"), "--op=sum"], 0, "1.0\n"),
        (["reduce", *place("x"), "--op=sum", "--axes=0"], 0, "1.0\n"),
        (["put", "x", tmp_path / "x"], 0, "stored x"),
    ]:
        ended = sumac.run(*command)
        [line] = ended.stderr.splitlines()
        assert line.startswith("sumac: warning: file ")
        assert warning in line
        assert ended.returncode == status
        assert output in ended.stdout
    assert warning in sumac.json("stats", *place("x"), status=4)["warnings"][0]


def test_python_warns_when_it_makes_a_handle(sumac, tmp_path):
    (tmp_path / "x").write_bytes(FILES["npy_saved_twice"][0])
    with Client(sumac.target) as client, pytest.warns(UnreadDataWarning, match="unread bytes"):
        assert client.sum(client.file("x")) == 1


def test_ordinary_archives_get_no_warning(sumac, place, tmp_path, monkeypatch):
    np.savez(tmp_path / "commented.npz", w=ONE)
    with zipfile.ZipFile(tmp_path / "commented.npz", "a") as archive:
        archive.comment = b"by hand"
        archive.writestr("a.npy", written((np.save, ONE)))
        archive.filelist.reverse()
    with zipfile.ZipFile(tmp_path / "folder.npz", "w") as archive:
        archive.mkdir("a")
        archive.writestr("a/w.npy", written((np.save, ONE)))
    np.savez(tmp_path / "empty.npz")
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    np.savez_compressed(tmp_path / "zip64.npz", ONE, ONE)
    for path in tmp_path.glob("*.npz"):
        ended = sumac.run("stats", *place(path.name))
        assert (ended.returncode, ended.stderr) == (0, ""), path


@pytest.mark.parametrize(("value", "status"), [(2, 4), (np.nan, 3)])
def test_a_tensor_that_the_index_leaves_out_is_listed(sumac, place, tmp_path, value, status):
    save(tmp_path / "1", a=[1], extra=[value, 5])
    save(tmp_path / "2", b=[1])
    save_index(tmp_path / "index", a="1", b="2")
    report = sumac.json("stats", *place("index"), "--skip-nan", status=status)
    assert {row["name"]: row["max"] for row in report["tensors"]} == {"a": 1, "b": 1, "extra": 5}
    [warning] = report["warnings"]
    assert 'leaves out tensors of its shard "1", such as "extra"' in warning
    ended = sumac.run("reduce", *place("index"), "--op=count", "--name=absent")
    assert "NOT_FOUND" in ended.stderr


def test_a_second_copy_in_another_shard_is_mentioned(sumac, place, tmp_path):
    save(tmp_path / "1", a=[1])
    save(tmp_path / "2", a=[np.nan], b=[1])
    save_index(tmp_path / "index", a="1", b="2")
    [warning] = sumac.json("stats", *place("index"), status=4)["warnings"]
    assert 'shard "2", so "a" is unread' in warning


def test_warnings_are_few_however_many_shards_earn_one(sumac, tmp_path):
    for i in range(30):
        save(tmp_path / str(i), **{f"a{i}": [1], f"extra{i}": [1]})
    save_index(tmp_path / "index", **{f"a{i}": str(i) for i in range(30)})
    report = sumac.json("stats", tmp_path / "index", status=4)
    assert (len(report["tensors"]), len(report["warnings"])) == (60, 9)


def test_two_shapes_are_not_joined_into_one(sumac):
    ended = sumac.run("load", "--shape", "8,8", "--shape", "16,16", "--duration=0.1")
    assert ended.returncode == 2
    assert "--shape" in ended.stderr
