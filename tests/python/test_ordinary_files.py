"""Files as other writers and editors save them, and folders as people name them."""

import codecs
import json
import struct
import warnings

import ml_dtypes
import numpy as np
import pytest
from protocol import call, connect
from sumac import Client
from tensor_files import by_hand, entry, save, save_index

NEW_FLOATS = {
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}
EDITORS = {
    "mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "notepad": lambda text: codecs.BOM_UTF8 + f"\n{text}\n\n".replace("\n", "\r\n").encode(),
}


def test_every_name_that_numpy_has_for_a_dtype_is_read(client, shared_server):
    ours, read = client.info().dtypes, 0
    names = [name for name in np.sctypeDict if isinstance(name, str)]
    names += [order + code for code in np.typecodes["All"] for order in ["", "<", ">", "=", "|"]]
    for name in names:
        with warnings.catch_warnings(action="ignore"):
            dtype = np.dtype(name)
        if dtype.name not in ours:
            continue
        x = np.array([1, 2, 4]).astype(dtype)
        header = f"{{'descr': {name!r}, 'fortran_order': False, 'shape': (3,)}}".encode()
        content = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + x.tobytes()
        (shared_server.root / "named.npy").write_bytes(content)
        tensor = client.file("named.npy")
        assert (tensor.dtype.name, client.sum(tensor)) == (dtype.name, 3 if dtype == "?" else 7), (
            name
        )
        read += 1
    assert read > 100


@pytest.mark.parametrize("gap", ["null", "NA", '"NA"', "N/A", "None", "nan", '""', "-", "#N/A"])
def test_a_word_for_a_gap_gets_advice(shared_server, gap):
    ended = shared_server.run("reduce", "-", "--op=sum", stdin=f"[[1, 2],\n [3, {gap}]]")
    assert "[1][1] is " in ended.stderr
    assert "write NaN for a gap, and use --skip-nan" in ended.stderr


def test_metadata_may_hold_bare_words_and_names_keep_theirs(sumac, place, tmp_path):
    name = 'a "NaN" \\ NaN'
    header = '{"__metadata__": {"loss": NaN}, ' + entry(name, "I8", 1, 0, 1) + "}"
    (tmp_path / "shard").write_bytes(by_hand(header, b"\7"))
    index = {"metadata": {"loss": [np.nan, np.inf, -np.inf]}, "weight_map": {name: "shard"}}
    (tmp_path / "index").write_text(json.dumps(index))
    [row] = sumac.json("stats", *place("index"))["tensors"]
    assert (row["name"], row["max"]) == (name, 7)


@pytest.mark.parametrize("editor", [*EDITORS, "utf16"])
def test_text_as_editors_save_it(serve, tmp_path, certificates, editor):
    def saved(name, text):
        (tmp_path / name).write_bytes(EDITORS.get(editor, lambda t: t.encode("utf-16"))(text))
        return tmp_path / name

    token, ca = saved("token", "secret"), saved("ca", (certificates / "ca.pem").read_text())
    (tmp_path / "plain").write_text("secret")
    tls = [f"--tls-cert={certificates}/server.pem", f"--tls-key={certificates}/server.key"]
    server = serve(
        tmp_path, *tls, f"--token-file={tmp_path / 'plain' if editor == 'utf16' else token}"
    )
    save(tmp_path / "shard", w=[1, 2])
    array, index = saved("array", "[1,\n 2]"), saved("index", '{"weight_map": {"w": "shard"}}')
    (tmp_path / "clean").write_text("[1, 2]")
    clean = {"file": tmp_path / "clean", "token_file": tmp_path / "plain"}
    clean["tls_ca"] = certificates / "ca.pem"

    for change in [{"file": array}, {"file": index}, {"token_file": token}, {"tls_ca": ca}]:
        file, token_file, tls_ca = (clean | change).values()
        ended = server.run(
            "reduce", file, "--op=sum", "--token-file", token_file, "--tls-ca", tls_ca
        )
        assert "UTF-8" in ended.stderr if editor == "utf16" else float(ended.stdout) == 3, change
    if editor == "utf16":
        with pytest.raises(ValueError, match=r"token_file .* not UTF-8"):
            Client(server.target, token_file=token)
    else:
        with Client(server.target, token_file=token, tls_ca=ca) as client:
            assert client.sum([1, 2]) == 3


@pytest.mark.parametrize("name", NEW_FLOATS)
def test_every_byte_of_the_further_small_floats_is_read(sumac, place, tmp_path, name):
    codes = np.arange(256, dtype="u1").view(NEW_FLOATS[name])
    values = codes.astype("f4")
    (tmp_path / "x").write_bytes(
        by_hand("{" + entry("w", name, 256, 0, 256) + "}", codes.tobytes())
    )
    [row] = sumac.json("stats", *place("x"), "--skip-nan", status=3)["tensors"]
    assert (row["dtype"], row["count_nonfinite"]) == (codes.dtype.name, 1)
    assert (row["min"], row["max"]) == (np.nanmin(values), np.nanmax(values))
    with Client(sumac.target) as client:
        client.put("w", codes)
        for x in codes, client.file("x"), client.stored("w"):
            np.testing.assert_array_equal(client.max(x, axis=()), values, strict=True)
    assert [row["dtype"] for row in sumac.json("list")["tensors"]] == [codes.dtype.name]


def test_a_caller_gets_no_dtype_that_it_has_not_said_it_knows(sumac, tmp_path):
    header = "{" + entry("a", "F8_E8M0", 1, 0, 1) + ", " + entry("b", "I8", 1, 1, 2) + "}"
    (tmp_path / "x").write_bytes(by_hand(header, b"\1\1"))
    with Client(sumac.target) as client, connect(sumac.target) as channel:
        client.put("a", np.ones(1, ml_dtypes.float8_e8m0fnu))
        client.put("b", np.ones(1, "i1"))
        described, listed = call(channel, "DescribeFile", path="x"), call(channel, "ListTensors")
        assert [tensor.dtype for tensor in described.tensors] == [0, 2]
        assert "float8_e8m0fnu" in described.tensors[0].unreadable_reason
        assert [tensor.name for tensor in listed.tensors] == ["b"]
        assert described.withheld_dtypes == listed.withheld_dtypes == [20]
        # A newer caller knows some that this server does not.
        listed = call(channel, "ListTensors", known_dtypes=[20, 99])
        assert ([tensor.dtype for tensor in listed.tensors], listed.withheld_dtypes) == (
            [20, 2],
            [],
        )


def maxima(sumac, source, status=0):
    return {
        row["name"]: row.get("max")
        for row in sumac.json("stats", *source, status=status)["tensors"]
    }


def test_a_models_folder_stands_for_its_weights(sumac, place, tmp_path):
    model = tmp_path / "model"
    save(model / "model.safetensors", w=[1])
    (model / "config.json").write_text("{}")
    (model / "._model.safetensors").write_text("as macOS leaves it")
    np.save(model / "filters.npy", [0])
    assert maxima(sumac, place("model")) == {"w": 1}

    (model / "model.safetensors").rename(model / "1.safetensors")
    save(model / "2.safetensors", v=[2])
    save_index(model / "model.safetensors.index.json", w="1.safetensors", v="./2.safetensors")
    assert maxima(sumac, place("model/")) == {"w": 1, "v": 2}
    assert sumac.run("reduce", *place("model"), "--name=v", "--op=sum").stdout == "2.0\n"

    save(model / "vae/model.safetensors", w=[np.nan])
    (model / "cut.safetensors").write_bytes(b"")
    assert maxima(sumac, place("model"), status=3) == {
        "model.safetensors.index.json:w": 1,
        "model.safetensors.index.json:v": 2,
        "vae/model.safetensors:w": "NaN",
        "cut.safetensors": None,
    }
    assert "FILE:NAME" in sumac.run("reduce", *place("model"), "--name=w", "--op=sum").stderr


def test_a_folder_without_safetensors(sumac, place, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/pytorch_model.bin").touch()
    assert "holds no .safetensors" in sumac.run("stats", *place("model")).stderr
    np.savez(tmp_path / "model/weights.npz", w=[1])
    np.save(tmp_path / "model/x.npy", [2])
    assert maxima(sumac, place("model")) == {"weights.npz:w": 1, "x.npy": 2}
    for name in "ab":
        (tmp_path / "model" / name).symlink_to(".")
    assert "over 10000 entries" in sumac.run("stats", *place("model")).stderr


def test_a_cache_whose_blobs_are_links_needs_the_whole_cache_as_its_root(serve, tmp_path):
    save(tmp_path / "blobs/ab", w=[1])
    model = tmp_path / "models--a--b"
    (model / "snapshots/main").mkdir(parents=True)
    (model / "blobs").mkdir()
    (model / "blobs/ab").symlink_to("../../blobs/ab")
    (model / "snapshots/main/model.safetensors").symlink_to("../../blobs/ab")
    (model / "snapshots/outside").symlink_to("../../blobs")
    assert maxima(serve(tmp_path), [model.name, "--remote"]) == {"w": 1}
    narrow = serve(model)
    for path in "snapshots/main/model.safetensors", "snapshots/main", "snapshots/outside":
        errors = narrow.run("stats", path, "--remote").stderr
        assert "leads out of the data root through the link" in errors
        assert "PERMISSION_DENIED" in errors


@pytest.mark.parametrize("order", "CF")
def test_an_index_in_a_slice_means_what_it_does_in_numpy(sumac, place, tmp_path, order):
    x = np.random.default_rng(1).integers(-99, 99, (4, 6, 3, 2)).copy(order)
    np.save(tmp_path / "x.npy", x)
    sumac.json("put", "x", tmp_path / "x.npy")
    for text, axis in [("3,5", None), ("3,5", 0), ("-1,1:5,0", -1), (":,-6", 1), ("1,2,0,1", None)]:
        part = eval(f"x[{text}]", {"x": x})
        flags = [
            f"--slice={text}",
            "--op=sum,argmax",
            *([] if axis is None else [f"--axes={axis}"]),
        ]
        for source in place("x.npy"), ["x", "--stored"]:
            results = sumac.json("reduce", *source, *flags)
            assert results["sum"]["values"] == part.sum(axis).tolist(), text
            assert results["argmax"]["values"] == part.argmax(axis).tolist(), text
        [row] = sumac.json("stats", *place("x.npy"), flags[0])["tensors"]
        assert (row["shape"], row["max"]) == (list(part.shape), part.max())
        stored = sumac.json("put", "part", tmp_path / "x.npy", flags[0], "--overwrite")
        assert stored["shape"] == list(part.shape)
    for text in "4", "0,-7":
        ended = sumac.run("reduce", *place("x.npy"), f"--slice={text}", "--op=sum")
        assert "out of range for axis" in ended.stderr
