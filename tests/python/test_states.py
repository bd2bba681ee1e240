"""partial, merge and finish, from Python and the command line."""

import asyncio
import pickle

import grpc
import numpy as np
import pytest
import sumac
from numpy_answers import answer, assert_close, sample
from sumac import _pb as pb

X = sample(np.random.default_rng(1), "f4", (9, 4, 5), nan=0.05)


def assert_answers(results, x, axis, **options):
    assert results
    for op, got in results.items():
        assert_close(op, got, answer(op, x, axis, **options), x, axis, **options)


@pytest.mark.parametrize("axis", [None, 0, (0, 2)])
@pytest.mark.parametrize("options", [{}, {"skip_nan": True, "keepdims": True, "ddof": 1}])
def test_parts_of_every_kind_finish_as_the_whole(client, shared_server, axis, options):
    np.save(shared_server.root / "states.npy", np.asfortranarray(np.stack([X * 0, X])))
    stored = client.put("states", X[..., None], overwrite=True)
    parts = {
        7: client.file("states.npy")[1, 7:],
        0: np.asfortranarray(X[:2]),
        2: X[2:2],
        4: stored[4:7, ..., 0],
    }
    states = [
        client.partial(x, sumac.OPS, axis, origin=(at, 0, 0), whole_shape=X.shape, **options)
        for at, x in [*parts.items(), (2, X[2:4].astype(">f4"))]
    ]
    merged = sumac.State.from_bytes(bytes(client.merge(iter(states[:3]))))
    results = client.finish([pickle.loads(pickle.dumps(states[3])), merged, bytes(states[4])])
    assert list(results) == list(sumac.OPS)
    assert_answers(results, X, axis, **options)
    client.delete(stored)


def test_one_state_finishes_as_reduce_does(client):
    results = client.finish(client.partial([1, 2, 6], ["mean", "var"]))
    assert results["mean"] == 3 and isinstance(results["mean"], np.float64)
    assert results["var"] == results["variance"] == pytest.approx(14 / 3)
    assert client.finish(client.partial(7, "argmax", origin=(), whole_shape=())) == {"argmax": 0}


def test_only_the_final_result_must_fit(client):
    high, low = (client.partial([sign * 2**62] * 3, "sum") for sign in (1, -1))
    assert client.finish([high, high, low, low])["sum"] == 0
    with pytest.raises(sumac.OutOfRangeError, match="does not fit"):
        client.finish(client.merge([high, low, high]))


def test_states_are_larger_than_a_message_and_more_than_the_memory(serve, tmp_path):
    server = serve(tmp_path, "--max-message-size=256KiB", "--memory-limit=64MiB")
    x = np.random.default_rng(2).normal(size=(2, 200_000))
    seen = []
    with sumac.Client(server.target) as client:
        state = client.partial(x, ["std", "max"], 0)
        assert state.nbytes * 20 > 128 << 20
        results = client.finish([state] * 20, progress=seen.append)
        assert_answers(results, x, 0)
        assert seen[-1] == (state.nbytes * 20, state.nbytes * 20, x.nbytes, x.nbytes)
        assert client.merge(state) == state
        with pytest.raises(sumac.ResourceExhaustedError, match="memory"):
            client.partial(np.broadcast_to(x[0, 0], (1, 10**7)), "std", 0)


def test_a_state_that_cannot_fit_is_refused_at_its_head(client, serve, tmp_path):
    head = bytes(client.partial(np.zeros((1, 3_000_000), "f4"), "std", 0))[:4096]
    with (
        sumac.Client(serve(tmp_path, "--memory-limit=64MiB").target) as small,
        pytest.raises(sumac.ResourceExhaustedError, match="memory"),
    ):
        small.finish(head)


def test_the_asyncio_client_has_states_too(shared_server):
    async def mean():
        async with sumac.AsyncClient(shared_server.target) as client:
            states = await asyncio.gather(*(client.partial(x, "mean") for x in ([1, 2], [6])))
            return (await client.finish(await client.merge(states)))["mean"]

    assert asyncio.run(mean()) == 3


def test_bad_input_is_named(client):
    state = client.partial(X, "sum", 0)
    for bad, complaint in [
        (lambda: client.partial(X, "argmax"), "give origin and whole_shape"),
        (lambda: client.partial(X, "argmax", origin=(0, 0, 0)), "both or neither"),
        (lambda: client.partial(X, "sum", origin=(1, 0, 0), whole_shape=X.shape), "within"),
        (lambda: client.finish([]), "states is empty"),
        (lambda: client.finish([state, b""]), "state 1 is empty"),
        (lambda: client.merge([b"text", state]), "state 0 is not a saved state"),
        (lambda: client.merge([state, bytes(state)[:-1]]), "state 1 is cut short"),
        (lambda: client.merge(bytes(state) * 2), "give each state apart"),
        (lambda: client.finish([state, client.partial(X, "sum", 1)]), "another query"),
    ]:
        with pytest.raises(sumac.InvalidArgumentError, match=complaint):
            bad()
    with pytest.raises(TypeError, match="not of str"):
        client.finish(["a.state"])


@pytest.mark.parametrize("indices", [[], [1], [-1], [0, 2], [0, 1, 0]])
def test_pieces_out_of_order_are_refused(client, shared_server, indices):
    state = bytes(client.partial(X, "sum"))
    pieces = (pb.StatePiece(state_index=i, data=state).SerializeToString() for i in indices)
    with grpc.insecure_channel(shared_server.target) as channel:
        finish = channel.stream_stream("/sumac.v1.ReducerService/Finish")
        with pytest.raises(grpc.RpcError, match=r"state_index is|without sending") as refusal:
            list(finish(pieces, timeout=60))
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_the_command_line_saves_merges_and_finishes(server, tmp_path, place):
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    states = [tmp_path / f"{name}.state" for name in ("a", "[b,c]")]
    for state, start, stop in zip(states, (0, 1), (1, 4), strict=True):
        query = ["--op=mean,argmax", "--axes=0", "--skip-nan", f"--slice=3,{start}:{stop}"]
        where = [f"--origin={start},0", "--whole-shape=4,5"]
        saved = server.json("partial", *place("x.npy"), *query, *where, "--out", state)
        assert saved == {"path": str(state), "size_bytes": state.stat().st_size}
    assert "saved a state" in server.run("merge", *states, "--out", states[0]).stdout
    server.json("finish", states[0], "--out", tmp_path / "r.npy")
    results = {op: np.load(tmp_path / f"r.{op}.npy") for op in ("mean", "argmax")}
    assert_answers(results, X[3], 0, skip_nan=True)


def test_the_command_line_streams_large_states(server, tmp_path):
    x = np.random.default_rng(3).normal(size=(2, 300_000))
    np.save(tmp_path / "x.npy", x)
    state = tmp_path / "x.state"
    server.json("partial", tmp_path / "x.npy", "--op=std", "--axes=0", "--out", state)
    server.json("finish", state, state, state, "--out", tmp_path / "std.npy")
    assert_answers({"std": np.load(tmp_path / "std.npy")}, x, 0)


def test_the_command_line_names_a_damaged_file_and_keeps_the_old_state(server, tmp_path):
    good, bad = tmp_path / "good.state", tmp_path / "bad.state"
    server.json("partial", "-", "--op=sum", "--out", good, stdin="[1, 2]")
    before = good.read_bytes()
    for damaged, complaint in [(b"", "is empty"), (before[:-9] + bytes(9), "is damaged")]:
        bad.write_bytes(damaged)
        ended = server.run("merge", good, bad, "--out", good)
        assert ended.returncode == 1
        assert f"bad.state: state 1 {complaint}" in ended.stderr
    assert good.read_bytes() == before
    assert server.run("finish", good).stdout == "3\n"
