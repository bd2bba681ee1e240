"""`sumac reduce` and `partial` with operands, windows, quantiles and histograms, beside NumPy."""

import json

import numpy as np
import pytest
import xarray
from datasets import packed_series
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(3, 2, (6, 5, 8))
TENSORS = {
    "x": X,
    "fortran": np.asfortranarray(X),
    "other": RANDOM.normal(3, 2, X.shape),
    "area": RANDOM.uniform(1, 2, (5, 1)),
    "ocean": RANDOM.random((5, 8)) < 0.7,
    "month": np.array([0, 2, 0, -1, 2, 2]).reshape(6, 1, 1),
}


def arrays(printed):
    return {op: np.array(one["values"], object).astype(one["dtype"]) for op, one in printed.items()}


@pytest.fixture(params=["local", "remote", "stored"])
def ask(request, sumac, tmp_path):
    """Runs a command in which each name of TENSORS stands for that tensor, in one location."""
    words = {}
    for name, tensor in TENSORS.items():
        path = tmp_path / f"{name}.npy"
        np.save(path, tensor)
        words[name] = {"local": path, "remote": path.name, "stored": name}[request.param]
        if request.param == "stored":
            sumac.json("put", name, path)
    flags = [] if request.param == "local" else [f"--{request.param}"]

    def run(line, command="reduce"):
        printed = sumac.json(command, *(words.get(word, word) for word in line.split()), *flags)
        return arrays(printed) if command == "reduce" else printed

    return run


@pytest.mark.parametrize("name", ["x", "fortran"])
def test_all_four_operands_combine(ask, name):
    got = ask(
        f"{name} --op mean,sum_weights --axes 0,1 --weights area --where ocean --minus other"
        " --groups month --group-count 4 --absolute"
    )
    labels = TENSORS["month"] == np.arange(4).reshape(4, 1, 1, 1)
    weights = TENSORS["area"] * TENSORS["ocean"] * labels
    assert_allclose(got["sum_weights"], weights.sum((1, 2)), strict=True)
    with np.errstate(invalid="ignore"):
        mean = (weights * abs(X - TENSORS["other"])).sum((1, 2)) / weights.sum((1, 2))
    assert_allclose(got["mean"], mean, strict=True)


@pytest.mark.parametrize(
    ("text", "key"),
    [("1:5,::2", np.s_[1:5, ::2]), ("2,1:", np.s_[2, 1:]), ("-1,3", np.s_[-1, 3])],
)
def test_operands_are_cut_with_the_input(ask, text, key):
    got = ask(f"x --op sum --axes -1 --slice={text} --minus other --where ocean --weights area")
    terms = (X - TENSORS["other"]) * TENSORS["ocean"] * TENSORS["area"]
    assert_allclose(got["sum"], terms[key].sum(-1), strict=True)


def test_windows_and_min_count(ask):
    got = ask("x --op max,count --slice 0 --windows 0=2,-1=4 --where ocean --min-count 4")
    kept = np.where(TENSORS["ocean"], X[0], -np.inf)
    tiles = np.pad(kept, [(0, 1), (0, 0)], constant_values=-np.inf).reshape(3, 2, 2, 4)
    count = np.isfinite(tiles).sum((1, 3))
    assert count.min() < 4 <= count.max()
    assert_array_equal(got["count"], count, strict=True)
    assert_array_equal(got["max"], np.where(count < 4, np.nan, tiles.max((1, 3))), strict=True)


def test_quantiles_and_histograms(ask):
    for method in ["linear", "lower", "higher", "nearest", "midpoint"]:
        got = ask(f"fortran --op quantile --axes 2 --q 0.05,95% --method {method}")["quantile"]
        assert_allclose(got, np.quantile(X, [0.05, 0.95], 2, method=method), strict=True)
    got = ask("x --op quantile --q 0.9 --relative-error 1%")["quantile"]
    assert_allclose(got, np.quantile(X, [0.9], method="lower"), rtol=0.01, strict=True)
    for text, edges in [("-1:8:7", np.linspace(-1, 8, 8)), ("-inf,0,3", [-np.inf, 0, 3])]:
        got = ask(f"x --op histogram --axes 1,2 --bins {text}")["histogram"]
        assert_array_equal(got, np.array([np.histogram(x, edges)[0] for x in X]), strict=True)


def test_states_take_operands_and_windows(ask, sumac, tmp_path):
    states = [tmp_path / "0.state", tmp_path / "4.state"]
    for part, state in zip(["0:4", "4:6"], states, strict=True):
        ask(
            f"x --op sum --slice {part},1 --minus other --windows 0=3 --origin {part[0]},0"
            f" --whole-shape 6,8 --out {state}",
            "partial",
        )
    want = (X - TENSORS["other"])[:, 1].reshape(2, 3, 8).sum(1)
    assert_allclose(arrays(sumac.json("finish", *states))["sum"], want, strict=True)


def test_even_bins_have_the_very_edges_of_numpy(sumac):
    edges = np.linspace(-0.3, 1.1, 98)
    values = json.dumps([*edges, *np.nextafter(edges, -np.inf)])
    got = sumac.json("reduce", "-", "--op=histogram", "--bins=-0.3:1.1:97", stdin=values)
    assert got["histogram"]["values"] == [2] * 96 + [3]


def test_results_are_shown_and_saved_with_their_extra_dimensions(sumac, tmp_path):
    (tmp_path / "labels.json").write_text("[0, 0, 1, 1]")
    flags = ["--op=quantile,histogram", "--q=0,1", "--bins=0:8:2", "--groups"]
    command = ["reduce", "-", *flags, tmp_path / "labels.json"]
    assert sumac.run(*command, stdin="[1, 2, 3, 8]").stdout.splitlines() == [
        "quantile   [[1.0 2.0]",
        "            [3.0 8.0]]",
        "histogram  [[2 0]",
        "            [1 1]]",
    ]
    sumac.json(*command, "--out", tmp_path / "r.npy", stdin="[1, 2, 3, 8]")
    assert np.load(tmp_path / "r.quantile.npy").tolist() == [[1, 2], [3, 8]]
    assert np.load(tmp_path / "r.histogram.npy").tolist() == [[2, 0], [1, 1]]


def test_each_operand_may_lie_elsewhere(sumac, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "grid.npz", **TENSORS)
    sumac.json("put", "other", tmp_path / "grid.npz", "--name=other")
    flags = ["--op=sum", "--minus=other", "--minus-from=stored", "--where=-"]
    want = ((X - TENSORS["other"]) * TENSORS["area"] * TENSORS["ocean"]).sum()
    for source in [
        ["x.npy", "--remote", "--weights", tmp_path / "grid.npz", "--weights-from=local"],
        [tmp_path / "x.npy", "--weights=grid.npz", "--weights-from=remote"],
    ]:
        mask = json.dumps(TENSORS["ocean"].tolist())
        got = sumac.json("reduce", *source, *flags, "--weights-name=area", stdin=mask)
        assert got["sum"]["values"] == pytest.approx(want)


def test_large_operands_are_sent_in_pieces(sumac, tmp_path):
    x, y = np.random.default_rng(1).integers(-99, 99, (2, 700, 1000), "i4")
    np.save(tmp_path / "x.npy", x)
    np.savez_compressed(tmp_path / "y.npz", y)
    got = sumac.json("reduce", tmp_path / "x.npy", "--op=l1", "--minus", tmp_path / "y.npz")
    assert got["l1"]["values"] == abs(x - y).sum()


@pytest.fixture
def climate(tmp_path, place):
    """The arguments for a joined variable, and for an operand in another file; and their values."""
    random = np.random.default_rng(2)
    paths, parts = packed_series(random, tmp_path, "sst", [3, 3], grid=(6, 6))
    grid = xarray.Dataset(
        {
            "area": ("lat", random.uniform(1, 2, 6)),
            "season": ("time", [0, 1, 1, 0, 1, 0]),
            "region": (("level", "lat", "lon"), random.choice([0, 1, np.nan], (1, 6, 6))),
            "turned": (("lon", "lat"), np.ones((6, 6))),
            "deep": ("depth", np.ones(6)),
        }
    )
    grid.to_netcdf(tmp_path / "grid.nc", encoding={"region": {"dtype": "i2", "_FillValue": 99}})
    files = [*dict.fromkeys(word for path in paths for word in place(path)), "--name=sst"]

    def operand(flag, name):
        return [flag, place("grid.nc")[0], f"{flag}-name={name}"]

    return files, operand, np.concatenate(parts), grid


def test_named_dimensions_line_up_by_name(sumac, climate):
    files, operand, sst, grid = climate
    flags = [*operand("--weights", "area"), *operand("--groups", "season"), "--op=sum"]
    terms = np.nan_to_num(sst) * grid.area.values[:, None]
    seasons = np.array([terms[grid.season.values == label].sum(0) for label in range(2)])
    got = arrays(sumac.json("reduce", *files, *flags, "--axes=time", "--windows=lat=3,lon=2"))
    assert_allclose(got["sum"], seasons.reshape(2, 2, 3, 3, 2).sum((2, 4)), rtol=1e-5)
    got = arrays(sumac.json("reduce", *files, *flags, "--axes=time", "--slice=:,4,1:"))
    assert_allclose(got["sum"], seasons[:, 4, 1:], rtol=1e-5)


def test_an_operand_has_its_own_missing_values(sumac, climate):
    files, operand, sst, grid = climate
    got = sumac.json("reduce", *files, "--op=count", *operand("--groups", "region"))
    want = [(~np.isnan(sst) & (grid.region.values == label)).sum() for label in range(2)]
    assert got["count"]["values"] == want


def test_operands_that_do_not_line_up_are_refused(sumac, climate, place, tmp_path):
    files, operand, _, _ = climate
    np.save(tmp_path / "short.npy", np.ones(5))
    np.save(tmp_path / "many.npy", np.ones((1, 1, 1, 1)))
    for flags, cause in [
        (operand("--weights", "turned"), "(lon, lat), and the input has (time, lat, lon)"),
        (operand("--weights", "deep"), "'depth' is not"),
        (["--weights", place("short.npy")[0]], "5 does not match axis 2"),
        (["--weights", place("many.npy")[0]], "more axes"),
        (["--weights", place("grid.nc")[0]], "name"),
    ]:
        ended = sumac.run("reduce", *files, "--op=mean", *flags)
        assert (ended.returncode, ended.stdout) == (1, "")
        assert ended.stderr.startswith("sumac: --weights: ")
        assert cause in ended.stderr


def test_info_lists_the_later_ops_apart(sumac):
    info = sumac.json("info")
    assert len(info["ops"]) == 18
    assert info["known_ops"] == [*info["ops"], "sum_weights", "quantile", "histogram"]
