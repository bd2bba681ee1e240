"""One result from many senders, against NumPy and against one reduction of all that they sent."""

import asyncio
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sumac
import torch
from kept_accumulators.write import CASES, contributions
from protocol import eventually, scrape
from safetensors.numpy import load_file, save_file
from test_kept_states import crc32c

KEPT = Path(__file__).with_name("kept_accumulators")


@pytest.fixture
def make(client, request):
    """Makes an accumulator that no other test has."""
    yield lambda *given, **named: client.accumulator(
        request.node.name, *given, overwrite=True, **named
    )
    for each in client.list_accumulators():
        client.delete(each)


def close(got, expected, rtol=2e-6):
    assert got.keys() == expected.keys()
    for op in got:
        np.testing.assert_allclose(got[op], expected[op], rtol, 1e-12, err_msg=op, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f2", "bfloat16", "float8_e4m3fn", "f8", "i2", "c8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (70_001,)])
def test_a_weighted_mean_over_the_senders(client, make, dtype, shape):
    ops = ["mean", "sum", "sum_weights"]
    parts = np.random.default_rng(0).uniform(1, 90, (4, *shape)).astype(dtype)
    weights = np.array([3, 0.25, 0, 120])
    total = make(ops, axis=())
    for part, weight in zip(parts, weights, strict=True):
        assert total.add(part, weight=weight)
    result = total.result()
    close(result, client.reduce(parts, ops, 0, weights=weights.reshape(-1, *[1] * len(shape))))
    wide = np.average(parts.astype("c16" if dtype == "c8" else "f8"), 0, weights)
    np.testing.assert_allclose(result["mean"].astype(wide.dtype), wide, 1e-6)
    assert (result.total_weight, len(result.ids)) == (123.25, 4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_weight_of_zero_leaves_even_a_nan_out(make, dtype):
    total = make(["mean", "sum"], axis=())
    total.add(np.array([np.nan, np.inf], dtype), weight=0)
    assert np.isnan(total.result()["mean"]).all()
    assert total.result()["sum"].tolist() == [0, 0]
    total.add(np.array([1, np.nan], dtype))
    np.testing.assert_array_equal(total.result()["mean"], [1, np.nan])


@pytest.mark.parametrize(
    ("ops", "axis", "options"),
    [
        (["min", "max", "std", "count"], None, {"ddof": 1}),
        (["sum", "prod", "logsumexp"], 0, {"keepdims": True}),
        (["mean", "l2"], 0, {"skip_nan": True, "minus": np.arange(6.0), "absolute": True}),
        (["mean"], (0, 1), {"groups": np.arange(6) % 3, "where": np.arange(6) > 0}),
        (["histogram"], None, {"bins": 5, "range": (0, 2)}),
        (["quantile"], 0, {"q": 0.5, "relative_error": 0.01}),
        (["max", "mean"], 0, {"windows": {1: 4}}),
    ],
)
def test_batches_of_any_length_give_the_answers_of_all_of_them(client, make, ops, axis, options):
    whole = np.random.default_rng(1).uniform(0.5, 1.5, (40, 6))
    total = make(ops, axis, **options)
    for part in np.split(whole, [7, 7, 30]):
        total.add(part)
        total.result()
    close(
        total.result(),
        client.reduce(whole, ops, axis, **options),
        options.get("relative_error", 1e-12),
    )


def test_a_contributions_weight_multiplies_the_accumulators_own(client, make):
    parts, area = np.random.default_rng(2).normal(size=(3, 5)), np.arange(5, dtype="f4") / 3
    total = make(["mean", "var"], weights=client.put("area", area, overwrite=True))
    for part, weight in zip(parts, [0.1, 0, 1], strict=True):
        total.add(part, weight=weight)
    expected = client.reduce(parts, ["mean", "variance"], weights=np.outer([0.1, 0, 1], area))
    close(total.result(), expected, 1e-12)
    client.delete("area")


def test_integer_sums_stay_exact_unless_the_first_has_a_weight(make):
    total = make("sum", axis=())
    for value in 2**62, 2**62, 1, -(2**62):
        total.add([value])
    assert total.result()["sum"].tolist() == [2**62 + 1]
    with pytest.raises(sumac.InvalidArgumentError, match="give the first contribution a weight"):
        total.add([1], weight=2)
    total.add([2**62])
    with pytest.raises(sumac.OutOfRangeError):
        total.result()
    total = make("mean", axis=())
    total.add([1.0])
    total.add([4.0], weight=2)
    assert total.result()["mean"] == 3


def test_state_dicts_handles_and_masks_are_contributions(client, make, shared_server):
    models = [torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)) for _ in range(3)]
    dicts = [model.state_dict() for model in models]
    save_file(
        {k: v.numpy() for k, v in dicts[1].items()}, shared_server.root / "update.safetensors"
    )
    total = make("mean", axis=())
    total.add(dicts[0], weight=1)
    total.add(client.file_tensors("update.safetensors"), weight=2)
    total.add(dict(reversed(dicts[2].items())), weight=5)
    result = total.result()
    assert list(result) == list(dicts[0])
    for name, answers in result.items():
        expected = np.average([each[name].numpy() for each in dicts], 0, [1, 2, 5])
        np.testing.assert_allclose(answers["mean"], expected, 1e-6, 1e-9)

    total = make("mean", axis=())
    total.add(np.ma.array([1, 2], "f4", mask=False))
    total.add(np.ma.array([5, 6], "f4", mask=[True, False]))
    total.add(np.array([3, 1], "f4"))
    assert total.result()["mean"].tolist() == [2, 3]


def test_a_bad_contribution_leaves_nothing_and_its_id_free(make):
    good = {"w": np.ones((2, 3), "f4"), "n": np.ones(2, "i4")}
    total = make("mean", axis=())
    with pytest.raises(sumac.FailedPreconditionError, match="no contribution"):
        total.result()
    assert total.add(good, id="a")
    for bad, words in [
        (good | {"n": np.ones(3, "i4")}, r'"n" has shape \[3\], not \[2\]'),
        (good | {"n": np.ones(2, "i8")}, "int64"),
        (good | {"w": np.ones((3, 2), "f4")}, r'"w" is float32\[3, 2\]'),
        (good | {"w": np.ones((2, 3), "f8")}, "float64"),
        (good | {"w": np.ma.ones((2, 3), "f4")}, "missing or packed"),
        (good | {"more": 1}, '"more" was not in the first'),
        ({"w": good["w"]}, '"n" is missing'),
        (good["w"], "without a name"),
        ({}, "empty"),
    ]:
        with pytest.raises(sumac.InvalidArgumentError, match=words):
            total.add(bad, id="b", weight=7)
    for options in {"weight": -1}, {"weight": np.nan}, {"id": ""}, {"id": "x" * 129}, {"id": "a\0"}:
        with pytest.raises(sumac.InvalidArgumentError, match=next(iter(options))):
            total.add(good, **options)
    assert not total.add({name: 9 * x for name, x in good.items()}, id="a")
    assert total.add({name: 3 * x for name, x in good.items()}, id="b")
    result = total.result()
    assert (result.ids, result.total_weight) == (["a", "b"], 2)
    assert all((answers["mean"] == 2).all() for answers in result.values())


@pytest.mark.parametrize(
    ("ops", "options", "words"),
    [
        ("argmax", {}, "no order"),
        ("quantile", {"q": 0.5}, "relative_error"),
        ("histogram", {"bins": 4}, "range"),
        ("prod", {"weights": [1]}, "no weights"),
        ([], {}, "ops"),
        (None, {}, "either"),
    ],
)
def test_what_nothing_could_answer_is_refused_at_once(make, ops, options, words):
    with pytest.raises(sumac.InvalidArgumentError, match=words):
        make(ops, **options)


def test_a_reader_never_sees_part_of_a_contribution(make):
    total = make(["sum"], axis=())
    ones = {"a": np.ones(300_000, "f4"), "b": np.ones(20_000, "i4")}
    with ThreadPoolExecutor(6) as pool:
        sent = [pool.submit(total.add, ones, id=str(i % 15)) for i in range(30)]
        sent[0].result()
        for _ in range(10):
            result = total.result()
            assert all((each["sum"] == len(result.ids)).all() for each in result.values())
    assert sum(each.result() for each in sent) == 15
    assert (total.result()["a"]["sum"] == 15).all()


def test_they_are_listed_expire_and_count_like_stored_tensors(serve, tmp_path):
    server = serve(tmp_path, "--store-limit=1MiB")
    with sumac.Client(server.target) as client:
        total = client.accumulator("a", "mean", axis=(), ttl=600)
        with pytest.raises(sumac.ResourceExhaustedError, match="store is full"):
            total.add(np.ones(200_000, "f4"))
        total.add(np.ones(100_000, "f4"), weight=3)
        (listed,) = client.list_accumulators()
        assert (listed.version, listed.ops, listed.total_weight) == (total.version, ("mean",), 3)
        assert 0 < listed.expires_in_seconds <= 600
        assert 800_000 < listed.nbytes == scrape(server)["sumac_stored_bytes"] < 810_000
        assert client.list_tensors() == []
        with pytest.raises(sumac.AlreadyExistsError):
            client.put("a", [1])
        assert "accumulator's" in server.run("reduce", "--stored", "a", "--op=sum").stderr

        brief = client.accumulator("a", "mean", overwrite=True, ttl=0.05)
        eventually(lambda: scrape(server)["sumac_stored_bytes"] == 0)
        for handle in total, brief:
            with pytest.raises(sumac.NotFoundError):
                handle.add([1.0])
        assert client.list_accumulators() == []
        eventually(lambda: scrape(server)["sumac_memory_used_bytes"] == 0)


def test_handles_can_be_pickled_and_awaited(make, shared_server):
    total = make("max")
    assert pickle.loads(pickle.dumps(total)).add([3])

    async def use():
        async with sumac.AsyncClient(shared_server.target) as client:
            opened = await client.open_accumulator(total.name)
            await asyncio.gather(*(opened.add([i]) for i in range(6)))
            return (await opened.result())["max"], len(await opened.export())

    assert asyncio.run(use()) == (5, len(total.export()))


@pytest.mark.parametrize("version", [None, "1"])
@pytest.mark.parametrize("name", CASES)
def test_an_export_goes_on_where_it_was(client, make, name, version):
    ops, axis, options = CASES[name]
    first, second, third = contributions()
    total = make(ops, axis, **options)
    total.add(first, id="first", weight=2)
    total.add(second, id="second")
    state = total.export() if version is None else (KEPT / version / f"{name}.state").read_bytes()
    again = client.accumulator("again", state=state)
    assert not again.add(third, id="first")
    for each in total, again:
        each.add(third, id="third", weight=0.5)
    got, expected = again.result(), total.result()
    assert (got.ids, got.total_weight) == (["first", "second", "third"], 3.5)
    assert list(got) == list(expected)
    for key in expected:
        close(got[key], expected[key], 1e-12)


def test_a_damaged_export_is_refused(client, make):
    total = make(["mean", "sum"], axis=())
    assert client.accumulator("empty", state=total.export()).contributions == 0
    total.add({"a": np.ones(3, "f4"), "b": np.ones(2, "i4")}, id="x")
    state = total.export()
    assert struct.unpack_from("<8sI", state) == (b"\x89SUMACAC", 1)
    assert struct.unpack("<I", state[-4:]) == (crc32c(state[:-4]),)
    for bad, words in [
        (state[:-1], "damaged"),
        (state[:20], "cut short"),
        (state[:8] + struct.pack("<I", 2) + state[12:], "newer"),
        (bytes(client.partial([1], "sum")), "not the export"),
    ]:
        with pytest.raises(sumac.InvalidArgumentError, match=words):
            client.accumulator("bad", state=bad)
    rng = np.random.default_rng(3)
    opened = 0
    for _ in range(200):
        forged = bytearray(state[:-4])
        forged[rng.integers(len(forged))] = rng.integers(256)
        try:
            each = client.accumulator(
                "forged", state=forged + struct.pack("<I", crc32c(forged)), overwrite=True
            )
            each.result()
            each.add({"a": np.ones(3, "f4"), "b": np.ones(2, "i4")})
            opened += 1
        except (sumac.InvalidArgumentError, sumac.OutOfRangeError):
            continue
    assert 0 < opened < 200


def test_the_command_line_averages_checkpoints(server, tmp_path):
    for site, value in ("a", 1), ("b", 4):
        save_file(
            {"w": np.full((2, 2), value, "f4"), "n": np.array(value)},
            tmp_path / f"{site}.safetensors",
        )
    made = server.json("accumulator", "round", "--op=mean", "--noop-with-empty-axes", "--ttl=1m")
    a = ["add", "round", tmp_path / "a.safetensors", "--id=a", "--weight=1"]
    assert server.json(*a) == {"counted": True}
    assert "already" in server.run(*a).stdout
    server.json("export", "round", "--out", tmp_path / "round.state")
    server.json("accumulator", "again", "--state", tmp_path / "round.state")
    assert server.json("add", "again", "--remote", "b.safetensors", "--weight=2", "--id=b")[
        "counted"
    ]

    result = server.json("result", "again")
    assert (result["ids"], result["tensors"]["n"]["mean"]["values"]) == (["a", "b"], 3)
    server.json("result", "again", "--out", tmp_path / "mean.safetensors")
    saved = load_file(tmp_path / "mean.safetensors")
    assert (saved["w"].tolist(), saved["n"]) == ([[3, 3], [3, 3]], 3)
    assert "give --name" in server.run("result", "again", "--out", tmp_path / "w.npy").stderr
    server.json("result", "again", "--name=w", "--out", tmp_path / "w.npy")
    assert (np.load(tmp_path / "w.npy") == 3).all()
    assert [each["name"] for each in server.json("list")["accumulators"]] == ["again", "round"]
    stale = server.run("result", "again", "--accumulator-version", made["version"])
    assert "NOT_FOUND" in stale.stderr
    assert server.run("delete", "round", "again").returncode == 0
    assert server.run("accumulator", "x").returncode == 2

    np.save(tmp_path / "area.npy", [1.0, 3.0])
    server.json("accumulator", "x", "--op=mean", "--weights", tmp_path / "area.npy")
    server.json("add", "x", "-", stdin="[[1, 5]]")
    assert server.run("result", "x").stdout == "4.0\n"
