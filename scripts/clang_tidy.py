"""Runs clang-tidy on sources of the release build, and skips those that have passed before.

A pass is remembered as an empty file in the user's cache, named by a hash of all that decides the
outcome. The checkout's path is no part of it, so clones and worktrees share their passes.

Parsing the libraries' headers would take most of the time, so Clang precompiles those that the
build does.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
LIBRARIES = (ROOT / ".env" / "build").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sumac" / "clang-tidy"

INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# Clang cannot read GCC's precompiled headers, and none of its tuning flags bears on a check.
GCC_ONLY = re.compile(r"-Winvalid-pch|-f(?!PI[CE]$).*|--param=.*")


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]
    precompiled: str | None

    @functools.cached_property
    def inputs(self) -> set[Path]:
        """The source and the project's headers that it includes, generated ones too."""
        paths = (Path(flag.removeprefix("-I")) for flag in self.flags)
        folders = tuple(path for path in paths if path.is_relative_to(ROOT))
        found = {self.source}
        pending = [self.source]
        while pending:
            new = included_by(pending.pop(), folders) - found
            found |= new
            pending += new
        return found


@functools.cache
def included_by(file: Path, folders: tuple[Path, ...]) -> frozenset[Path]:
    names = INCLUDE.findall(file.read_text())
    candidates = (folder / name for name in names for folder in (file.parent, *folders))
    return frozenset(path.resolve() for path in candidates if path.is_file())


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@functools.cache
def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def flags_for_clang(command: str) -> tuple[str, ...]:
    compiler, *rest = shlex.split(command)
    flags = [
        f"--target={output_of(compiler, '-dumpmachine')}",
        f"--sysroot={output_of(compiler, '-print-sysroot')}",
        f"--gcc-install-dir={Path(output_of(compiler, '-print-libgcc-file-name')).parent}",
        "--no-default-config",
    ]
    words = iter(rest)
    for word in words:
        if word in ("-include", "-o", "-c"):
            next(words)
        elif not GCC_ONLY.fullmatch(word):
            flags.append(word)
    return tuple(flags)


def precompiled_header(command: str) -> str | None:
    words = shlex.split(command)
    return words[words.index("-include") + 1] if "-include" in words else None


def load_units() -> list[Unit]:
    """One for each C++ source in the checkout that the build compiles."""
    units = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix == ".cc" and not source.is_relative_to(BUILD):
            command = entry["command"]
            units[source] = Unit(source, flags_for_clang(command), precompiled_header(command))
    return list(units.values())


def select(units: list[Unit], files: list[Path]) -> list[Unit]:
    """The units of the sources among `files`, and one for each header that those do not include."""
    chosen = [unit for unit in units if unit.source in files]
    for file in files:
        if not any(file in unit.inputs for unit in chosen):
            chosen += [unit for unit in units if file in unit.inputs][:1]
    return chosen


def pass_marker(unit: Unit, clang_tidy: str) -> Path:
    facts = [
        output_of(clang_tidy, "--version").partition("Host CPU")[0],
        digest(ROOT / ".clang-tidy"),
        *sorted(package.name for package in LIBRARIES.glob("conda-meta/*.json")),
        *unit.flags,
        str(unit.source),
        *(f"{file} {digest(file)}" for file in sorted(unit.inputs)),
    ]
    text = "\n".join(facts).replace(str(LIBRARIES), "$LIBRARIES").replace(str(ROOT), "$ROOT")
    return CACHE / hashlib.sha256(text.encode()).hexdigest()


def precompile(header: str, units: list[Unit], clang: Path, folder: str) -> Path:
    """With the definitions that all its `units` share, since Clang refuses one that they lack."""
    shared = [
        flag
        for flag in units[0].flags
        if not flag.startswith("-D") or all(flag in unit.flags for unit in units)
    ]
    output = Path(folder, hashlib.sha256(header.encode()).hexdigest() + ".pch")
    options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header"]
    subprocess.run([clang, *shared, *options, header, "-o", output], cwd=BUILD, check=True)
    return output


def check(unit: Unit, marker: Path, clang_tidy: str, pch: Path | None) -> bool:
    options = ["-include-pch", str(pch)] if pch else []
    result = subprocess.run(
        [clang_tidy, "--quiet", unit.source, "--", *unit.flags, *options],
        cwd=BUILD,
        env=os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        marker.touch()
    else:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="holds clang-tidy and clang++")
    parser.add_argument("files", nargs="+", type=lambda name: Path(name).resolve())
    arguments = parser.parse_args()
    clang_tidy = str(arguments.tools.resolve() / "clang-tidy")
    clang = arguments.tools.resolve() / "clang++"
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))

    CACHE.mkdir(parents=True, exist_ok=True)
    units = select(load_units(), arguments.files)
    markers = {unit: pass_marker(unit, clang_tidy) for unit in units}
    due = [unit for unit in units if not markers[unit].exists()]
    print(f"{len(due)} sources to check, {len(units) - len(due)} passed before", flush=True)
    with ThreadPoolExecutor(jobs) as pool, tempfile.TemporaryDirectory() as folder:
        pchs = {
            header: pool.submit(
                precompile, header, [u for u in due if u.precompiled == header], clang, folder
            )
            for header in {unit.precompiled for unit in due}
            if header
        }

        def passes(unit: Unit) -> bool:
            pch = pchs[unit.precompiled].result() if unit.precompiled else None
            return check(unit, markers[unit], clang_tidy, pch)

        passed = list(pool.map(passes, due))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
