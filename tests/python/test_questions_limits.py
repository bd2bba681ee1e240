"""The limits on groups, quantiles and bins, and the memory of an exact quantile."""

import numpy as np
import pytest
import sumac
from test_heavy_files import MIB, assert_peak_within

# A terabyte, which no call could send before its timeout.
ENDLESS = np.broadcast_to(np.float32(1), (1 << 38,))


@pytest.mark.parametrize(
    ("op", "options", "limit"),
    [
        ("sum", {"groups": 0, "group_count": 16_777_217}, "16777216"),
        ("sum", {"groups": 16_777_216}, "16777216"),
        ("quantile", {"q": np.linspace(0, 1, 1025)}, "1024"),
        ("histogram", {"bins": np.arange(65_538)}, "65537"),
        ("histogram", {"bins": 65_537}, "65536"),
    ],
)
def test_one_over_a_limit_is_refused_before_the_input_is_read(client, op, options, limit):
    with pytest.raises(sumac.InvalidArgumentError, match=limit):
        client.reduce(ENDLESS, op, timeout=30, **options)


def test_each_limit_itself_is_answered(client):
    found = client.any([True], groups=16_777_215)
    assert (found.shape, np.flatnonzero(found).tolist()) == ((16_777_216,), [16_777_215])
    q = np.linspace(0, 1, 1024)
    np.testing.assert_allclose(client.quantile([0, 1], q), q)
    state = client.partial(np.arange(65_536), "histogram", bins=np.arange(65_537))
    assert client.finish(state)["histogram"].tolist() == [1] * 65_536


def test_an_exact_quantile_of_a_file_ten_times_the_memory(serve, tmp_path):
    """Each of the values is there 160 times."""
    values = np.random.default_rng(0).normal(size=MIB).astype("f4")
    with (tmp_path / "large.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (160, MIB)}
        np.lib.format.write_array_header_1_0(file, header)
        for row in range(160):
            file.write(np.roll(values, row).data)
    server = serve(tmp_path, "--memory-limit=64MiB")
    q = np.array([0, 0.001, 0.5, 0.9, 1])
    with sumac.Client(server.target) as client:
        large = client.file("large.npy")
        assert large.nbytes == 10 * 64 * MIB
        got = client.quantile(large, q, method="lower")
        by_column = client.quantile(large, 1, axis=0)
    (tmp_path / "large.npy").unlink()
    ranks = (q * (large.size - 1)).astype(int)
    np.testing.assert_array_equal(got, np.sort(values)[ranks // 160])
    for column in 159, MIB // 2, MIB - 1:
        assert by_column[column] == values[column - 159 : column + 1].max()
    assert_peak_within(server, 64)


def test_a_stream_that_does_not_fit_names_the_remedy_which_works(serve, tmp_path):
    x = np.broadcast_to(np.arange(1, 1 << 20, dtype="f4"), (25, (1 << 20) - 1))
    with sumac.Client(serve(tmp_path, "--memory-limit=64MiB").target) as client:
        with pytest.raises(sumac.ResourceExhaustedError, match="relative_error"):
            client.median(x)
        assert client.median(x, relative_error=0.001) == pytest.approx(1 << 19, 0.001)
        with pytest.raises(sumac.ResourceExhaustedError, match="use a file"):
            client.sum(x, weights=x.copy())
