"""All that was released is still there, and the guard notices when it is not."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import surface
from surface import RELEASED, ROOT

BIN = Path(os.environ.get("SUMAC_TEST_BIN", ROOT / "build/bin")).resolve()

pytestmark = pytest.mark.skipif(BIN != ROOT / "build/bin", reason="the release build is checked")


def released(part):
    return set((RELEASED / f"{part.__name__}.txt").read_text().splitlines())


def buf_breaking(checkout):
    command = [
        surface.tools("lint") / "bin/buf",
        "breaking",
        "--against",
        RELEASED / "protos.binpb",
    ]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True)


@pytest.fixture
def changed(tmp_path):
    """Gives a copy of the checkout in which one file has been edited."""

    def change(path, old, new):
        for folder in "client", "core", "deploy/helm", "proto":
            shutil.copytree(
                ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.pyc")
            )
        shutil.copy(ROOT / "buf.yaml", tmp_path)
        text = (tmp_path / path).read_text()
        assert old in text
        (tmp_path / path).write_text(text.replace(old, new, 1))
        return tmp_path

    return change


@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_released_is_lost_or_changed(part):
    assert sorted(released(part) - set(part(ROOT, BIN))) == []


def test_no_released_rpc_or_field_is_lost_or_changed():
    ended = buf_breaking(ROOT)
    assert (ended.returncode, ended.stdout + ended.stderr) == (0, "")


def test_a_changed_field_is_noticed(changed):
    checkout = changed("proto/sumac/v1/reducer.proto", "int64 ddof", "int32 ddof")
    assert "ddof" in buf_breaking(checkout).stdout


@pytest.mark.parametrize(
    ("part", "path", "old", "new", "lost"),
    [
        (surface.chart, "deploy/helm/sumac/values.yaml", "days: 730", "days: 7", "tls.days"),
        (surface.python, "client/python/sumac/_options.py", "    ddof: int", "", "takes ddof="),
        (
            surface.python,
            "client/python/sumac/_service.py",
            "name: str,\n",
            "name: str, new: int,\n",
            "put requires",
        ),
    ],
)
def test_a_changed_value_or_name_is_noticed(changed, part, path, old, new, lost):
    assert lost in "\n".join(released(part) - set(part(changed(path, old, new), BIN)))


def test_a_changed_declaration_is_noticed(changed):
    checkout = changed("core/ops/op.h", "  kMean,", "  kNew,\n  kMean,")
    lines = set(surface.cpp_of_headers(checkout, ["core/ops/op.h"]))
    assert "sumac::Op::kSum = 0" in lines & released(surface.cpp)
    assert "sumac::Op::kMean = 1" in released(surface.cpp) - lines
