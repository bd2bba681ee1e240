"""Files written by NumPy and safetensors themselves give NumPy's answers."""

import json
import os
import pickle
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

NUMPY_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SMALL_FLOATS = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@pytest.fixture
def reduce(sumac, place, tmp_path):
    """Gives each op's result as NumPy loads it from --out."""

    def run(name, ops, *flags):
        out = tmp_path / "out.npy"
        ended = sumac.run("reduce", *place(name), "--op", ",".join(ops), "--out", out, *flags)
        assert ended.returncode == 0, ended.stderr
        return [np.load(out if len(ops) == 1 else out.with_suffix(f".{op}.npy")) for op in ops]

    return run


def sample(dtype, shape=(3, 4, 5), high=100):
    """Whole numbers, so that every sum is exact in any order."""
    random = np.random.default_rng(7)
    values = random.integers(0 if np.dtype(dtype).kind in "ub" else -high, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.integers(-high, high, shape)
    return (values % 2 if dtype == "?" else values).astype(dtype)


def total(array, **options):
    return array.astype("c16" if array.dtype.kind == "c" else "f8").sum(**options)


def save_npy(version):
    def save(path, array):
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, version)
        return []

    return save


def save_npz(savez):
    def save(path, array):
        with path.open("wb") as file:
            savez(file, before=np.arange(3), w=array, after=np.ones(2))
        return ["--name", "w"]

    return save


NUMPY_FORMS = {
    "npy1": save_npy((1, 0)),
    "npy2": save_npy((2, 0)),
    "npy3": save_npy((3, 0)),
    "stored": save_npz(np.savez),
    "deflated": save_npz(np.savez_compressed),
}


@pytest.mark.parametrize("form", NUMPY_FORMS)
def test_each_dtype_in_either_byte_order_and_element_order(reduce, tmp_path, form):
    # Each form starts one further on, so that among them each dtype meets all four.
    for turn, code in enumerate(NUMPY_DTYPES, list(NUMPY_FORMS).index(form)):
        byte_order, order = ("<C", ">C", "<F", ">F")[turn % 4]
        array = sample(code).astype(byte_order + code, order=order)
        flags = NUMPY_FORMS[form](tmp_path / "data", array)
        [result] = reduce("data", ["sum"], "--axes=1", *flags)
        assert np.array_equal(result, total(array, axis=1)), (code, byte_order, order)


@pytest.mark.parametrize("form", ["npy1", "stored", "deflated"])
@pytest.mark.parametrize("order", "CF")
def test_slices_and_args_among_ties_in_a_file_of_many_tiles(reduce, tmp_path, form, order):
    array = np.asarray(sample("f4", (70, 90, 110), high=40), order=order)
    flags = NUMPY_FORMS[form](tmp_path / "data", array)
    for text, index in [
        (":", np.s_[:]),
        ("3:-2,::7", np.s_[3:-2, ::7]),
        ("::9,50:,1::2", np.s_[::9, 50:, 1::2]),
    ]:
        part = array[index]
        for axes in [(0,), (2,), (0, 2), (0, 1, 2)]:
            ops = ["argmax", "argmin", "sum"]
            listed = ",".join(map(str, axes))
            results = reduce("data", ops, f"--slice={text}", f"--axes={listed}", *flags)
            merged = np.moveaxis(part, axes, range(len(axes)))
            merged = merged.reshape(-1, *merged.shape[len(axes) :])
            for op, result in zip(ops, results, strict=True):
                assert np.array_equal(result, getattr(merged, op)(axis=0)), (text, axes, op)


@pytest.mark.parametrize("form", ["npy1", "deflated"])
def test_scalars_and_empty_arrays(reduce, tmp_path, form):
    flags = NUMPY_FORMS[form](tmp_path / "data", np.array(2.5))
    assert reduce("data", ["sum"], *flags) == [2.5]
    flags = NUMPY_FORMS[form](tmp_path / "data", np.zeros((2, 0, 3), order="F"))
    assert np.array_equal(reduce("data", ["prod"], "--axes=1", *flags)[0], np.ones((2, 3)))


def test_put_stores_fortran_order_as_numpy_shows_it(sumac, tmp_path):
    array = np.asfortranarray(sample(">i2"))
    np.savez_compressed(tmp_path / "data.npz", array)
    sumac.json("put", "w", tmp_path / "data.npz")
    answer = sumac.json("reduce", "w", "--stored", "--op=max", "--noop-with-empty-axes")
    assert answer["max"]["values"] == array.tolist()


def test_each_dtype_of_safetensors(reduce, tmp_path):
    arrays = {np.dtype(dtype).name: sample(dtype) for dtype in NUMPY_DTYPES[:-1] + SMALL_FLOATS}
    safetensors.numpy.save_file(arrays, tmp_path / "model", metadata={"format": "np"})
    for name, array in arrays.items():
        [result] = reduce("model", ["sum"], "--name", name, "--axes=-1", "--slice=1:")
        assert np.array_equal(result, total(array[1:], axis=-1)), name


def test_shards_in_a_hugging_face_cache(sumac, place, tmp_path):
    shards = {
        "model-00001-of-00002.safetensors": {"b": sample("f4"), "c": sample("i8", (7,))},
        "model-00002-of-00002.safetensors": {"a": sample("f2", (2, 9))},
    }
    index = {
        "metadata": {"total_size": 332},
        "weight_map": {name: shard for shard, arrays in shards.items() for name in arrays},
    }
    files = {shard: safetensors.numpy.save(arrays) for shard, arrays in shards.items()}
    files["model.safetensors.index.json"] = json.dumps(index, indent=2, sort_keys=True).encode()
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshots/main").mkdir(parents=True)
    for number, (name, content) in enumerate(files.items()):
        (tmp_path / f"blobs/{number}").write_bytes(content)
        (tmp_path / "snapshots/main" / name).symlink_to(f"../../blobs/{number}")

    rows = sumac.json("stats", *place("snapshots/main/model.safetensors.index.json"))["tensors"]
    assert {row["name"]: (row["shape"], row["min"], row["max"]) for row in rows} == {
        name: (list(array.shape), array.min(), array.max())
        for arrays in shards.values()
        for name, array in arrays.items()
    }


def test_only_the_unreadable_members_of_an_archive_are_skipped(sumac, place, tmp_path):
    np.savez(tmp_path / "mixed.npz", objects=[None], words=["a"], numbers=[1, 5])
    with zipfile.ZipFile(tmp_path / "mixed.npz", "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("packed.npy", b"x" * 100)
    objects, words, numbers, packed = sumac.json("stats", *place("mixed.npz"), status=4)["tensors"]
    assert "pickled" in objects["skipped"]
    assert "strings" in words["skipped"]
    assert numbers["mean"] == 3
    assert "zip method 12" in packed["skipped"]


def test_each_file_that_cannot_be_read_gets_its_cause(sumac, place, tmp_path):
    array = np.random.default_rng(1).random(5000)
    sound = {"safetensors": safetensors.numpy.save({"w": array})}
    for form in ("npy1", "stored", "deflated"):
        NUMPY_FORMS[form](tmp_path / form, array)
        sound[form] = (tmp_path / form).read_bytes()

    def saved(array):
        np.save(tmp_path / "draft.npy", array)
        return (tmp_path / "draft.npy").read_bytes()

    def flipped(content, at):
        return content[:at] + bytes([content[at] ^ 0x40]) + content[at + 1 :]

    cases = [("cut short", content[:size]) for content in sound.values() for size in (40, -9)]
    cases += [
        ("damaged header", flipped(sound["npy1"], 10)),
        ("damaged safetensors header", flipped(sound["safetensors"], 9)),
        ("CRC", flipped(sound["stored"], 20_000)),
        ("is damaged", flipped(sound["deflated"], 20_000)),
        ("pickled", saved(np.array([{}]))),
        ("pickle", pickle.dumps(array)),
        ("structured", saved(np.zeros(2, [("x", "f4"), ("y", "i2")]))),
        ("bfloat16", saved(sample(ml_dtypes.bfloat16))),
        ("CSV", b"day,rain\n1,2.5\n"),
    ]
    for cause, content in cases:
        (tmp_path / "bad.npy").write_bytes(content)
        ended = sumac.run("reduce", *place("bad.npy"), "--op=sum", "--name=w")
        [line] = ended.stderr.splitlines()
        assert ended.returncode != 0
        assert cause in line
        assert "bad.npy" in line
    assert sumac.run("health").returncode == 0


def test_nothing_outside_the_data_root_is_read(serve, tmp_path):
    np.save(tmp_path / "outside.npy", np.ones(3))
    (tmp_path / "root").mkdir()
    (tmp_path / "root/link.npy").symlink_to("../outside.npy")
    sumac = serve(tmp_path / "root")
    for path in ("../outside.npy", tmp_path / "outside.npy", "link.npy"):
        for command in (["stats"], ["reduce", "--op=sum"]):
            assert "leads out of the data root" in sumac.run(*command, path, "--remote").stderr


def test_a_file_that_shrinks_while_it_is_read(sumac, place, tmp_path):
    # Sparse, and too large to be read to its end before it is cut.
    path = tmp_path / "huge.npy"
    np.lib.format.open_memmap(path, "w+", "u1", (1 << 38,))
    command = [sumac.program, "reduce", *place("huge.npy"), "--op=sum", "--timeout=120"]
    with subprocess.Popen(
        command, env=sumac.environment, stderr=subprocess.PIPE, text=True
    ) as reducing:
        with pytest.raises(subprocess.TimeoutExpired):
            reducing.wait(1)
        os.truncate(path, 1000)
        # Where the machine is slow to start the command, the file was short from the first.
        assert "cut short" in reducing.stderr.read()
    assert reducing.returncode != 0
    assert sumac.run("health").returncode == 0
