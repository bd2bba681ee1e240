"""NVIDIA's own clients of the Open Inference Protocol. They are installed into .env/triton."""

import csv
import re
import shlex
import subprocess

import numpy as np
import pytest
from protocol import ROOT, scrape
from test_inference import DATATYPES, OPS

pytestmark = pytest.mark.long

PREFIX = ROOT / ".env" / "triton"
PYTHON = PREFIX / "bin" / "python"

# Reduces each array of one file, whose name is "DATATYPE OP", into another.
CLIENT = """
import sys
import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

client = triton.InferenceServerClient(sys.argv[1], ssl=True, root_certificates=sys.argv[2])
headers = {"authorization": "Bearer secret"}
assert client.is_server_live(headers=headers) and client.is_server_ready(headers=headers)
assert client.get_server_metadata(headers=headers).name == "sumac"
results = {}
for name, array in np.load("inputs.npz").items():
    datatype, op = name.split()
    assert client.is_model_ready(op, headers=headers)
    assert client.get_model_metadata(op, headers=headers).inputs[0].name == "x"
    config = client.get_model_config(op, as_json=True, headers=headers)["config"]
    assert config["name"] == op
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": ["-1"]}]
    output = client.get_model_metadata(op, headers=headers).outputs[0]
    assert config["output"] == [{"name": "y", "data_type": f"TYPE_{output.datatype}"}]
    x = triton.InferInput("x", array.shape, datatype)
    x.set_data_from_numpy(array.astype(triton_to_np_dtype(datatype)))
    reply = client.infer(op, [x], parameters={"axes": 1}, priority=1, timeout=9, headers=headers)
    results[name] = reply.as_numpy("y").astype(float)
np.savez("results.npz", **results)
try:
    client.infer(op, [x])
except InferenceServerException as error:
    print(error.status())
"""


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def manuals_example(language, server, index=0):
    page = (ROOT / "docs" / "inference.md").read_text()
    code = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)[index]
    assert "127.0.0.1:50051" in code
    return code.replace("127.0.0.1:50051", server.target)


@pytest.fixture(scope="module", autouse=True)
def installed():
    run("bash", "-euc", "root=$PWD; . scripts/common.sh; ensure_environment triton", cwd=ROOT)
    run(PYTHON, "-m", "pip", "install", "tritonclient[grpc]==2.75.0")


@pytest.fixture
def perf_analyzer(tmp_path):
    """The command that starts it on the environment's C library, in place of the system's."""
    wheel = ["--platform=manylinux_2_38_x86_64", "--no-deps", "perf-analyzer==2.60.0"]
    run(PYTHON, "-m", "pip", "install", "--target", tmp_path / "wheel", *wheel)
    libc = PREFIX / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    program = tmp_path / "wheel" / "perf_analyzer" / "bin" / "perf_analyzer"
    return [libc / "ld-linux-x86-64.so.2", "--library-path", f"{libc}:{PREFIX / 'lib'}", program]


def test_tritonclient_gets_numpys_answers_with_tls_and_a_token(serve, tmp_path, certificates):
    (tmp_path / "tokens").write_text("secret")
    tls = ["--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"]
    server = serve(tmp_path, *tls, "--token-file", tmp_path / "tokens")
    rng = np.random.default_rng(1)
    inputs = {f"FP64 {op}": rng.normal(size=(40, 30, 500)) for op in OPS}
    for datatype, (dtype, _) in DATATYPES.items():
        inputs[f"{datatype} max"] = rng.integers(0, 100, (50, 3)).astype(dtype).astype(float)
    np.savez(tmp_path / "inputs.npz", **inputs)
    printed = run(PYTHON, "-c", CLIENT, server.target, certificates / "ca.pem", cwd=tmp_path)
    assert printed == "StatusCode.UNAUTHENTICATED\n"
    results = np.load(tmp_path / "results.npz")
    for name, x in inputs.items():
        expected = OPS[name.split()[1]](x, 1).astype(float)
        np.testing.assert_allclose(results[name], expected, 1e-9, 1e-12, err_msg=name, strict=True)


def test_the_manuals_example_runs(sumac):
    run(PYTHON, "-c", manuals_example("python", sumac))
    assert scrape(sumac)['sumac_input_bytes_total{device="cpu"}'] == 24


@pytest.fixture
def on_dev_shm(serve, tmp_path):
    server = serve(tmp_path, "--shared-memory=/dev/shm", "--slow-call-time=0")
    assert len(server.events("shared_memory_exposed", 1)) == 1
    return server


def test_tritonclient_uses_shared_memory(on_dev_shm):
    run(PYTHON, "-c", manuals_example("python", on_dev_shm, 1))
    assert scrape(on_dev_shm)['sumac_input_bytes_total{device="cpu"}'] == 24


def test_perf_analyzer_uses_shared_memory(on_dev_shm, perf_analyzer):
    flags = shlex.split(manuals_example("sh", on_dev_shm).replace("\\\n", ""))[1:]
    print(run(*perf_analyzer, *flags, "--shared-memory=system"))
    assert scrape(on_dev_shm)['sumac_input_bytes_total{device="cpu"}'] >= 1000 * 256 * 256 * 4
    assert on_dev_shm.events("failed_call") == []
    assert on_dev_shm.received() < 1000 * 1000


def test_perf_analyzer_completes_the_manuals_run(sumac, perf_analyzer, tmp_path):
    flags = shlex.split(manuals_example("sh", sumac).replace("\\\n", ""))[1:]
    print(run(*perf_analyzer, *flags, "-f", tmp_path / "report.csv"))
    (row,) = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert scrape(sumac)['sumac_input_bytes_total{device="cpu"}'] >= 1000 * 256 * 256 * 4
    assert sumac.events("failed_call") == []
