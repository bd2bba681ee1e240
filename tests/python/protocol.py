"""Calls any RPC from the .proto files alone.

The descriptors stay in a pool of their own, so they clash with no generated stubs.
"""

import functools
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).parents[2]


@functools.cache
def methods():
    """The descriptor of every RPC that the tree declares, by its path."""
    folders = [ROOT / "proto", ROOT / "server"]
    with tempfile.NamedTemporaryFile() as out:
        command = [sys.executable, "-m", "grpc_tools.protoc", "--include_imports", f"-o{out.name}"]
        command += [f"-I{folder}" for folder in folders]
        command += [file for folder in folders for file in folder.rglob("*.proto")]
        subprocess.run(command, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return {
        f"/{service.full_name}/{method.name}": method
        for file in files
        for service in pool.FindFileByName(file.name).services_by_name.values()
        for method in service.methods
    }


def path_of(name):
    (path,) = [path for path in methods() if path.endswith(f"/{name}")]
    return path


def request_of(name, /, **fields):
    return message_factory.GetMessageClass(methods()[path_of(name)].input_type)(**fields)


def reply_of(name, data):
    return message_factory.GetMessageClass(methods()[path_of(name)].output_type).FromString(data)


def call(channel, name, request=None, /, *, headers=(), **fields):
    """Sends one request, given as bytes or as its fields, and gives the one reply."""
    if request is None:
        request = request_of(name, **fields).SerializeToString()
    return reply_of(name, channel.unary_unary(path_of(name))(request, 60, headers))


def connect(target, credentials=None):
    """A channel with a connection of its own."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
    if credentials is None:
        return grpc.insecure_channel(target, options)
    return grpc.secure_channel(target, credentials, options)


def scrape(server):
    """The value of each series of the server's metrics."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{server.metrics}/metrics", timeout=60) as page:
        lines = [line for line in page.read().decode().splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.01)
