"""Runs each contestant in a process of its own, which is frozen while the others are timed.

Thread pools that spin after a call thus help their own library and hinder no other. A worker
prints its version, and then answers each line on its standard input with one line:

    load OP DTYPE RANK SIZE... COUNT AXIS...   reads the file `input`; "ok"
    drop                                       gives the system its memory back; "ok"
    save                                       writes the result to the file `result`; its dtype
    reduce N, read N                           the seconds that each of N runs took

or with "lacks" and a reason.
"""

import signal
import subprocess
from pathlib import Path

import numpy as np
from cases import Array, Case, numpy_dtype


class UnsupportedError(Exception):
    pass


class Worker:
    def __init__(self, command: list[str], threads: int, folder: Path) -> None:
        self.folder = folder
        self.process = subprocess.Popen(
            [*command, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
        )
        self.version = self._reply()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def _reply(self) -> str:
        assert self.process.stdout
        reply: str = self.process.stdout.readline().strip()
        self.process.send_signal(signal.SIGSTOP)
        if not reply:
            raise RuntimeError(f"{self.process.args!r} ended")
        if reply.startswith("lacks"):
            raise UnsupportedError(reply)
        return reply

    def _ask(self, *words: object) -> str:
        self.process.send_signal(signal.SIGCONT)
        print(*words, file=self.process.stdin, flush=True)
        return self._reply()

    def load(self, case: Case) -> None:
        sizes = len(case.shape), *case.shape
        self._ask("load", case.op, case.dtype, *sizes, len(case.axes), *case.axes)

    def drop(self) -> None:
        self._ask("drop")

    def result(self) -> Array:
        dtype = numpy_dtype(self._ask("save"))
        return np.fromfile(self.folder / "result", np.uint8).view(dtype)

    def time(self, what: str, count: int) -> list[float]:
        return [float(word) for word in self._ask(what, count).split()]
