"""The Python package as users get it: built, installed, and beside other libraries.

The long tests download from PyPI.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

USE = """
import asyncio, sys
import numpy as np
import sumac

assert sumac.__file__.startswith(sys.prefix), sumac.__file__
x = np.arange(600_000, dtype="f4").reshape(-1, 3)
with sumac.Client() as client:
    assert client.sum([[1, 2], [3, 4]], axis=0).tolist() == [4, 6]
    assert (client.max(x, axis=1) == x[:, 2]).all()
    assert client.argmax(client.put("installed", x, overwrite=True)[:2]) == 5
    assert client.batch([sumac.Request(x[:2].astype("bfloat16"), "max")]) == [{"max": 5}]
assert asyncio.run(sumac.AsyncClient().min(x[1:])) == 3
"""

USE_DASK = """
import os
import sumac.dask, dask.array

servers = sumac.dask.Servers(os.environ["SUMAC_TARGET"])
assert servers.mean(dask.array.arange(90, chunks=4)).compute() == 44.5
"""

# Prints how far the peak of its resident size rose during the calls, in MiB.
MEASURE_MEMORY = """
import re
from pathlib import Path
import numpy as np
import sumac

def resident(field):
    return int(re.search(rf"{field}:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

x = np.ones((16384, 16384), "f4")
before = resident("VmRSS")
with sumac.Client() as client:
    assert client.sum(x) == x.size
    assert (client.sum(x.T, axis=0) == 16384).all()
    assert client.argmax(x.T[::-1].view(">f4")) == 0
    assert client.sum(client.put("gibibyte", x)) == x.size
    client.delete("gibibyte")
print(resident("VmHWM") - before)
"""


@pytest.fixture
def run(shared_server, tmp_path):
    """Runs a command outside the checkout, where a bare Client() finds the shared server."""

    def run(*command, sees_checkout=False):
        environment = os.environ | {"SUMAC_TARGET": shared_server.target}
        if not sees_checkout:
            del environment["PYTHONPATH"]
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=1200
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run


@pytest.fixture
def install(run, tmp_path):
    """Makes a new environment with some packages, and gives its Python."""

    def install(*packages, base=(sys.executable, "-m", "venv")):
        run(*base, "venv")
        python = tmp_path / "venv/bin/python"
        run(python, "-m", "pip", "install", *packages)
        return python

    return install


@pytest.fixture
def wheel(run, tmp_path):
    """Built with no network, from the source archive: so that holds all that a build needs."""
    build = (
        "import sys, os, hatchling.build as b; os.chdir(sys.argv[1]); b.build_sdist(sys.argv[2])"
    )
    run(sys.executable, "-c", build, ROOT, tmp_path)
    flags = ["--no-build-isolation", "--no-index", "--no-deps", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "wheel", *flags, *tmp_path.glob("*.tar.gz"))
    (wheel,) = tmp_path.glob("*.whl")
    return wheel


def test_a_wheel_holds_the_package_its_stubs_and_its_types(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert wheel.name.endswith("-py3-none-any.whl")
    assert {name.partition("/")[0] for name in names} == {"sumac"}
    assert names >= {f"sumac/{n}" for n in ["_pb.py", "_pb.pyi", "py.typed", "dask/__init__.py"]}


def test_a_users_own_stubs_import_beside_the_package(run, tmp_path):
    (tmp_path / "sumac/v1").mkdir(parents=True)
    proto = "sumac/v1/reducer.proto"
    (tmp_path / proto).write_text((ROOT / "proto" / proto).read_text() + "message OfAnother {}")
    run(sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", proto)
    use = "from sumac.v1.reducer_pb2 import OfAnother; import sumac; print(sumac.Client().sum(7))"
    assert run(sys.executable, "-c", use, sees_checkout=True) == "7\n"


@pytest.mark.long
def test_a_wheel_works_in_a_new_environment(run, install, wheel):
    run(install(f"{wheel}[dask]"), "-c", USE + USE_DASK)


@pytest.mark.long
def test_an_install_from_git_works_in_a_new_environment(run, install):
    python = install(f"git+{ROOT.as_uri()}")
    run(python, "-c", USE)
    with pytest.raises(AssertionError, match="needs Dask"):
        run(python, "-c", USE_DASK)


@pytest.mark.long
def test_a_wheel_works_with_the_oldest_packages_that_it_allows(run, install, wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"] + project["optional-dependencies"]["dask"]
    oldest = [re.sub(r">=(.*)", r"==\1.*", need) for need in needs]
    run(install(wheel, *oldest), "-c", USE + USE_DASK)


@pytest.mark.long
def test_tritonclient_imports_beside_the_package(run, install, wheel):
    run(install(wheel, "tritonclient[grpc]"), "-c", "import tritonclient.grpc" + USE)


@pytest.mark.long
def test_a_gibibyte_takes_under_100_mebibytes_more(run):
    extra = float(run(sys.executable, "-c", MEASURE_MEMORY, sees_checkout=True))
    print(f"{extra:.0f} MiB beyond the array")
    assert extra < 100


def test_the_benchmark_runs(run, shared_server, tmp_path):
    flags = ["--mebibytes=2", "--rounds=1", f"--build={shared_server.program.parents[1]}"]
    run(sys.executable, ROOT / "tests/bench/python_client.py", *flags, "--json=figures")
    figures = json.loads((tmp_path / "figures").read_text())
    assert [figure["way"] for figure in figures if "met" in figure] == ["Client", "AsyncClient"]
