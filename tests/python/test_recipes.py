"""The answers of docs/recipes.md are those of xarray and NumPy. tests/docs checks what it prints.

To renew its plots, run this with `--basetemp=DIR` and copy DIR/recipes0/*.svg to docs/recipes.
"""

import contextlib
import doctest
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

PAGE = Path(__file__).parents[2] / "docs/recipes.md"


@pytest.fixture(scope="module")
def page(server_context, tmp_path_factory):
    """The names that the page leaves behind."""
    names = {"root": tmp_path_factory.mktemp("recipes")}
    with server_context(names["root"]) as server, contextlib.chdir(names["root"]):
        text = PAGE.read_text().replace("127.0.0.1:50051", server.target)
        for block in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            exec(doctest.script_from_examples(block) if block.startswith(">>>") else block, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def t2m(page):
    return page.made.astype("f8")


def assert_close(answer, expected):
    xr.testing.assert_allclose(answer, expected, rtol=1e-6, check_dim_order=False)


def test_an_area_weighted_series(page, t2m):
    daily = t2m.weighted(page.area).mean(["lat", "lon"])
    assert_close(page.series, daily.resample(time="MS").mean())


def test_a_climatology(page, t2m):
    assert_close(page.normal["mean"], t2m.groupby("time.month").mean())
    assert_close(page.normal["std"], t2m.groupby("time.month").std())


def test_regional_means(page, t2m):
    assert list(page.regional.region) == ["north-east", "north-west", "south", "tropics"]
    for name in page.regional.region.values:
        daily = t2m.where(page.region == name).weighted(page.area).mean(["lat", "lon"])
        assert_close(
            page.regional.sel(region=name, drop=True), daily.coarsen(time=14, boundary="pad").mean()
        )


def test_a_percentile_map(page, t2m):
    assert_close(page.p95, t2m.quantile(0.95, "time"))


def test_days_over_a_threshold(page, t2m):
    for days, threshold in (page.hot_days, 303.15), (page.unusual_days, page.p95):
        assert days.any()
        np.testing.assert_array_equal(days, (t2m >= threshold).groupby("time.year").sum())


def test_forecast_error(page, t2m):
    error, dims = xr.load_dataarray(page.root / "forecast.nc") - t2m, ["time", "lat", "lon"]
    assert_close(page.bias, error.weighted(page.area).mean(dims))
    assert_close(page.rmse, (error**2).weighted(page.area).mean(dims) ** 0.5)


def test_quantization_scales(page):
    runs = page.base["layer.0.weight"].reshape(64, 4, 128)
    np.testing.assert_array_equal(page.scales, abs(runs).max(2) / 7)


def test_masked_pooling(page):
    expected = [row[real].mean(0, "f8") for row, real in zip(page.hidden, page.real, strict=True)]
    np.testing.assert_allclose(page.pooled, expected, atol=1e-6)


def test_comparing_checkpoints(page):
    norm = np.linalg.norm
    expected = {name: norm(page.tuned[name] - w) / norm(w) for name, w in page.base.items()}
    assert page.moved == pytest.approx(expected, rel=1e-5)


def test_the_page_shows_the_plots_that_it_draws(page):
    shown = set(re.findall(r"\]\(recipes/(.*?)\)", PAGE.read_text()))
    assert shown == {path.name for path in page.root.glob("*.svg")}
    assert shown == {path.name for path in PAGE.with_suffix("").iterdir()}
