"""Shared memory as the Python client and the command line use it."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sumac
from conftest import BIN
from protocol import eventually
from sumac import _regions

MIB = 1 << 20


@pytest.fixture
def near(sharing):
    with sumac.Client(sharing.target) as client:
        yield client


@pytest.fixture
def wire(sharing):
    with sumac.Client(sharing.target, shared_memory=False) as client:
        yield client


def filled(client, shape, dtype="f4", seed=0):
    x = client.empty(shape, dtype)
    x[...] = np.random.default_rng(seed).normal(3, 20, shape).astype(dtype)
    return x


def same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for op in ours:
        np.testing.assert_array_equal(ours[op], theirs[op], op, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i2", "bfloat16"])
def test_in_place_the_ring_and_the_wire_give_the_same_bits(near, wire, dtype):
    for shape, axis in ((700, 1031), 1), ((700, 1031), 0), ((300_007, 3), 1), ((9, 7), None):
        x = filled(near, shape, dtype)
        ops = ["sum", "std", "argmax"]
        expected = wire.reduce(x, ops, axis)
        same(near.reduce(x, ops, axis), expected)
        same(near.reduce(x.copy(), ops, axis), expected)


def test_questions_and_states_give_the_same_bits_too(near, wire):
    x = filled(near, (600, 1000))
    weights = np.abs(filled(near, (600, 1000), seed=1), out=near.empty((600, 1000), "f4"))
    groups = np.arange(600)[:, None] % 5
    for ops, options in [
        (["mean", "std"], {"weights": weights}),
        (["mean"], {"weights": weights.copy(), "minus": x[0]}),
        (["quantile"], {"q": [0.1, 0.9], "groups": groups}),
        (["quantile"], {"q": 0.5}),
    ]:
        expected = wire.reduce(x, ops, 0, **options)
        same(near.reduce(x, ops, 0, **options), expected)
        same(near.reduce(x.copy(), ops, 0, **options), expected)
    assert near.partial(x, "mean", ()) == wire.partial(x, "mean", ())


def test_no_element_of_an_input_or_a_large_result_is_sent(sharing, near):
    x = filled(near, (1 << 20, 3))
    np.testing.assert_array_equal(near.max(x, 1), x.max(1))
    np.testing.assert_array_equal(near.max(x.copy(), 1), x.max(1))
    np.testing.assert_array_equal(near.get(near.put("x", x.copy())), x)
    assert sharing.received() < 16 << 10


def test_every_view_is_reduced_where_it_lies(sharing, near):
    whole = filled(near, (40, 50, 160), "i4")
    rng = np.random.default_rng(2)
    for _ in range(60):
        key = tuple(slice(rng.integers(3), None) for _ in range(3))
        steps = tuple(slice(None, None, rng.choice([1, 1, 2, -1, -3])) for _ in range(3))
        view = whole[key][steps].transpose(rng.permutation(3))
        axis = [None, 0, 1, 2][rng.integers(4)]
        same(
            near.reduce(view, ["sum", "argmax"], axis),
            {"sum": view.sum(axis), "argmax": view.argmax(axis)},
        )
    assert near.argmax(whole.T) == whole.T.argmax()
    assert near.sum(np.broadcast_to(whole[0, 0], (999, 160))) == 999 * whole[0, 0].sum()
    odd = whole.reshape(-1).view("u1")[1:-3].view("u4")
    assert near.sum(odd) == odd.sum()
    assert sharing.received() < 32 << 10
    assert near.sum(whole.view(">i4")) == whole.view(">i4").sum()


def test_results_are_the_callers_own(near, shm):
    x = filled(near, (400_000, 2))
    kept = [near.sum(x[i:], 1) for i in range(12)]
    kept[0][:] = 0
    for i in range(1, 12):
        np.testing.assert_array_equal(kept[i], x[i:].sum(1))
    assert near.max(kept[0]) == 0
    del x, kept
    near.close()
    gc.collect()
    assert list(shm.iterdir()) == []


def test_threads_and_asyncio_share_a_client(sharing, near):
    arrays = [np.full((500_000 + i, 3), i, "f4") for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        for i, sums in enumerate(pool.map(lambda x: near.sum(x, 1), arrays * 3)):
            assert (sums == 3 * (i % 8)).all()

    async def use():
        async with sumac.AsyncClient(sharing.target) as client:
            x = await client.empty(MIB, "u1")
            x[:] = 2
            return await asyncio.gather(client.sum(x), client.sum(arrays[1]))

    assert asyncio.run(use()) == [2 * MIB, 1_500_003]


def test_a_client_that_shares_no_folder_uses_the_wire(sharing, shared_server, tmp_path):
    for target, folder in (sharing.target, tmp_path), (shared_server.target, None):
        with sumac.Client(target, shared_memory=folder) as client:
            x = filled(client, MIB, "i4")
            assert x.base is None
            assert client.sum(x) == x.sum()
    assert sharing.received() > 4 * MIB
    assert list(tmp_path.iterdir()) == []


def test_a_region_that_is_gone_falls_back_to_the_wire(near, shm):
    x = filled(near, MIB, "i4")
    assert near.sum(x) == x.sum()
    os.unlink(x.base.path)
    assert near.sum(x) == x.sum()


def test_only_so_many_arrays_are_shared(near, monkeypatch):
    gc.collect()
    monkeypatch.setattr(_regions, "MOST_ARRAYS", len(_regions._arrays) + 2)
    arrays = [near.empty(5) for _ in range(3)]
    assert [x.base is not None for x in arrays] == [True, True, False]
    assert near.empty((0, 4), "i1").shape == (0, 4)
    with pytest.raises(ValueError, match="negative"):
        near.empty((-1, -4))
    with pytest.raises(sumac.InvalidArgumentError, match="dtype"):
        near.empty(3, object)


IN_A_SMALL_FOLDER = """
import numpy as np, sumac
with sumac.serve(cuda="off") as client:
    small, large = client.empty(1 << 18, "f4"), client.empty((1 << 21, 2), "f4")
    assert small.base is not None and large.base is None
    large[:] = 1
    assert (client.sum(large, axis=1) == 2).all()
    small[:] = 1
    assert (client.sum(np.broadcast_to(small, (9, 1 << 18)), axis=()) == 1).all()
"""


def python(code, *prefix, **options):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", code], env=environment, text=True, **options
    )


def test_a_full_folder_falls_back_to_the_wire():
    mount = 'mount -t tmpfs -o size=4m none /dev/shm; exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-ec", mount, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    with python(IN_A_SMALL_FOLDER, *prefix) as program:
        assert program.wait(120) == 0


def test_a_killed_caller_leaves_nothing_behind(sharing, near, shm):
    code = f"""
import numpy as np, sumac
client = sumac.Client({sharing.target!r})
x = client.empty((1 << 21, 2), "f4")
while True:
    client.sum(x, 1), client.sum(np.ones(1 << 23, "f4"))
    print(flush=True)
"""
    ours = filled(near, 100, "i4")
    with python(code, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        assert len(list(shm.iterdir())) > 2
        caller.kill()
    eventually(lambda: len(list(shm.iterdir())) == 1)
    maps = Path(f"/proc/{sharing.process.pid}/maps")
    eventually(lambda: str(shm) not in maps.read_text())
    assert near.sum(ours) == ours.sum()


def test_the_command_line_finds_the_folder_by_itself(sharing, shm, tmp_path):
    x = np.arange(3 * MIB, dtype="i4").reshape(-1, 3)
    np.save(tmp_path / "x.npy", x)
    reduce = ["reduce", tmp_path / "x.npy", "--op=sum", "--axes=1", "--out", tmp_path / "y.npy"]
    assert sharing.run(*reduce).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.sum(1))
    assert sharing.run("put", "x", tmp_path / "x.npy").returncode == 0
    assert sharing.json("info")["shared_memory"] == str(shm)
    assert sharing.run("reduce", "x", "--stored", "--op=sum").stdout == f"{x.sum()}\n"
    assert sharing.received() < 16 << 10
    assert sharing.run(*reduce, "--shared-memory=off").returncode == 0
    assert sharing.received() > x.nbytes
    assert list(shm.iterdir()) == []


def test_the_load_tester_has_a_shared_mode(sharing, shared_server, shm):
    load = ["load", "--mode=shared", "--shape=512,512", "--inputs=2", "--duration=0.3"]
    report = sharing.json(*load)
    assert (report["errors"], report["wrong_answers"]) == (0, 0)
    assert 0 < sharing.received() < 1000 * (report["requests"] + 20)
    assert list(shm.iterdir()) == []
    assert "start it with --shared-memory" in shared_server.run(*load).stderr


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("SUMAC_LISTEN", "not for a private server")


@pytest.mark.usefixtures("on_path")
def test_a_private_server_takes_flags_and_ends_with_its_client(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(5))
    with sumac.serve(mount={"here": tmp_path}, threads=1, cuda="off") as client:
        info = client.info()
        assert (info.threads, client.sum(client.file("here:x.npy"))) == (1, 10)
        assert os.stat(info.shared_memory).st_mode & 0o777 == 0o700
        x = filled(client, 9, "i4")
        with pickle.loads(pickle.dumps(client)) as copy:
            assert copy.sum(x) == x.sum()
        assert client.sum(x) == x.sum()
    assert not os.path.exists(info.shared_memory)
    with pytest.raises(sumac.InvalidArgumentError, match="--threads"):
        sumac.serve(threads=0)
    with pytest.raises(sumac.InvalidArgumentError, match=r"^sumac-server: The .* --colour=1$"):
        sumac.serve(colour=1)
    with pytest.raises(sumac.UnavailableError, match="data root"):
        sumac.serve(data_root=tmp_path / "absent")


def test_a_private_server_ends_with_a_parent_that_is_killed():
    code = """
import sumac, time
client = sumac.serve(cuda="off")
x = client.empty(9)
print(client.info().shared_memory, flush=True)
time.sleep(120)
"""
    with python(code, stdout=subprocess.PIPE) as parent:
        folder = Path(parent.stdout.readline().strip())
        assert len(list(folder.iterdir())) == 2
        parent.send_signal(signal.SIGKILL)
    eventually(lambda: not folder.exists())
