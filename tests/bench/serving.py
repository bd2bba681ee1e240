"""Runs a server for a benchmark, and makes `import sumac` give this checkout's package."""

import contextlib
import os
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
runpy.run_path(str(ROOT / "client/python/generate_stubs.py"), run_name="__main__")
sys.path.insert(0, str(ROOT / "client/python"))

import sumac  # noqa: E402, F401


@contextlib.contextmanager
def serving(build, *flags):
    """Gives the server's address."""
    command = [build / "bin/sumac-server", "--cuda=off", "--drain-delay=0", *flags]
    command += ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SUMAC_")}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as server:
        try:
            yield server.stdout.readline().split()[1].removeprefix("grpc=")
        finally:
            server.terminate()
