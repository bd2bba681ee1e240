"""sumac.xarray gives what xarray gives of the same files, on one server and through Dask."""

import copy
import pickle
import subprocess
import sys

import dask
import numpy as np
import pytest
import sumac
import sumac.dask
import sumac.xarray
import xarray as xr
from xarray.groupers import BinGrouper, SeasonResampler, TimeResampler

YEARS = ["2020.nc", "2021.nc"]
LAT, LON = np.linspace(75, -75, 6), np.arange(0.0, 360, 45)
OPS = ["sum", "mean", "min", "max", "var", "std", "count", "median"]

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
]


def write_files(root):
    """Every ninth day but none in March 2021, packed and dated in another way in each year."""
    random = np.random.default_rng(0)
    time = xr.date_range("2020-01-03", "2021-12-31", freq="9D")
    time = time[(time.year != 2021) | (time.month != 3)]
    dims, shape = ("time", "lat", "lon"), (len(time), len(LAT), len(LON))
    sst = random.normal(10, 5, shape)
    sst[random.random(shape) < 0.2] = sst[:, 0, 0] = np.nan
    dataset = xr.Dataset(
        {
            "sst": (dims, sst, {"units": "K"}),
            "model": (dims, random.normal(10, 5, shape)),
            "visits": (dims, random.integers(-9, 9, shape, "i2")),
            "area": ("lat", np.cos(np.deg2rad(LAT))),
            "ocean": (dims[1:], random.random(shape[1:]) < 0.7),
            "basin": (dims[1:], random.choice([-1, 2, 7, np.nan], shape[1:])),
            "flipped": (dims[:0:-1], random.random(shape[:0:-1])),
        },
        {
            "time": time,
            "lat": ("lat", LAT, {"units": "degrees_north"}),
            "lon": LON,
            "depth": (dims[1:], random.random(shape[1:])),
            "height": 2.0,
        },
    )
    for i, path in enumerate(YEARS):
        packing = {"dtype": "i2", "_FillValue": -32767 + i, "scale_factor": 0.5 ** (6 + i)}
        encoding = {"sst": packing | {"zlib": True, "chunksizes": (7, 4, 8)}}
        encoding["time"] = {"units": f"{['days', 'hours'][i]} since {path[:4]}-01-01"}
        dataset.sel(time=path[:4]).to_netcdf(root / path, encoding=encoding)


@pytest.fixture(scope="module")
def served(server_context, tmp_path_factory):
    root = tmp_path_factory.mktemp("xarray")
    write_files(root)
    with server_context(root) as server, sumac.Client(server.target) as client:
        yield root, client, sumac.dask.Servers([server.target])


@pytest.fixture(autouse=True)
def plain_settings():
    with dask.config.set(scheduler="synchronous"), xr.set_options(use_flox=False, keep_attrs=True):
        yield


@pytest.fixture
def root(served):
    return served[0]


@pytest.fixture
def client(served):
    return served[1]


@pytest.fixture(scope="module", params=["client", "servers"])
def owner(request, served):
    return served[1 if request.param == "client" else 2]


@pytest.fixture(scope="module")
def loaded(served):
    years = [xr.load_dataset(served[0] / path) for path in YEARS]
    return xr.concat(years, "time", "minimal", "minimal", "override", join="exact")


@pytest.fixture(scope="module")
def lazy(owner, loaded):
    """The same variables, on the server."""
    return {
        name: sumac.xarray.open(owner, YEARS if "time" in array.dims else YEARS[0], name)
        for name, array in loaded.items()
    }


@pytest.fixture
def fetches(monkeypatch):
    """The handles whose elements are fetched from now on."""
    handles, get = [], sumac.Client.get
    monkeypatch.setattr(sumac.Client, "get", lambda self, x: handles.append(x) or get(self, x))
    return handles


def assert_same(answer, expected):
    answer = answer.compute()
    xr.testing.assert_allclose(answer, expected, rtol=2e-5, atol=2e-5)
    assert (answer.name, answer.attrs) == (expected.name, expected.attrs)
    for name, coord in expected.coords.items():
        assert answer[name].attrs == coord.attrs


def test_opening_and_selecting_fetch_only_coordinates(owner, loaded, fetches):
    sst = sumac.xarray.open(owner, YEARS, "sst")
    part = copy.deepcopy(sst).sel(time=slice("2020-06", None), lat=[45, -15]).isel(lon=2)
    assert "values with dtype=float32" in repr(part)
    part.sumac.mean().compute()
    assert {handle.name for handle in fetches} == {"time", "lat", "lon", "depth", "height"}
    assert_same(sst, loaded.sst)


def test_lazy_operands_stay_on_the_server(lazy, loaded, fetches):
    options = {"weights": lazy["area"], "where": lazy["ocean"], "minus": lazy["model"]}
    box = {"time": slice(3, None, 2), "lat": slice(1, 5), "lon": 3}
    answer = lazy["sst"].sumac.mean(["lat", "lon"], **options)
    options = {role: x.isel(box, missing_dims="ignore") for role, x in options.items()}
    of_part = lazy["sst"].isel(box).sumac.mean("lat", **options)
    assert not fetches
    error = (loaded.sst - loaded.model).where(loaded.ocean).rename("sst").assign_attrs(units="K")
    assert_same(answer, error.weighted(loaded.area).mean(["lat", "lon"]))
    assert_same(of_part, error.isel(box).weighted(loaded.area[1:5]).mean("lat"))


def random_key(random, size):
    start, stop = random.integers(size // 2), size - random.integers(size // 3)
    some = random.permutation(size)[: random.integers(2, size)]
    keys = [slice(None), slice(start, stop, random.integers(1, 4)), slice(stop - 1, None, -1)]
    keys += [int(some[0]), some, np.sort(some)]
    return keys[random.integers(len(keys))]


@pytest.mark.parametrize("seed", range(24))
def test_selections_and_options_combine(lazy, loaded, seed):
    random = np.random.default_rng(seed)
    key = {dim: random_key(random, size) for dim, size in loaded.sst.sizes.items()}
    if all(isinstance(item, int) for item in key.values()):
        del key["lat"]
    x, part = lazy["sst"].isel(key), loaded.isel(key)
    assert_same(x, part.sst)

    op, options, values = OPS[seed % len(OPS)], {}, part.sst
    dims = [dim for dim in x.dims if random.random() < 0.5] or [x.dims[0]]
    if random.random() < 0.5:
        options["minus"] = part.model
        values = values.copy(data=values - part.model)
    if random.random() < 0.3:
        options["absolute"], values = True, abs(values)
    if random.random() < 0.5:
        options["where"] = (lazy["ocean"] if seed % 2 else loaded.ocean).isel(
            key, missing_dims="ignore"
        )
        values = values.where(part.ocean)
    if op in ("sum", "mean", "var", "std") and random.random() < 0.7:
        options["weights"] = part.area

    def reduce(array):
        return getattr(array.weighted(part.area) if "weights" in options else array, op)(dims)

    if "time" in dims and random.random() < 0.7:
        options["by"] = "time.season"
        expected = values.groupby("time.season").map(reduce)
    else:
        expected = reduce(values)
    assert_same(getattr(x.sumac, op)(dims, **options), expected)


@pytest.mark.parametrize(
    "by",
    [
        "time.month",
        "time.season",
        ["time.year", "time.month"],
        {"time": TimeResampler("QS-DEC")},
        {"time": SeasonResampler(["DJF", "MAM", "JJA", "SON"])},
        {"lat": BinGrouper([-90, -60, -50, 0, 50])},
    ],
    ids=["month", "season", "year and month", "quarters", "whole seasons", "bins"],
)
def test_groups_are_xarrays(lazy, loaded, by):
    assert_same(lazy["sst"].sumac.mean(by=by), loaded.sst.groupby(by).mean())


@pytest.mark.parametrize("op", ["sum", "count", "max"])
@pytest.mark.parametrize("by", ["MS", {"time": "MS"}], ids=["period", "mapping"])
def test_a_period_with_no_rows_is_nan(lazy, loaded, op, by):
    answer = getattr(lazy["sst"].sumac, op)(by=by)
    assert answer.sel(time="2021-03").isnull().all()
    assert_same(answer, getattr(loaded.sst.resample(time="MS"), op)())


def test_a_map_of_regions_has_its_own_labels_and_minus_one_among_them(lazy, loaded):
    answer = lazy["sst"].sumac.sum(by=lazy["basin"])
    assert list(answer.basin) == [-1, 2, 7]
    assert_same(answer, loaded.sst.groupby(loaded.basin).sum())

    names = xr.where(loaded.lat * loaded.depth > 0, "north", "south").rename("half")
    answer = lazy["sst"].sumac.mean(by=[names, "time.year"], weights=loaded.area).compute()
    expected = loaded.sst.where(names == "south").sel(time="2021").weighted(loaded.area).mean()
    assert answer.dims == ("half", "year")
    assert answer.sel(half="south", year=2021).item() == pytest.approx(expected.item())


@pytest.mark.parametrize("op", ["mean", "max", "median"])
def test_windows_are_those_of_coarsen(lazy, loaded, op):
    windows, key = {"time": 7, "lat": 2, "lon": 3}, {"lat": slice(None, None, -1)}
    answer = getattr(lazy["sst"].isel(key).sumac, op)(windows=windows)
    assert_same(answer, getattr(loaded.sst.isel(key).coarsen(windows, "pad"), op)())


def test_windows_combine_with_groups_and_weights(lazy, loaded):
    answer = lazy["sst"].sumac.mean(by="time.year", windows={"lat": 3}, weights=loaded.area)
    total, weight = (
        (x * loaded.area).groupby("time.year").sum().coarsen(lat=3).sum()
        for x in (loaded.sst, loaded.sst.notnull())
    )
    xr.testing.assert_allclose(answer.compute(), total / weight)


@pytest.mark.parametrize("q", [0.9, [0.1, 0.5, 1]])
def test_quantiles_have_their_coordinate(lazy, loaded, q):
    sst = lazy["sst"].sumac
    assert_same(
        sst.quantile(q, "time", method="lower"),
        loaded.sst.quantile(q, "time", method="lower").assign_coords(depth=loaded.depth),
    )
    expected = loaded.sst.groupby("time.year").quantile(q, ["time", "lon"])
    assert_same(
        sst.quantile(q, ["time", "lon"], by="time.year"), expected.assign_coords(height=2.0)
    )


def test_a_histogram_names_its_bins(lazy, loaded):
    sst = loaded.sst
    counts, edges = np.histogram(sst.values[sst.notnull()].astype("f8"), 5)
    answer = lazy["sst"].sumac.histogram(5).compute()
    assert (answer.dims, answer.attrs, answer.bin.attrs) == (("bin",), {}, sst.attrs)
    np.testing.assert_array_equal(answer, counts)
    np.testing.assert_allclose([answer.bin, answer.bin_end], [edges[:-1], edges[1:]])

    warm = lazy["sst"].sumac.histogram([0, 12, np.inf], by="time.year").sel(bin=12, drop=True)
    xr.testing.assert_equal(warm.compute(), (sst >= 12).groupby("time.year").sum())


def test_several_ops_are_answered_together(lazy, loaded):
    answers = lazy["sst"].sumac.reduce(
        ["std", "sum", "quantile"], "lon", q=0.5, ddof=1, min_count=6
    )
    enough = loaded.sst.count("lon") >= 6
    assert_same(answers["std"], loaded.sst.std("lon", ddof=1).where(enough))
    assert_same(answers["sum"], loaded.sst.sum("lon", min_count=6))
    assert_same(answers["quantile"].drop_vars("quantile"), loaded.sst.median("lon").where(enough))


def test_the_other_methods_ask_for_their_ops(lazy, loaded):
    x, model, visits = lazy["model"].sumac, loaded.model, loaded.visits
    assert_same(x.prod("lat"), model.prod("lat"))
    assert_same(x.l1("lat"), abs(model).sum("lat"))
    assert_same(x.l2("lat"), (model**2).sum("lat") ** 0.5)
    assert_same(x.sum_squares("lat"), (model**2).sum("lat"))
    assert_same(x.abs_max("lat", minus=10), abs(model - 10).max("lat"))
    assert_same(
        x.sum_of_weights("lat", weights=loaded.area),
        model.weighted(loaded.area).sum_of_weights("lat"),
    )
    assert_same(lazy["visits"].sumac.all("lat"), visits.all("lat"))
    assert_same(lazy["ocean"].sumac.any("lat"), loaded.ocean.any("lat"))
    assert_same(lazy["ocean"].sumac.min("lat"), loaded.ocean.min("lat"))


@pytest.mark.parametrize("days", [slice(5, None, 2), [40, 3, 4, 60, 17]], ids=["slice", "list"])
def test_the_label_of_an_extreme(lazy, loaded, days):
    x, sst = lazy["sst"].isel(time=days), loaded.sst.isel(time=days)
    xr.testing.assert_equal(x.sumac.idxmax("time"), sst.idxmax("time"))
    xr.testing.assert_equal(x.sumac.idxmin("lon"), sst.idxmin("lon"))


def test_integers_are_nan_where_too_few_are_left(lazy, loaded):
    x, north = lazy["visits"].sumac, loaded.lat > 0
    assert x.max("time").dtype == np.int16
    assert_same(x.max("time", where=north), loaded.visits.where(north).max("time"))
    expected = loaded.visits.where(loaded.ocean).sum("lon", min_count=6)
    assert_same(x.sum("lon", where=loaded.ocean, min_count=6), expected)


def test_operands_are_aligned_by_label_and_name(lazy, loaded):
    weights = loaded.flipped.isel(lon=[5, 0, 1], lat=slice(None, 0, -1))
    answer = lazy["sst"].sumac.mean(["lat", "lon"], weights=weights)
    assert_same(answer, loaded.sst.weighted(weights).mean(["lat", "lon"]))
    summer = lazy["sst"].sel(time=loaded.time.dt.season == "JJA")
    expected = (loaded.sst - loaded.model.values).sel(time=summer.time).mean("time")
    assert_same(summer.sumac.mean("time", minus=lazy["model"]), expected)


def test_an_empty_selection_has_the_answers_of_nothing(lazy, loaded):
    nothing = {"time": slice("2030", None)}
    assert_same(lazy["sst"].sel(nothing), loaded.sst.sel(nothing))
    assert_same(lazy["sst"].sel(nothing).sumac.sum("time"), loaded.sst.sel(nothing).sum("time"))


def test_what_a_server_cannot_do_is_refused_without_a_fetch(client, loaded, fetches):
    sst, flipped = (sumac.xarray.open(client, YEARS[0], name) for name in ["sst", "flipped"])
    with pickle.loads(pickle.dumps(client)) as other:
        foreign = sumac.xarray.open(other, YEARS[0], "area")
    area = sumac.xarray.open(client, YEARS[0], "area")
    fetches.clear()
    points = xr.DataArray([0, 1], dims="point")
    for ask, complaint in [
        (lambda: loaded.sst.sumac.mean(), "is not on a server"),
        (lambda: sst.T.sumac.mean(), "is transposed"),
        (lambda: sst.isel(lat=points, lon=points).sumac.mean(), "point by point"),
        (lambda: sst.isel(lat=[0, 0, 1]).sumac.mean(), "repeats an index of 'lat'"),
        (lambda: sst.isel(lat=[0, 1, 3]).sumac.mean(windows={"lat": 2}), "is uneven"),
        (lambda: sst[:, ::-1].sumac.mean(windows={"lat": 4}), "short window"),
        (lambda: sst.sumac.mean(windows={"lat": 0}), "use 1 or more"),
        (lambda: sst.sumac.mean("lat", windows={"lat": 2}), "reduces whole"),
        (lambda: sst.sumac.mean("depth"), "the dimensions are"),
        (lambda: sst.sumac.mean("lat", by="time.month"), "add the dimensions of by"),
        (lambda: sst.sumac.mean(by="month"), "such as 'time.month'"),
        (lambda: sst.sumac.mean(by="height"), "a scalar"),
        (lambda: sst.sumac.mean(by=["lat", "lat"]), "two dimensions named 'lat'"),
        (lambda: sst.sumac.mean(weights=points), "the input has only"),
        (lambda: sst.sumac.mean(weights=area.assign_coords(lat=LAT + 1)), "share no label"),
        (lambda: sst.sumac.mean(weights=area.assign_coords(lat=-LAT)), "in another order"),
        (lambda: sst.sumac.mean(weights=flipped), "the input's order"),
        (lambda: sst.sumac.mean(weights=foreign), "another client"),
        (lambda: sst.sumac.median(weights=area), "takes no weights"),
        (lambda: sst.sumac.reduce("argmax", "time"), "idxmax"),
    ]:
        with pytest.raises(sumac.InvalidArgumentError, match=complaint):
            ask()
    for options in {"weights": np.ones(6)}, {"by": np.ones(6)}, {"skipna": False}:
        with pytest.raises(TypeError, match=next(iter(options))):
            sst.sumac.mean(**options)
    assert not fetches


def test_a_large_fetch_is_refused_and_a_sparse_one_is_small(client, root, fetches):
    values = np.random.default_rng(0).random((64, 1 << 14), "f4")
    np.save(root / "wide.npy", values)
    wide = sumac.xarray.open(client, "wide.npy", fetch_limit=1 << 20)
    assert wide.dims == ("dim_0", "dim_1")
    with pytest.raises(sumac.InvalidArgumentError, match="fetch_limit"):
        wide - 1
    np.testing.assert_array_equal(wide[[63, 0, 1, 1]], values[[63, 0, 1, 1]])
    assert sum(handle.nbytes for handle in fetches) == values[:3].nbytes


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_group_with_another_calendar(client, root, loaded, zarr_format):
    path = root / f"model-{zarr_format}.zarr"
    time = xr.date_range("2000", periods=loaded.time.size, freq="11D", calendar="360_day")
    dataset = loaded[["sst"]].drop_encoding().assign_coords(time=time)
    dataset.to_zarr(path, group="run", zarr_format=zarr_format)
    sst = sumac.xarray.open(client, path.name, "run/sst")
    assert_same(sst, dataset.sst)
    assert_same(sst.sumac.mean(by="YS"), dataset.sst.resample(time="YS").mean())


def test_files_are_stacked_or_joined_along_a_named_dimension(owner, root, loaded):
    sst = loaded.sst.drop_encoding()
    for i in range(2):
        sst.isel(time=i).to_netcdf(root / f"day-{i}.nc")
        sst.isel(lon=slice(4 * i, 4 * i + 4)).to_netcdf(root / f"half-{i}.nc")
    days = sumac.xarray.open(owner, ["day-0.nc", "day-1.nc"], "sst", concat_dim="time")
    assert_same(days.sumac.max("lat"), sst[:2].max("lat"))
    halves = ["half-0.nc", "half-1.nc"]
    assert_same(sumac.xarray.open(owner, halves, "sst", concat_dim="lon"), sst)
    with pytest.raises(sumac.InvalidArgumentError, match="may differ only along 'time'"):
        sumac.xarray.open(owner, halves, "sst")


def test_a_coordinate_of_text_is_left_out_with_a_warning(client, root):
    xr.DataArray([1.0, 3], {"station": ["a", "b"]}, name="rain").to_netcdf(root / "rain.nc")
    with pytest.warns(sumac.UnreadDataWarning, match="'station' is left out"):
        rain = sumac.xarray.open(client, "rain.nc", "rain")
    assert rain.sumac.mean("station") == 2


def test_a_lazy_array_can_be_pickled(lazy, loaded):
    assert_same(pickle.loads(pickle.dumps(lazy["sst"][3:])).sumac.mean(), loaded.sst[3:].mean())


def test_only_servers_need_dask():
    check = "import sys, sumac.xarray; print('sumac.dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
