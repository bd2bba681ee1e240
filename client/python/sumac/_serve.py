"""A server of one's own, which needs no port and ends with this process."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from sumac._client import Client
from sumac._errors import InvalidArgumentError, UnavailableError

_BAD_FLAG_STATUS = 2
# Seconds. The server itself gives up on work that hangs after three.
_LONGEST_EXIT = 10


class _PrivateClient(Client):
    def __init__(self, target: str, server: "subprocess.Popen[str]") -> None:
        folder = os.path.dirname(target.removeprefix("unix:"))
        super().__init__(target, token="", shared_memory=folder)
        self._stop = weakref.finalize(self, _stop, server, folder, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy uses the server, and does not own it."""
        return object.__new__, (Client,), {"_service": self._service}

    def close(self) -> None:
        """Closes the connection, and stops the server."""
        super().close()
        self._stop()


def serve(**flags: object) -> Client:
    """Starts a private server that shares memory with this process, and gives its client.

    The server ends when the client is closed, or with this process, even if that is killed. Each
    keyword is one of its flags: `data_root="data"`, `memory_limit="2GiB"`, `mount={"name": url}`.
    It comes from the package sumac-server, or else from PATH.
    """
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
    server = subprocess.Popen(
        [_program(), f"--private={parent}", *_arguments(flags)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Those are meant for another server.
        env={name: value for name, value in os.environ.items() if not name.startswith("SUMAC_")},
        # Ctrl-C is to end a call, and not the server.
        start_new_session=True,
    )
    _servers.add(server)
    assert server.stdout is not None
    assert server.stderr is not None
    with server.stdout, server.stderr:
        try:
            ready = server.stdout.readline()
            cause = "" if ready else server.stderr.read().strip().rpartition("\n")[2]
        except BaseException:
            _stop(server, None, os.getpid())
            raise
    if ready.startswith("listening grpc="):
        return _PrivateClient(ready.partition("=")[2].rpartition(" metrics=")[0], server)
    _stop(server, None, os.getpid())
    failure = InvalidArgumentError if server.returncode == _BAD_FLAG_STATUS else UnavailableError
    raise failure(cause or f"sumac-server ended with the status {server.returncode}")


def _program() -> str:
    package = importlib.util.find_spec("sumac_server")
    if package is not None and package.origin is not None:
        return os.path.join(os.path.dirname(package.origin), "bin", "sumac-server")
    if found := shutil.which("sumac-server"):
        return found
    raise FileNotFoundError(
        "there is no sumac-server; install its wheel, which is for Linux, or put it on PATH"
    )


def _arguments(flags: Mapping[str, object]) -> Iterator[str]:
    for name, given in flags.items():
        if isinstance(given, Mapping):
            values: list[object] = [f"{key}={value}" for key, value in given.items()]
        else:
            values = list(given) if isinstance(given, list | tuple) else [given]
        yield from (f"--{name.replace('_', '-')}={value}" for value in values if value is not None)


def _stop(server: "subprocess.Popen[str]", folder: str | None, owner: int) -> None:
    if os.getpid() != owner:
        return
    if server.stdin is not None:
        server.stdin.close()
    server.terminate()
    try:
        server.wait(_LONGEST_EXIT)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
    if folder is not None:  # It is still there only if the server was killed.
        shutil.rmtree(folder, ignore_errors=True)


_servers: "weakref.WeakSet[subprocess.Popen[str]]" = weakref.WeakSet()


def _after_fork() -> None:
    """A server ends when its input is closed, which a child must not keep open."""
    for server in _servers:
        if server.stdin is not None:
            server.stdin.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
