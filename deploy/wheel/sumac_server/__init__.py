"""The programs of Sumac, for Linux. `sumac.serve()`, of the package sumac, starts the server."""

import os
import signal
import sys
from pathlib import Path


def _become(name: str) -> None:
    # A program would inherit that Python ignores these.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = str(Path(__file__).parent / "bin" / name)
    os.execv(program, [program, *sys.argv[1:]])


def server() -> None:
    _become("sumac-server")


def command_line() -> None:
    _become("sumac")
