"""Writing destroys nothing, and text from files and callers stays text."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest
from sumac import Client, FailedPreconditionError, NotFoundError

ROWS = json.dumps([[1] * 200] * 2)
NAME = "a\u009b2J\u202e\x1b[0m重み"


def run_on_a_full_disk(sumac, *arguments):
    """No file can grow past a KiB."""
    return subprocess.run(
        [sumac.program, *arguments],
        input=ROWS,
        capture_output=True,
        text=True,
        env=sumac.environment,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["old", "link", "absent"])
@pytest.mark.parametrize(
    "command",
    [
        ["reduce", "-", "--op=sum", "--axes=0", "--out"],
        ["load", "--shape=4", "--duration=0.1", "--report"],
    ],
    ids=["out", "report"],
)
def test_a_full_disk_leaves_the_old_file(shared_server, tmp_path, command, name):
    (tmp_path / "old").write_text("precious")
    (tmp_path / "link").symlink_to("old")
    before = contents(tmp_path)
    ended = run_on_a_full_disk(shared_server, *command, tmp_path / name)
    assert contents(tmp_path) == before
    assert ended.returncode == 1
    assert "File too large" in ended.stderr

    assert shared_server.run(*command, tmp_path / name, stdin=ROWS).returncode == 0
    assert (tmp_path / name).stat().st_size > 1024
    assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("obstacle", ["size", "folder", "device"])
def test_two_ops_are_saved_together_or_not_at_all(shared_server, tmp_path, obstacle):
    (tmp_path / "r.any.npy").write_text("old")
    second = tmp_path / "r.sum.npy"
    {
        "size": second.touch,
        "folder": second.mkdir,
        "device": lambda: second.symlink_to("/dev/full"),
    }[obstacle]()
    before = contents(tmp_path)
    flags = ["--op=any,sum", "--axes=0", f"--out={tmp_path}/r.npy"]
    ended = run_on_a_full_disk(shared_server, "reduce", "-", *flags)
    assert contents(tmp_path) == before
    assert "r.sum.npy" in ended.stderr


def test_a_pipe_gets_its_result(shared_server, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cat", tmp_path / "pipe"], stdout=subprocess.PIPE) as reader:
        shared_server.run("reduce", "-", "--op=sum", f"--out={tmp_path}/pipe", stdin="[1, 2]")
        assert reader.stdout.read().endswith(np.int64(3).tobytes())


def test_a_name_that_promises_another_format_gets_a_warning(shared_server, tmp_path):
    def errors(*command):
        ended = shared_server.run(*command[:-1], tmp_path / command[-1], stdin="[1, 2]")
        assert ended.returncode == 0
        return ended.stderr

    reduce = ["reduce", "-", "--op=sum", "--out"]
    assert "is written as NumPy's .npy, not as .nc" in errors(*reduce, "m.nc")
    assert np.load(tmp_path / "m.nc") == 3
    assert errors(*reduce, "m.NPY") == errors(*reduce, "m") == ""
    assert "as HTML, not as .pdf" in errors(
        "load", "--shape=4", "--duration=0.1", "--report", "r.pdf"
    )


def test_a_delete_by_version_spares_a_replacement(sumac):
    with Client(sumac.target) as client:
        first = client.put("w", [1])
        second = client.put("w", [2], overwrite=True)
        with pytest.raises(FailedPreconditionError, match=second.version):
            client.delete(first, version=first.version)
        assert "FAILED_PRECONDITION" in sumac.run("delete", "w", "--version", first.version).stderr
        assert sumac.run("delete", "w", "v", "--version", first.version).returncode == 2
        assert client.sum(second) == 2
        client.delete(second, version=second.version)

        assert sumac.run("delete", "w", "--version", client.put("w", [3]).version).returncode == 0
        client.put("w", [4])
        # A handle alone stands for its name.
        client.delete(first)
        assert client.list_tensors() == []


def test_names_cannot_act_on_a_terminal_or_in_the_log(sumac, tmp_path):
    np.savez(tmp_path / "x.npz", **{NAME: [1]})
    texts = []
    for command in [
        ["stats", tmp_path / "x.npz"],
        ["stats", "--remote", "x.npz", "--json"],
        ["reduce", "--remote", "x.npz", "--name=other", "--op=sum"],
        ["put", NAME, tmp_path / "x.npz"],
        ["list"],
        ["list", "--json"],
        ["delete", NAME, NAME],
    ]:
        ended = sumac.run(*command)
        texts.append(ended.stdout + ended.stderr)
        if "--json" in command:
            assert json.loads(ended.stdout)["tensors"][0]["name"] == NAME
    with Client(sumac.target) as client, pytest.raises(NotFoundError) as raised:
        client.delete(NAME)
    texts += [str(raised.value), *(line["message"] for line in sumac.events("failed_call", 3))]
    for text in texts:
        assert "重み" in text
        assert not set(text) & set("\u009b\u202e\x1b"), text
