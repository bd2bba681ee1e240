"""Builds the Dockerfile and runs its image, with no container engine and no registry.

Needs root, and Debian's buildah, mmdebstrap and iproute2:

    .env/python/bin/pytest -m long tests/ship/test_image.py

SUMAC_TEST_IMAGE_FLAGS adds flags to `buildah build`, such as `--build-arg CUDA=ON`.
"""

import contextlib
import json
import os
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ["buildah", "mmdebstrap", "ip", "nsenter", "unshare", "openssl"]
# Like the default base image, it has no manuals and no translations.
SLIM_DEBIAN = [
    *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ["doc", "info", "locale", "man"]),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    # Or the package usrmerge brings all of Perl: 49 MB that the default base image lacks.
    "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr",
    "--variant=minbase",
    "bookworm",
]

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root"),
    pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {', '.join(TOOLS)}"),
]

# What an engine does for a container, in mount and network namespaces of its own. $2 stands in for
# the files in which the kernel shows the container its limits.
PREPARE = """
ip link set lo up
mount --bind "$1" "$1"
mount -o remount,bind,ro "$1"
mount -t proc proc "$1/proc"
mount --rbind /dev "$1/dev"
mount -t tmpfs none "$1/sys"
mkdir -p "$1/sys/fs/cgroup"
mount --bind -o ro "$2" "$1/sys/fs/cgroup"
mount --bind -o ro "$3" "$1/mnt"
shift 3
exec "$@"
"""


class Image:
    def __init__(self, folder):
        self.environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        self.storage = ["--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run"]

        subprocess.run(["mmdebstrap", *SLIM_DEBIAN, folder / "base.tar"], check=True)
        base = self.buildah("from", "scratch")
        self.buildah("add", base, folder / "base.tar", "/")
        self.buildah("config", f"--env=PATH=/usr/local/bin:/usr/sbin:{os.defpath}", base)
        self.buildah("commit", base, "runtime-base")
        # Saves ./run its download, which may be out of reach.
        if micromamba := shutil.which("micromamba"):
            self.buildah("copy", base, micromamba, "/usr/local/bin/micromamba")
        self.buildah("commit", "--rm", base, "build-base")

        flags = shlex.split(os.environ.get("SUMAC_TEST_IMAGE_FLAGS", ""))
        if authorities := ssl.get_default_verify_paths().cafile:
            flags.append(f"--secret=id=ca-bundle,src={authorities}")
        # The OCI format has no place for a health check.
        flags += ["--format=docker", "--pull-never", "--tag=sumac"]
        flags += ["--build-arg=BUILD_IMAGE=build-base", "--build-arg=RUNTIME_IMAGE=runtime-base"]
        build = ["buildah", *self.storage, "build", *flags, ROOT]
        subprocess.run(build, env=self.environment, check=True)
        self.config = json.loads(self.buildah("inspect", "--type=image", "sumac"))["Docker"][
            "config"
        ]
        self.files = Path(self.buildah("mount", self.buildah("from", "sumac")))

    def buildah(self, *arguments):
        command = ["buildah", *self.storage, *arguments]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    @contextlib.contextmanager
    def run(self, limits, volume, variables=()):
        """Starts the entry point, and gives a function that runs a command beside it."""
        enter = ["chroot", f"--userspec={self.config['User']}", self.files]
        enter += ["/usr/bin/env", "-i", *self.config["Env"], *variables]
        isolate = ["unshare", "--mount", "--net", "sh", "-ec", PREPARE, "sh", self.files]
        start = [*isolate, limits, volume, *enter, *self.config["Entrypoint"]]
        with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as server:

            def execute(*command, stdin=""):
                join = ["nsenter", f"--target={server.pid}", "--mount", "--net"]
                return subprocess.run(
                    [*join, *enter, *command], input=stdin, capture_output=True, text=True
                )

            try:
                assert server.stdout.readline().startswith("listening grpc=0.0.0.0:50051")
                yield execute
            finally:
                server.terminate()
        assert server.returncode == 0

    @property
    def health_check(self):
        return self.config["Healthcheck"]["Test"][1:]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield Image(folder)
    shutil.rmtree(folder)


@pytest.fixture
def folders(tmp_path):
    """The container's limits, and its volume at /mnt."""
    folders = tmp_path / "limits", tmp_path / "volume"
    for folder in folders:
        folder.mkdir()
    return folders


def test_it_is_under_200_mb_unpacked(image):
    size = int(subprocess.check_output(["du", "--summarize", "--bytes", image.files]).split()[0])
    print(f"The image takes {size / 1e6:.0f} MB")
    assert size < 200e6


def test_it_serves_a_reduction_as_a_plain_user_on_a_read_only_root(image, folders):
    with image.run(*folders) as execute:
        assert execute("id", "-u").stdout == "65532\n"
        assert "Read-only file system" in execute("touch", "/tmp/file").stderr
        assert execute(*image.health_check).returncode == 0
        sums = execute("sumac", "reduce", "-", "--op=sum", "--axes=0", stdin="[[1, 2], [3, 4]]")
        assert sums.stdout == "[4 6]\n", sums.stderr


def test_it_says_why_it_uses_no_gpu(image, folders):
    with_cuda = "CUDA=ON" in os.environ.get("SUMAC_TEST_IMAGE_FLAGS", "")
    with image.run(*folders) as execute:
        why = json.loads(execute("sumac", "info", "--json").stdout)["why_no_gpu"]
    assert ("no NVIDIA driver" if with_cuda else "this build has no CUDA") in why


def test_threads_and_memory_follow_the_limits(image, folders):
    (folders[0] / "cpu.max").write_text("50000 100000\n")
    (folders[0] / "memory.max").write_text(f"{1 << 30}\n")
    with image.run(*folders) as execute:
        info = json.loads(execute("sumac", "info", "--json").stdout)
    assert (info["threads"], info["limits"]["memory_limit_bytes"]) == (1, 512 << 20)


def test_its_health_check_passes_under_mutual_tls_and_tokens(image, folders):
    volume = folders[1]
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=sumac -keyout key -out cert"
    subprocess.run(request.split(), cwd=volume, check=True)
    (volume / "tokens").write_text("secret\n")
    for path in [volume, *volume.iterdir()]:
        path.chmod(0o755)
    files = {"TLS_CERT": "cert", "TLS_KEY": "key", "TLS_CLIENT_CA": "cert", "TOKEN_FILE": "tokens"}
    with image.run(*folders, [f"SUMAC_{k}=/mnt/{v}" for k, v in files.items()]) as execute:
        assert execute(*image.health_check).returncode == 0
        assert execute("sumac", "info").returncode == 1
