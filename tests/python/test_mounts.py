"""Mounts of folders, of a web server with faults, and of a real S3 server."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
import sumac
import zarr
from certificates import make_certificate
from datasets import WRITERS, assert_reads, assert_written_is_read, packed_series, write
from object_server import serving_objects
from sumac import Client

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KEY, SECRET = "testkey", "testsecret123"
X = np.random.default_rng(0).normal(size=(24, 100, 200)).astype("f4")
# Each holds X, and is read in its own way.
FILES = ["x.npy", "x.npz", "x.h5", "x.zarr", "shards.zarr", "x.zarr.zip"]


def s3_variables(endpoint):
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def write_hdf5(path, x):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, chunks=(1, 100, 200))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    np.save(folder / "x.npy", X)
    np.save(folder / "fortran.npy", np.asfortranarray(X))
    np.savez_compressed(folder / "x.npz", X)
    write_hdf5(folder / "x.h5", X)
    zarr.create_array(folder / "x.zarr", data=X, chunks=(4, 50, 200))
    zarr.create_array(folder / "shards.zarr", data=X, chunks=(2, 50, 200), shards=(12, 100, 200))
    shutil.make_archive(folder / "x.zarr", "zip", folder / "x.zarr")
    for form in 2, 3:
        group = zarr.open_group(folder / f"group{form}", zarr_format=form)
        for name in "a", "b", "c", "d/e", "d/f":
            group.create_array(name, shape=(4,), chunks=(2,), dtype="i4", fill_value=7)[:2] = 1
        zarr.consolidate_metadata(group.store)
    (folder / "model/sub").mkdir(parents=True)
    for name in "a", "b", "sub/c":
        safetensors.numpy.save_file({"w": X[0]}, folder / f"model/{name}.safetensors")
    return folder


@pytest.fixture(scope="module")
def written(folder):
    return [write(writer, folder, seed) for writer in WRITERS for seed in range(1000, 1005)]


@pytest.fixture(scope="module")
def objects(folder):
    with serving_objects(folder) as server:
        yield server


@pytest.fixture(scope="module")
def mounted(server_context, folder, objects):
    mounts = [f"web={objects.endpoint}/bucket", "s3=s3://bucket", f"disk={folder}"]
    flags = [f"--mount={mount}" for mount in mounts]
    with server_context(folder, *flags, variables=s3_variables(objects.endpoint)) as server:
        yield server


@pytest.fixture
def client(mounted, objects):
    objects.reset()
    with Client(mounted.target, retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def minio(tmp_path_factory, folder, written):
    """The endpoint of a MinIO that has the folder's files under s3://bucket/some prefix."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    home = tmp_path_factory.mktemp("minio")
    variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(home)}
    variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    variables["AWS_EC2_METADATA_DISABLED"] = "true"
    program = Path(sys.executable).with_name("minio")
    command = [program, "server", home / "data", "--address", address, "--quiet"]
    upload = f"""if True:
        import pathlib, pyarrow.fs
        s3 = pyarrow.fs.S3FileSystem(
            access_key={KEY!r}, secret_key={SECRET!r}, region="us-east-1", scheme="http",
            endpoint_override={address!r}, allow_bucket_creation=True,
        )
        s3.create_dir("bucket")
        for path in filter(pathlib.Path.is_file, pathlib.Path().rglob("*")):
            with s3.open_output_stream(f"bucket/some prefix/{{path}}", compression=None) as out:
                out.write(path.read_bytes())
    """
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until_served(f"http://{address}/minio/health/cluster")
            subprocess.run([sys.executable, "-c", upload], cwd=folder, env=variables, check=True)
            yield f"http://{address}"
        finally:
            process.kill()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as page:
        return page.read().decode()


def wait_until_served(url):
    deadline = time.monotonic() + 60
    while True:
        try:
            return fetch(url)
        except OSError:
            assert time.monotonic() < deadline, f"{url} is not served"
            time.sleep(0.1)


def assert_all_is_read(client, prefix, written):
    for seed, each in enumerate(written):
        assert_written_is_read(client, each, seed, prefix)
    for path, key in itertools.product([*FILES, "fortran.npy"], [(), np.s_[3::5, 7:, ::3]]):
        here, there = (client.file(start + path)[key] for start in ("", prefix))
        ops = ["sum", "std", "argmax"]
        np.testing.assert_equal(client.reduce(there, ops, (0, 2)), client.reduce(here, ops, (0, 2)))
        np.testing.assert_equal(client.get(there), X[key])
    for group in "group2", "group3":
        tensors = client.file_tensors(prefix + group)
        assert {name: client.sum(x) for name, x in tensors.items()} == dict.fromkeys(
            ["a", "b", "c", "d/e", "d/f"], 16
        )


@pytest.mark.parametrize("mount", ["web", "s3", "disk"])
def test_every_format_gives_the_same_bits_from_a_mount(client, written, mount):
    assert_all_is_read(client, f"{mount}:", written)


def test_every_format_is_read_from_minio(serve, folder, written, minio):
    flags = ["--mount=s3=s3://bucket/some prefix", "--mount=none=s3://absent"]
    with Client(serve(folder, *flags, variables=s3_variables(minio)).target) as client:
        assert_all_is_read(client, "s3:", written)
        assert len(client.file_tensors("s3:model")) == 3
        with pytest.raises(sumac.NotFoundError):
            client.file("s3:absent.nc")
        with pytest.raises(sumac.FailedPreconditionError, match="NoSuchBucket"):
            client.file("none:x.npy")


def test_a_credentials_file_is_read_again(serve, tmp_path, minio):
    keys = tmp_path / "credentials"
    text = "\ufeff[other]\r\naws_access_key_id=no\r\n[default]\r\n# Keys\r\n"
    text += f"aws_access_key_id = {KEY}\r\naws_secret_access_key = "
    keys.write_text(text + "wrong")
    variables = {"AWS_ENDPOINT_URL": minio, "AWS_SHARED_CREDENTIALS_FILE": str(keys)}
    server = serve(tmp_path, "--mount=s3=s3://bucket/some prefix", variables=variables)
    with Client(server.target) as client:
        with pytest.raises(sumac.PermissionDeniedError, match="SignatureDoesNotMatch"):
            client.file("s3:x.npy")
        keys.write_text(text + SECRET)
        time.sleep(1.1)
        assert client.file("s3:x.npy").shape == X.shape


def test_files_of_several_mounts_are_joined(client, folder):
    random = np.random.default_rng(0)
    paths, parts = packed_series(random, folder, "series", [3, 4, 5])
    handle = client.files([f"{m}:{p}" for m, p in zip(["web", "disk", "s3"], paths, strict=True)])
    whole = np.concatenate(parts)
    assert_reads(client, handle, whole, np.isnan(whole), random)


def test_a_paged_list_is_read_to_its_end(client):
    assert list(client.file_tensors("s3:model")) == [
        f"{name}.safetensors:w" for name in ("a", "b", "sub/c")
    ]


@pytest.mark.parametrize("fault", [503, 429, "cut", "ignore"])
def test_passing_faults_change_no_number(client, objects, fault):
    seen = set()

    def at_first(request):
        attempt = request.key, request.headers["Range"]
        first = attempt not in seen
        seen.add(attempt)
        return fault if first or fault == "ignore" else None

    objects.fault = at_first
    for path in FILES:
        np.testing.assert_equal(client.max(client.file(f"web:{path}"), axis=0), X.max(0))


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (403, sumac.PermissionDeniedError, "HTTP 403"),
        (400, sumac.FailedPreconditionError, "HTTP 400"),
        (204, sumac.FailedPreconditionError, "HTTP 204"),
        (302, sumac.FailedPreconditionError, "out of the mount"),
        (503, sumac.UnavailableError, "HTTP 503"),
        ("cut", sumac.UnavailableError, "could not be read"),
    ],
)
def test_a_chunk_that_cannot_be_read_is_never_fill(client, objects, fault, error, words):
    objects.fault = lambda request: fault if request.key.endswith("c/3/1/0") else None
    objects.location = f"{objects.endpoint}/elsewhere"
    with pytest.raises(error, match=rf"chunk \[3, 1, 0\].*{words}"):
        client.sum(client.file("web:x.zarr"))
    assert not any("elsewhere" in key for key, _ in objects.requests)


def test_without_the_right_to_list_an_absent_chunk_is_an_error(client, objects):
    objects.absent = 403
    handle = client.file("s3:group3", "a")
    assert client.sum(handle[:2]) == 2
    with pytest.raises(sumac.PermissionDeniedError, match="right to list"):
        client.sum(handle)


def test_a_range_that_was_not_asked_for_is_refused(client, objects):
    objects.fault = lambda request: "shift"
    with pytest.raises(sumac.FailedPreconditionError, match="Content-Range"):
        client.sum(client.file("web:x.h5"))


@pytest.mark.parametrize("fault", [None, "ignore"])
@pytest.mark.parametrize("kind", ["npy", "h5", "zarr"])
def test_an_object_that_is_replaced_while_it_is_read_is_an_error(
    client, objects, folder, kind, fault
):
    def save(path, x):
        if kind == "zarr":
            zarr.create_array(
                path, data=x, chunks=(4, 50, 200), attributes={"first": float(x.flat[0])}
            )
        else:
            {"npy": np.save, "h5": write_hdf5}[kind](path, x)

    path, new = (folder / f"{stem}-{fault}.{kind}" for stem in ("replaced", "new"))
    save(path, X)
    save(new, X + 1)
    handle, lock = client.file(f"web:{path.name}"), threading.Lock()

    def replace(request):
        with lock:
            if (request.headers["If-Match"] or "/c/" in request.key) and new.exists():
                path.rename(f"{path}.old")
                new.rename(path)
        return fault

    objects.fault = replace
    with pytest.raises(sumac.FailedPreconditionError, match="changed while it was read"):
        client.sum(handle)
    assert client.max(handle) == (X + 1).max()


def test_reads_are_concurrent_and_each_chunk_is_read_once(client, objects):
    handle, all_asked = client.file("web:x.zarr"), threading.Barrier(6, timeout=30)
    objects.reset()

    def meet(request):
        if "/c/" in request.key:
            all_asked.wait()

    objects.fault = meet
    np.testing.assert_equal(client.max(handle[:, :50], axis=0), X[:, :50].max(0))
    chunks = sorted(key for key, _ in objects.requests if "/c/" in key)
    assert chunks == [f"x.zarr/c/{step}/0/0" for step in range(6)]


def test_a_store_that_does_not_answer_holds_up_nothing_else(client, objects, mounted):
    handle, release = client.file("web:x.h5"), threading.Event()
    objects.fault = lambda request: release.wait(60) and None
    try:
        for ask in (
            lambda: client.sum(handle, timeout=0.2),
            lambda: client.file("web:a", timeout=0.2),
        ):
            with pytest.raises(sumac.DeadlineExceededError):
                ask()
        assert client.max(client.file("x.h5"), timeout=30) == X.max()
        deadline = time.monotonic() + 30
        while "sumac_memory_used_bytes 0\n" not in fetch(f"http://{mounted.metrics}/metrics"):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        release.set()


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_stores_are_read_over_https(serve, folder, certificates, variable):
    with serving_objects(folder, certificates / "server.pem") as objects:
        flags = [f"--mount=web={objects.endpoint}/bucket", "--mount=s3=s3://bucket"]
        variables = s3_variables(objects.endpoint) | {variable: str(certificates / "ca.pem")}
        with Client(serve(folder, *flags, variables=variables).target, retries=0) as client:
            for path in "web:x.npy", "s3:x.zarr":
                got = client.reduce(client.file(path), "max", axis=0)
                np.testing.assert_array_equal(got["max"], X.max(axis=0))


@pytest.mark.parametrize(("name", "trusted"), [("server", "other/ca.pem"), ("stranger", "ca.pem")])
def test_a_store_with_a_wrong_certificate_is_asked_nothing(
    serve, folder, certificates, name, trusted
):
    make_certificate(certificates, "stranger", "subjectAltName=DNS:sumac.test")
    with serving_objects(folder, certificates / f"{name}.pem") as objects:
        variables = {"SSL_CERT_FILE": str(certificates / trusted)}
        server = serve(folder, f"--mount=web={objects.endpoint}/bucket", variables=variables)
        with (
            Client(server.target, retries=0) as client,
            pytest.raises(sumac.SumacError, match="certificate"),
        ):
            client.file("web:x.npy")
    assert objects.requests == []


def test_no_path_leads_out_of_a_mount(client, objects, folder):
    for mount, path in itertools.product(["web", "s3", "disk"], ["../x.npy", "a/../../x.npy"]):
        with pytest.raises((sumac.PermissionDeniedError, sumac.NotFoundError)):
            client.file(f"{mount}:{path}")
    assert objects.requests == []
    shutil.copy(folder / "x.npy", folder / "other:a?b#%2e.npy")
    assert client.file("other:a?b#%2e.npy").shape == client.file("web:other:a?b#%2e.npy").shape


def test_mounts_are_listed_and_counted(client, mounted):
    assert client.info().mounts == ("disk", "s3", "web")
    client.file("web:x.npy")
    lines = fetch(f"http://{mounted.metrics}/metrics").splitlines()
    counts = dict(line.split() for line in lines if line.startswith("sumac_storage"))
    assert float(counts['sumac_storage_requests_total{mount="web",outcome="ok"}']) > 0
    assert float(counts['sumac_storage_bytes_total{mount="web"}']) > 0


@pytest.mark.parametrize(
    ("mounts", "words"),
    [
        ("a", "NAME=URL"),
        ("a:b=.", "NAME=URL"),
        ("a=ftp://user:secret@127.0.0.1/", "s3://BUCKET"),
        ("a=s3://", "name a bucket"),
        ("a=no such folder", "No such file"),
        ("a=.\na=.", "twice"),
    ],
)
def test_a_bad_mount_stops_the_start(mounted, mounts, words):
    variables = s3_variables("http://127.0.0.1:9") | {"AWS_EC2_METADATA_DISABLED": "true"}
    command = [mounted.process.args[0], "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    variables |= {"SUMAC_MOUNT": mounts, "PATH": os.environ["PATH"]}
    ended = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
    assert ended.returncode != 0
    assert words in ended.stderr and "secret@" not in ended.stderr
