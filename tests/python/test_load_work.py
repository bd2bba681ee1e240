"""`sumac load` on a mix, on files and on accumulators, and what its report says."""

import numpy as np
import pytest
import xarray
from load_runs import SMALL, assert_adds_up
from protocol import scrape


def test_a_mix_gives_each_kind_its_share(server, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(50, 9)))
    mix = """
        # Most are small.
        60 --shape 16,32 --axes 1
        20%\t--mode file --file "x.npy" --op mean,std --axes 0
        10 --mode accumulator --shape 3000 --op mean --noop-with-empty-axes --inputs 3
        10 --mode batch --batch-size 4 --shape 8 --dtype int32
    """
    (tmp_path / "mix").write_text(mix.replace("\n", "\r\n"), "utf-8-sig")
    flags = ["--mix", tmp_path / "mix", "--rate=400", "--duration=0.25", "--token=secret"]
    report = server.json("load", *flags, "--report", tmp_path / "page.html")
    assert (report["errors"], report["wrong_answers"], report["failure"]) == (0, 0, None)
    assert_adds_up(report)
    assert [kind["requests"] for kind in report["kinds"]] == pytest.approx([60, 20, 10, 10], abs=2)
    assert report["kinds"][1]["shape"] == [50, 9]
    assert report["phase_seconds"]["read"]["max"] > 0
    assert report["too_few_for"] == ["p999"]
    assert report["servers"][server.target]["max_message_bytes"] == 128 << 20
    assert report["settings"]["command"].startswith("sumac load --mix ")
    page = (tmp_path / "page.html").read_text()
    assert "secret" not in page + report["settings"]["command"]
    for words in "The mix", "file x.npy", "128 MiB", "--rate=400", "<td>receive</td>":
        assert words in page
    assert scrape(server)["sumac_stored_bytes"] == 0


@pytest.mark.parametrize(
    "flags", [["--op=std,max,sum", "--dtype=int16", "--axes=0"], ["--op=l2", "--skip-nan"]]
)
def test_an_accumulators_result_is_checked(server, flags):
    report = server.json("load", "--mode=accumulator", "--shape=20,30", "--duration=0.1", *flags)
    assert (report["errors"], report["failure"]) == (0, None)
    assert report["requests"] > 0


def test_a_decoded_file_is_compared_with_its_first_answer(server, tmp_path):
    xarray.Dataset({"sst": (("t", "x"), [[1.0, np.nan]])}).to_netcdf(tmp_path / "a.nc")
    report = server.json("load", "--mode=file", "--file=a.nc", "--name=sst", "--duration=0.05")
    assert (report["errors"], report["wrong_answers"]) == (0, 0)
    assert any("the server's first" in warning for warning in report["warnings"])


def test_the_text_has_no_percentile_of_too_few_requests(server):
    lines = server.run("load", *SMALL, "--rate=100", "--duration=0.2").stdout.splitlines()
    (total,) = [line for line in lines if line.startswith("total")]
    assert total.split().count("-") == 2


def test_timeouts_are_marked_in_the_plots(server, tmp_path):
    flags = ["--shape=2000,2000", "--inputs=1", "--timeout=1ms", "--duration=0.1"]
    report = server.json("load", *flags, "--report", tmp_path / "page.html", status=1)
    assert report["timeouts"] == report["requests"] > 0
    page = (tmp_path / "page.html").read_text()
    assert page.count("timeout 1 ms") == 4
    assert "timed out</title>" in page


@pytest.mark.parametrize(
    ("line", "flags", "words"),
    [
        ("--shape 4", [], "line 1: it must start with a share"),
        ("1 --rate 5", [], "--rate"),
        ("1 --mode file", [], "--file"),
        ("1 --mode accumulator --op argmax", [], "no args"),
        ("# none", [], "0 kinds"),
        ("1 --shape 4", ["--op=max"], "excludes"),
    ],
)
def test_a_bad_mix_names_its_fault(shared_server, tmp_path, line, flags, words):
    (tmp_path / "mix").write_text(line)
    ended = shared_server.run("load", "--mix", tmp_path / "mix", *flags)
    assert ended.returncode == 2
    assert words in ended.stderr
