"""The Python client's stored tensors, files and batches."""

import datetime
import pickle

import numpy as np
import pytest
import sumac

X = np.arange(4 * 5 * 6, dtype="i2").reshape(4, 5, 6)
KEYS = [
    np.s_[:2],
    np.s_[-3:, ::2],
    np.s_[1],
    np.s_[..., -1],
    np.s_[1, ..., 2:100:3],
    np.s_[:, 2],
    np.s_[3:1],
    np.s_[:: 10**30],
    np.s_[1, 2, np.int8(3)],
    (),
]


@pytest.fixture(params=["stored", "file"])
def handle(request, client, shared_server):
    if request.param == "stored":
        return client.put("x", X, overwrite=True)
    np.savez(shared_server.root / "x.npz", x=X, y=[1])
    return client.file("x.npz", "x")


def test_a_handle_is_indexed_as_an_array_is(client, handle):
    assert (handle.shape, handle.dtype, len(handle), handle.nbytes) == (X.shape, X.dtype, 4, 240)
    parts = [(handle[key], X[key]) for key in KEYS]
    parts += [(part[1::2][..., :-1], x[1::2][..., :-1]) for part, x in parts if x.ndim]
    for part, x in parts:
        assert part.shape == x.shape
        for axis in [None, (), *range(x.ndim)]:
            got = client.sum(part, axis, keepdims=axis == 0)
            np.testing.assert_array_equal(got, x.sum(axis, keepdims=axis == 0), strict=True)
        assert x.size == 0 or client.argmax(part) == x.argmax()


@pytest.mark.parametrize("key", [4, -5, np.s_[::-1], (0, 0, 0, 0), (..., ...), [0], True])
def test_an_index_that_a_server_cannot_take_is_refused(client, key):
    with pytest.raises(IndexError):
        client.put("x", X, overwrite=True)[key]


def test_none_adds_an_axis_for_an_operand(client, handle):
    for first, second in [
        (None, 0),
        (np.s_[:, None, 1], np.s_[1:, :, None]),
        (np.s_[1, ..., None], np.s_[None, ::2, ..., 0]),
    ]:
        part, x = handle[first][second], X[first][second]
        assert part.shape == x.shape
        np.testing.assert_array_equal(client.sum(np.zeros(x.shape), (), minus=part), -x)
    with pytest.raises(IndexError, match="leaves nothing"):
        handle[None][1:]
    for use in client.sum, client.get:
        with pytest.raises(sumac.InvalidArgumentError, match="only an operand"):
            use(handle[None])


def test_a_handle_pickles_but_is_no_array(client, handle):
    assert client.sum(pickle.loads(pickle.dumps(handle[1:]))) == X[1:].sum()
    with pytest.raises(TypeError, match="on the server"):
        np.sum([handle])


def test_a_handle_means_one_put(client):
    old = client.put("life", [1], ttl=datetime.timedelta(hours=1))
    assert 3000 < old.expires_in_seconds <= 3600
    with pytest.raises(sumac.AlreadyExistsError, match="life"):
        client.put("life", [2])
    new = client.put("life", [2], overwrite=True)
    assert (client.stored("life"), new.expires_in_seconds, client.sum(new)) == (new, None, 2)
    with pytest.raises(sumac.FailedPreconditionError, match="version"):
        client.sum(old)
    client.delete(new)
    for use in [lambda: client.sum(new), lambda: client.stored("life"), lambda: client.delete(new)]:
        with pytest.raises(sumac.NotFoundError, match="life"):
            use()


def test_a_files_tensors_are_found_by_name(client, shared_server):
    np.savez(shared_server.root / "one.npz", only=X)
    np.savez(shared_server.root / "mixed.npz", x=X, words=["a"])
    assert client.file("one.npz").name == "only"
    assert list(client.file_tensors("mixed.npz", skip_unreadable=True)) == ["x"]
    with pytest.raises(sumac.InvalidArgumentError, match="words"):
        client.file_tensors("mixed.npz")
    with pytest.raises(sumac.InvalidArgumentError, match=r"name is needed.*'words'"):
        client.file("mixed.npz")
    with pytest.raises(sumac.NotFoundError, match=r'no tensor named "z".*"x"'):
        client.file("mixed.npz", "z")
    with pytest.raises(sumac.PermissionDeniedError):
        client.file("../one.npz")


def test_a_file_that_has_shrunk_gives_no_smaller_result(client, shared_server):
    np.save(shared_server.root / "shrinks.npy", X)
    handle = client.file("shrinks.npy")
    np.save(shared_server.root / "shrinks.npy", X[:2])
    with pytest.raises(sumac.FailedPreconditionError, match="changed its shape"):
        client.sum(handle, axis=1)


def test_a_batch_answers_in_order_whatever_its_size(client, handle):
    large = np.ones(200_000)
    inputs = [handle[1], large, *([i, 1] for i in range(4100)), large]
    results = client.batch(sumac.Request(x, "sum") for x in inputs)
    assert [r["sum"] for r in results] == [X[1].sum(), large.size, *range(1, 4101), large.size]
    assert client.batch([]) == []


def test_like_requests_of_a_batch_get_what_each_would_alone(client):
    x = np.arange(24.0).reshape(2, 3, 4) ** 2
    arrays = [x, x + 1, np.asfortranarray(x), x[::-1], x.astype(">f8"), x.astype(">f8") * 2]
    arrays += [x.astype(">f8"), x[:0], x[:0], np.array(3), np.array(4), x > 9, x > 99]
    for ops, axis, options in [
        ("sum", None, {}),
        (["min", "mean"], None, {"keepdims": True}),
        (["sum", "sum"], None, {"dtype": "float16"}),
        ("quantile", -1, {"q": 1}),
    ]:
        answers = client.batch(sumac.Request(each, ops, axis, **options) for each in arrays * 2)
        for each, answer in zip(arrays * 2, answers, strict=True):
            alone = client.reduce(each, ops, axis, **options)
            assert list(answer) == list(alone)
            for op, result in answer.items():
                assert type(result) is type(alone[op])
                assert result.ndim == 0 or result.flags.writeable
                np.testing.assert_array_equal(result, alone[op], strict=True)


def test_requests_of_a_batch_fail_alone(client):
    requests = [sumac.Request(x, ["sum"]) for x in ([1], [2**62] * 2, np.full(10**6, 2**62), [4])]
    first, second, third, fourth = client.try_batch(requests)
    assert (first, fourth) == ({"sum": 1}, {"sum": 4})
    assert type(second) is type(third) is sumac.OutOfRangeError
    with pytest.raises(sumac.OutOfRangeError, match="request 1 of the batch"):
        client.batch(requests)


def test_everything_keeps_under_a_small_message_limit(serve, tmp_path):
    x = np.arange(50_000).reshape(-1, 2)
    with sumac.Client(serve(tmp_path, "--max-message-size=64KiB").target) as client:
        np.testing.assert_array_equal(client.sum(x, axis=1), x.sum(axis=1))
        np.testing.assert_array_equal(client.sum(client.put("x", x), axis=1), x.sum(axis=1))
        parts = np.split(x, 20)
        results = client.batch(sumac.Request(part, ["min", "max"], ()) for part in parts)
        np.testing.assert_array_equal([r["max"] for r in results], parts)
