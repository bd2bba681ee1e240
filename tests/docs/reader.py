"""Follows the examples of one page as a reader would, in a scratch folder with its own server."""

import contextlib
import doctest
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from manual import ROOT

BIN = Path(os.environ.get("SUMAC_TEST_BIN", ROOT / "build" / "bin")).resolve()
DEFAULT_PORTS = {"grpc": "50051", "metrics": "9464"}
TIMEOUT_SECONDS = 600

# The programs are built already.
RUN = f"""#!/bin/sh
[ "$1" != build ] || exit 0
[ "$1" != serve ] || {{ shift; exec sumac-server "$@"; }}
[ "$1" != package ] || exec {shlex.quote(str(ROOT / "run"))} package --no-wheels dist
echo "./run $1 needs a test of its own" >&2
exit 1
"""


def aim(code, ports):
    """Puts `ports` in place of the default ones, at which the reader's own server may listen."""
    for kind, default in DEFAULT_PORTS.items():
        code = code.replace(f"0.0.0.0:{default}", f"127.0.0.1:{default}")
        code = re.sub(rf"(127\.0\.0\.1|localhost):{default}\b", rf"\1:{ports[kind]}", code)
    hosts = re.findall(rf"([\w.\]-]*):(?:{'|'.join(DEFAULT_PORTS.values())})\b", code)
    assert set(hosts) <= {"127.0.0.1", "localhost"}, f"an example must not call {hosts}"
    return code


class Reader:
    """Keeps files, the server, exported variables and Python's names from example to example."""

    def __init__(self, scratch, monkeypatch):
        self.folder = scratch / "home"
        self.shell_state = scratch / "shell-state"
        self.monkeypatch = monkeypatch
        self.names = {"__name__": "__main__"}
        self.ports = {}
        self.servers = contextlib.ExitStack()

        self.folder.mkdir()
        (self.folder / "build").symlink_to(BIN.parent)
        (self.folder / ".env").symlink_to(ROOT / ".env")
        (self.folder / "run").write_text(RUN)
        (self.folder / "run").chmod(0o755)
        for name in ["deploy", "examples", "proto"]:
            if (ROOT / name).exists():
                shutil.copytree(ROOT / name, self.folder / name)
        self.shell_state.touch()

        for name in [name for name in os.environ if name.startswith("SUMAC_")]:
            monkeypatch.delenv(name)
        path = [BIN, Path(sys.executable).parent, os.environ["PATH"], ROOT / ".env/build/bin"]
        for name, value in {
            "HOME": self.folder,
            "PATH": os.pathsep.join(map(str, path)),
            "SUMAC_LISTEN": "127.0.0.1:0",
            "SUMAC_METRICS_LISTEN": "127.0.0.1:0",
            "SUMAC_DATA_ROOT": self.folder,
            "SUMAC_CUDA": "off",
            "SUMAC_DRAIN_DELAY": 0,
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(self.folder)

    def __enter__(self):
        self.serve("sumac-server")
        return self

    def __exit__(self, *error):
        self.servers.close()

    def follow(self, example):
        for program in example.needs.split():
            if not shutil.which(program):
                pytest.skip(f"{example.place}: {program} is not installed")
        try:
            if "serves" in example.flags:
                self.serve(example.code)
            elif example.language == "console":
                self.converse(example.code, may_fail="fails" in example.flags)
            elif example.language in {"python", "pycon"}:
                self.python(example.code, example.place)
            elif example.language in {"sh", "bash", "shell"}:
                self.shell(example.code)
            else:
                raise AssertionError(f"{example.language} needs a 'part of' or 'tested by' comment")
        except Exception as error:
            error.add_note(f"in the example at {example.place}")
            raise

    def start(self, script, **streams):
        state = shlex.quote(str(self.shell_state))
        save = shlex.quote(f"export -p >{state}")
        prelude = f'. {state}; cd "$PWD"; trap {save} EXIT'
        return subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", f"{prelude}\n{script}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **streams,
        )

    def serve(self, script):
        """Runs a script that ends in a server, which later examples then call."""
        server = self.servers.enter_context(self.start(aim(script, {"grpc": 0, "metrics": 0})))
        self.servers.callback(stop, server)
        ready = next((line for line in server.stdout if line.startswith("listening ")), None)
        assert ready, "the server did not start"
        self.ports = dict(re.findall(r"(\w+)=\S+:(\d+)", ready))
        target = f"127.0.0.1:{self.ports['grpc']}"
        self.monkeypatch.setenv("SUMAC_TARGET", target)
        with self.shell_state.open("a") as state:
            state.write(f"export SUMAC_TARGET={target}\n")

    def shell(self, script, may_fail=False):
        with self.start(aim(script, self.ports), stderr=subprocess.STDOUT) as shell:
            try:
                output = shell.communicate(timeout=TIMEOUT_SECONDS)[0]
            finally:
                stop(shell)
        assert may_fail or shell.returncode == 0, f"{script}failed:\n{output}"
        return output

    def converse(self, transcript, may_fail):
        assert transcript.startswith("$ "), "a transcript starts with a command"
        for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
            command, shown = re.fullmatch(r"((?:[^\n]*\\\n)*[^\n]*\n)(.*)", step, re.S).groups()
            output = self.shell(command, may_fail)
            matches = doctest.OutputChecker().check_output(
                aim(shown, self.ports).rstrip(), output.rstrip(), doctest.ELLIPSIS
            )
            assert matches, f"{command}printed\n{output}but the page shows\n{shown}"

    def python(self, code, place):
        code = aim(code, self.ports)
        if not code.startswith(">>>"):
            exec(compile(code, place, "exec"), self.names)
            return
        test = doctest.DocTestParser().get_doctest(code, {}, place, place, 0)
        test.globs = self.names
        report = []
        runner = doctest.DocTestRunner(
            verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        )
        assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)


def stop(shell):
    """Ends a shell and all that it started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGTERM)
