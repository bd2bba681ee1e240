"""`sumac stats` as the tool to audit and compare checkpoints, beside NumPy."""

from pathlib import Path
from urllib.request import urlopen

import h5py
import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download
from safetensors.numpy import load_file, save_file
from tensor_files import by_hand, entry, save, save_index

MANUAL = Path(__file__).parents[2] / "docs" / "clients.md"


@pytest.mark.long
def test_stats_of_a_checkpoint_agree_with_numpy_in_float64(serve):
    path = Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
    sumac = serve(constants.HF_HUB_CACHE)
    rows = sumac.json("stats", "--remote", path.relative_to(constants.HF_HUB_CACHE))["tensors"]

    tensors = load_file(path)
    assert sorted(row["name"] for row in rows) == sorted(tensors)
    for row in rows:
        stored = tensors[row["name"]]
        x = stored.astype(np.float64)
        assert (row["dtype"], row["shape"]) == (stored.dtype.name, list(stored.shape))
        assert (row["min"], row["max"], row["count_nonfinite"]) == (x.min(), x.max(), 0)
        # The bounds of docs/semantics.md for float32.
        assert abs(row["mean"] - x.mean()) <= 2**-23 * abs(x.mean()) + 2**-32 * np.abs(x).mean()
        assert abs(row["std"] - x.std()) <= (2**-23 + 2**-21) * x.std()


def by_name(report):
    return {row["name"]: row for row in report["tensors"]}


def against(place, name):
    return ["--against", place(name)[0]]


def test_chosen_columns_agree_with_numpy(sumac, place, tmp_path):
    random = np.random.default_rng(0)
    tensors = {"a": random.normal(size=(9, 7)), "b": np.asfortranarray(random.normal(size=(5, 8)))}
    np.savez(tmp_path / "m.npz", **tensors)
    rows = by_name(sumac.json("stats", *place("m.npz"), "--op=argmax,min"))
    flags = ["--op=l1,quantile", "--q=0.5,0.99", "--absolute", "--slice=2"]
    magnitudes = by_name(sumac.json("stats", *place("m.npz"), *flags))
    for name, x in tensors.items():
        assert list(rows[name])[3:] == ["argmax", "min", "count_nonfinite", "nonfinite"]
        assert (rows[name]["argmax"], rows[name]["min"]) == (x.argmax(), x.min())
        figures = [magnitudes[name][column] for column in ["l1", "q0.5", "q0.99"]]
        assert figures == pytest.approx([abs(x[2]).sum(), *np.quantile(abs(x[2]), [0.5, 0.99])])


def test_no_choice_of_columns_hides_a_nan_or_stops_at_one_tensor(sumac, place, tmp_path):
    np.savez(tmp_path / "m.npz", big=np.full(2, 2**62), wave=[1j, 2], empty=[], bad=[1, np.nan])
    rows = by_name(sumac.json("stats", *place("m.npz"), "--op=sum,max", "--skip-nan", status=3))
    assert "does not fit" in rows["big"]["skipped"]
    assert [(rows[name]["sum"], rows[name]["max"]) for name in ["wave", "empty", "bad"]] == [
        ([2, 1], None),
        (None, None),
        (1, 1),
    ]


def test_match_and_sort(sumac, place, tmp_path):
    np.savez(tmp_path / "m.npz", b1=[-9.0, 0], a2=[1.0, 2, 3], c=[], a1=[np.nan], b2=[5.0])

    def names(*flags, status=3):
        return " ".join(by_name(sumac.json("stats", *place("m.npz"), *flags, status=status)))

    assert names("--sort=max") == "a1 b2 a2 b1 c"
    assert names("--sort=max", "--reverse") == "a1 b1 a2 b2 c"
    assert names("--sort=abs_max") == "a1 b1 b2 a2 c"
    assert names("--sort=name") == "a1 a2 b1 b2 c"
    assert names("--sort=size") == "a2 b1 a1 b2 c"
    assert names("--sort=non-finite") == names("--sort=count_nonfinite") == "a1 b1 a2 c b2"
    assert names("--match=b*", "--match", "[ac]2", status=0) == "b1 a2 b2"


def test_histograms_are_numpys(sumac, place, tmp_path):
    random = np.random.default_rng(1)
    tensors = {
        "normal": random.normal(size=300_000).astype("f4"),
        "codes": random.integers(-128, 128, (40, 9), "i1"),
        "constant": np.ones(5),
        "spoilt": np.array([np.nan, 1, 2, 7]),
    }
    np.savez(tmp_path / "m.npz", **tensors, infinite=[1, np.inf], empty=[], wave=[1j])
    rows = by_name(sumac.json("stats", *place("m.npz"), "--histogram", status=3))
    for name, x in tensors.items():
        counts, edges = np.histogram(x[np.isfinite(x)].astype("f8"), 16)
        assert rows[name]["histogram"] == {"edges": edges.tolist(), "counts": counts.tolist()}
    assert [rows[name]["histogram"] for name in ["infinite", "empty", "wave"]] == [None] * 3


def test_a_histogram_keeps_the_extremes_of_quantized_values(sumac):
    flags = ["--dtype=int8", "--quantization=0.7", "--histogram"]
    [row] = sumac.json("stats", "-", *flags, stdin="[-1, 1]")["tensors"]
    assert row["histogram"]["counts"] == [1, *[0] * 14, 1]


def test_against_ranks_thousands_of_tensors_in_few_calls(server, place, tmp_path):
    random = np.random.default_rng(2)
    old = {f"t{i}": random.normal(size=(3, 5)).astype("f4") for i in range(2000)}
    new = {name: (x + random.normal(0, random.random(), x.shape)) for name, x in old.items()}
    (tmp_path / "old").mkdir()
    save_file(old, tmp_path / "old" / "model.safetensors")
    save_file(new, tmp_path / "new")
    rows = server.json("stats", *place("new"), *against(place, "old"))["tensors"]
    assert sorted(row["name"] for row in rows) == sorted(old)
    assert rows == sorted(rows, key=lambda row: -row["change"])
    for row in rows:
        before = old[row["name"]].astype("f8")
        moved = new[row["name"]] - before
        l2 = np.linalg.norm(moved)
        assert [row[column] for column in ["change", "l2", "abs_max", "mean"]] == pytest.approx(
            [l2 / np.linalg.norm(before), l2, abs(moved).max(), moved.mean()]
        )
    with urlopen(f"http://{server.metrics}/metrics", timeout=60) as page:
        lines = page.read().decode().splitlines()
    calls = [float(line.split()[-1]) for line in lines if line.startswith("sumac_requests_total")]
    assert 0 < sum(calls) < 40


def test_against_shows_what_it_cannot_compare(sumac, place, tmp_path):
    save(tmp_path / "old", same=[1, 2], zero=[0], gone=[1], grown=[1], turned=[[1, 2]])
    save(tmp_path / "new", same=[1, 2], zero=[3], fresh=[1], grown=[1, 1], turned=[[1], [2]])
    command = ["stats", *place("new"), *against(place, "old")]
    rows = by_name(sumac.json(*command, status=4))
    assert {name: row.get("change", row.get("mismatch")) for name, row in rows.items()} == {
        "zero": "Infinity",
        "same": 0,
        "fresh": "added",
        "gone": "removed",
        "grown": "reshaped",
        "turned": "reshaped",
    }
    assert "has the shape [1, 2] in " in rows["turned"]["skipped"]
    assert list(by_name(sumac.json(*command, "--match=g*", status=4))) == ["grown", "gone"]
    assert list(by_name(sumac.json(*command, "--name=same"))) == ["same"]


def test_against_never_calls_the_other_side_clean_unread(sumac, place, tmp_path):
    save(tmp_path / "new", w=[1])
    save(tmp_path / "nan", w=[np.nan])
    (tmp_path / "odd").write_bytes(by_hand("{" + entry("w", "F6_E3M2", 1, 0, 1) + "}", b"0"))
    one = np.ones(2, "f4").tobytes()
    (tmp_path / "hole").write_bytes(by_hand("{" + entry("w", "F32", 1, 4, 8) + "}", one))
    command = ["stats", *place("new"), "--skip-nan"]
    assert by_name(sumac.json(*command, *against(place, "nan"), status=3))["w"]["nonfinite"]
    rows = by_name(sumac.json(*command, *against(place, "odd"), status=4))
    assert "F6_E3M2" in rows["w"]["skipped"]
    assert "unread" in sumac.json(*command, *against(place, "hole"), status=4)["warnings"][0]


def test_against_counts_what_is_missing_on_either_side(sumac, place, tmp_path):
    for name, data in [("old", [-9, 1, 1, np.nan, 1]), ("new", [1.0, -9, 4, 1, 1])]:
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("w", data=data).attrs["_FillValue"] = -9
    command = ["stats", *place("new"), *against(place, "old"), "--skip-nan"]
    [row] = sumac.json(*command, status=3)["tensors"]
    assert (row["l2"], row["count_missing"], row["count_nonfinite"]) == (3, 2, 1)


def test_single_tensors_are_compared_wherever_they_lie(sumac, tmp_path):
    np.save(tmp_path / "old.npy", np.int8([[-100, 3], [7, 7]]))
    sumac.json("put", "old", tmp_path / "old.npy")
    sumac.json("put", "new", "-", "--dtype=int8", stdin="[[100, 3], [7, 9]]")
    for other in [["old"], [tmp_path / "old.npy", "--against-from=local"]]:
        command = ["stats", "new", "--stored", "--op=max", "--against", *other]
        for flags, most in [([], 200), (["--slice=1"], 2), (["--slice=0,1"], 0)]:
            assert by_name(sumac.json(*command, *flags))["new"]["max"] == most


def test_the_comparison_in_the_manual(sumac, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(3)
    old = {name: random.normal(0, 0.02, (64, 64)) for name in ["embed", "mlp", "query"]}
    new = {name: x.copy() for name, x in old.items()}
    new["mlp"] += random.normal(0, 0.001, (64, 64))
    new["query"] += random.normal(0, 0.001, (64, 64))
    new["query"][0, 0] += 0.05
    save(tmp_path / "base" / "1", **old)
    save_index(tmp_path / "base" / "model.safetensors.index.json", **dict.fromkeys(old, "1"))
    save(tmp_path / "tuned" / "model.safetensors", **new, head=np.ones((2, 64)))
    line = "stats tuned --against base --op abs_max --histogram"
    assert f"$ sumac {line}\n{sumac.run(*line.split()).stdout}```" in MANUAL.read_text()
