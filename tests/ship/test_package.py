"""The archive and the wheels of `./run package`, installed away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENTS = (ROOT / ".env").resolve()
BARE = {"PATH": os.defpath}

pytestmark = pytest.mark.skipif(
    Path(os.environ.get("SUMAC_TEST_BIN", ROOT / "build/bin")).resolve() != ROOT / "build/bin",
    reason="only the release build is packaged",
)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    return Path(subprocess.check_output([ROOT / "run", "package", folder], text=True).strip())


@pytest.fixture(scope="module")
def package(archive):
    folder = archive.parent
    assert re.fullmatch(r"sumac-[\d.]+-linux-x86_64\.tar\.gz", archive.name)
    elsewhere = folder / "some where"
    elsewhere.mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", elsewhere], check=True)
    [top] = elsewhere.iterdir()
    return top


def without_the_checkout():
    """The start of a command for which the checkout and its environments are empty folders."""
    hide = 'for d in "$1" "$2"; do mount -t tmpfs none "$d"; done; shift 2; exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-ec", hide, "sh", ENVIRONMENTS, ROOT]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    return prefix


def test_it_serves_a_reduction_with_the_checkout_out_of_reach(package):
    prefix = without_the_checkout()
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    options = {"env": BARE, "cwd": package, "text": True}
    with subprocess.Popen(
        [*prefix, "bin/sumac-server", *ports], stdout=subprocess.PIPE, **options
    ) as server:
        try:
            target = re.match(r"listening grpc=(\S+)", server.stdout.readline())[1]
            reduce = ["bin/sumac", "reduce", "-", "--op=sum", "--axes=0", f"--target={target}"]
            sums = subprocess.check_output([*prefix, *reduce], input="[[1, 2], [3, 4]]", **options)
        finally:
            server.terminate()
    assert (sums, server.returncode) == ("[4 6]\n", 0)


THREE_LINES = """
import sumac
with sumac.serve(data_root=".") as client:
    print(client.mean(client.file("field.zarr"), axis=0))
"""


def try_wheels(python, folder, prefix=()):
    import zarr

    zarr.create_array(folder / "field.zarr", data=np.array([[1.0, 2.0], [3.0, 6.0]]))
    options = {"env": BARE, "cwd": folder, "text": True, "timeout": 120}
    assert subprocess.check_output([*prefix, python, "-c", THREE_LINES], **options) == "[2. 4.]\n"
    for program in "sumac", "sumac-server":
        said = subprocess.check_output([*prefix, python.with_name(program), "--version"], **options)
        assert said.startswith(f"{program} ")


def test_the_wheels_reduce_a_zarr_array_in_three_lines(archive, tmp_path):
    wheels = sorted(archive.parent.glob("*.whl"))
    assert [re.sub(r"-[\d.]+-", " ", wheel.name) for wheel in wheels] == [
        "sumac py3-none-any.whl",
        "sumac_server py3-none-manylinux_2_28_x86_64.whl",
    ]
    python = tmp_path / "venv/bin/python"
    venv = [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip"]
    subprocess.run([*venv, tmp_path / "venv"], check=True)
    install = [python, "-m", "pip", "install", "--no-index", "--no-deps", *wheels]
    subprocess.run(install, check=True, env=BARE)
    try_wheels(python, tmp_path)


@pytest.mark.long
def test_the_wheels_work_in_a_new_environment_with_the_checkout_out_of_reach(archive, tmp_path):
    prefix = without_the_checkout()
    manager = 'root=$1; . "$root/scripts/common.sh"; "$(package_manager)" "${@:2}"'
    create = ["create", "--yes", "--override-channels", "--channel=conda-forge", "python=3.11"]
    subprocess.run(
        ["bash", "-c", manager, "-", ROOT, *create, "pip", "-p", tmp_path / "new"], check=True
    )
    python = tmp_path / "new/bin/python"
    pip = [python, "-I", "-m", "pip", "install", *archive.parent.glob("*.whl")]
    subprocess.run(pip, check=True)
    try_wheels(python, tmp_path, prefix)


@pytest.mark.parametrize("program", ["sumac", "sumac-server"])
def test_it_takes_only_the_c_library_from_the_machine(package, program):
    listing = subprocess.check_output(["ldd", package / "bin" / program], env=BARE, text=True)
    libraries = dict(re.findall(r"(\S+)\.so\S* => (.*)", listing))
    outside = {name for name, path in libraries.items() if not path.startswith(str(package))}
    assert "libgrpc" in libraries
    assert outside <= {"libc", "libdl", "libm", "libpthread", "libresolv", "librt"}


def test_it_has_the_licences_of_shared_and_header_only_libraries(package):
    index = (package / "licenses/INDEX").read_text()
    names = set(re.findall(r"^[^ :]+", index, re.MULTILINE))
    assert names >= {"libgrpc", "libabseil", "openssl", "libstdcxx", "cli11", "nlohmann_json"}
    assert not names & {"gtest", "benchmark", "cmake"}
    for name in names:
        assert any(path.is_file() for path in (package / "licenses" / name).rglob("*")), name


def test_it_has_the_licence_of_the_web_server_inside_the_metrics_library(package):
    assert re.search(r"^civetweb [\d.]+: MIT$", (package / "licenses/INDEX").read_text(), re.M)
    text = (package / "licenses/civetweb/LICENSE").read_text()
    assert text.startswith("Copyright")
    assert text.endswith("THE SOFTWARE.\n")


def test_it_has_the_licence_of_a_cuda_runtime_that_is_linked_in(package):
    has_runtime = b"libcuda.so.1" in (package / "bin/sumac-server").read_bytes()
    assert ("cuda-cudart" in (package / "licenses/INDEX").read_text()) == has_runtime


def test_it_has_every_proto_file(package):
    def protos(top):
        return {path.relative_to(top): path.read_text() for path in top.glob("proto/**/*.proto")}

    assert Path("proto/sumac/v1/reducer.proto") in protos(package)
    assert protos(package) == protos(ROOT)


def test_the_image_looks_for_the_driver_where_gke_mounts_it():
    runtime = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    folders = re.search(r"^(?:ENV)? +LD_LIBRARY_PATH=(\S+)", runtime, re.MULTILINE)[1]
    assert "/usr/local/nvidia/lib64" in folders.split(":")


def test_cmake_refuses_another_version_of_grpc(tmp_path):
    [asked] = re.findall(r"find_package\(gRPC .*\)", (ROOT / "CMakeLists.txt").read_text())
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(trial NONE)\n{asked}\n"
    )
    (tmp_path / "gRPCConfig.cmake").touch()
    ours = (ENVIRONMENTS / "build/lib/cmake/grpc/gRPCConfigVersion.cmake").read_text()
    pinned = re.search(r"libgrpc=(\S+)", (ROOT / "environment.yml").read_text())[1]
    for version, accepted in [(f"{pinned}.9", True), ("1.51.0", False), ("1.999.0", False)]:
        changed = re.sub(r'(set\(PACKAGE_VERSION )"[^"]*"', rf'\1"{version}"', ours)
        (tmp_path / "gRPCConfigVersion.cmake").write_text(changed)
        command = [ENVIRONMENTS / "build/bin/cmake", "-G", "Ninja", "-S.", f"-B{version}"]
        command += [f"-DCMAKE_MAKE_PROGRAM={ENVIRONMENTS}/build/bin/ninja"]
        command += [f"-DCMAKE_PREFIX_PATH={tmp_path}", "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"]
        ended = subprocess.run(command, cwd=tmp_path, env=BARE, capture_output=True, text=True)
        assert (ended.returncode == 0) == accepted, ended.stderr
