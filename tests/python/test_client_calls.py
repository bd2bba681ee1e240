"""The Python client's calls: asyncio, deadlines, retries, progress, replicas, TLS and tokens."""

import asyncio
import collections
import concurrent.futures
import pickle
import threading

import grpc
import numpy as np
import pytest
import sumac
from sumac import _pb as pb

LARGE = np.arange(600_000.0).reshape(-1, 2)
BUSY = "busy: the queue is full"


class Relay(grpc.GenericRpcHandler):
    """Stands before a server, and lets a test meddle with each call once it has been read."""

    def __init__(self, channel):
        self.channel = channel
        self.calls = collections.Counter()
        self.before = lambda rpc, context: None
        self.change = lambda replies: replies

    def service(self, details):
        def relay(requests, context):
            requests, rpc = list(requests), details.method.rpartition("/")[2]
            if rpc != "GetServerInfo":
                self.calls[rpc] += 1
                self.before(rpc, context)
            replies = list(self.channel.stream_stream(details.method)(iter(requests)))
            yield from self.change(replies) if rpc == "ReduceStream" else replies

        return grpc.stream_stream_rpc_method_handler(relay)

    def refuse(self, times, message, code=grpc.StatusCode.UNAVAILABLE):
        self.before = lambda rpc, call: self.calls[rpc] <= times and call.abort(code, message)

    def stall(self):
        """Answers nothing. Gives events for a call's arrival and for its end."""
        arrived, ended = threading.Event(), threading.Event()

        def wait(rpc, context):
            if context.add_callback(ended.set):
                arrived.set()
                ended.wait()
            context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "too late")

        self.before = wait
        return arrived, ended


@pytest.fixture
def relay(shared_server):
    with (
        grpc.insecure_channel(shared_server.target) as channel,
        concurrent.futures.ThreadPoolExecutor(4) as threads,
    ):
        relay = Relay(channel)
        server = grpc.server(threads, [relay])
        relay.target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield relay
        server.stop(None)


@pytest.fixture(params=[sumac.Client, sumac.AsyncClient])
def call(request):
    """Calls one method of a new client, of either kind."""

    def call(target, method, *arguments, client_options=None, **options):
        async def run():
            async with sumac.AsyncClient(target, **client_options or {}) as client:
                return await getattr(client, method)(*arguments, **options)

        if request.param is sumac.AsyncClient:
            return asyncio.run(run())
        with sumac.Client(target, **client_options or {}) as client:
            return getattr(client, method)(*arguments, **options)

    return call


def test_both_clients_have_the_same_methods():
    blocking, asynchronous = (
        {name for name in dir(kind) if not name.startswith("_")}
        for kind in (sumac.Client, sumac.AsyncClient)
    )
    assert blocking == asynchronous >= {*sumac.KNOWN_OPS, "median"}


def test_the_package_has_the_servers_version(client):
    assert sumac.__version__ == client.info().version


def test_tasks_share_an_async_client(shared_server):
    async def run():
        async with sumac.AsyncClient(shared_server.target) as client:
            stored = await client.put("tasks", LARGE, overwrite=True)
            inputs = [LARGE, stored, *(LARGE[: i + 1] for i in range(30))]
            return await asyncio.gather(*(client.max(x, axis=1) for x in inputs))

    for result, rows in zip(asyncio.run(run()), [None, None, *range(1, 31)], strict=True):
        np.testing.assert_array_equal(result, LARGE[:rows, 1])


def test_threads_share_a_client_even_inside_a_loop(client):
    async def run():
        others = [asyncio.to_thread(client.sum, LARGE[i:]) for i in range(1, 6)]
        return [client.sum(LARGE), *await asyncio.gather(*others)]

    assert asyncio.run(run()) == [LARGE[i:].sum() for i in range(6)]


@pytest.mark.parametrize(
    ("x", "axis", "rpc"),
    [
        (LARGE[:10], 1, "Reduce"),
        (LARGE, None, "ReduceStream"),
        (np.zeros((200_000, 1), "i1"), 1, "ReduceStream"),
    ],
    ids=["small", "large_input", "large_result"],
)
def test_size_chooses_between_a_message_and_a_stream(call, relay, x, axis, rpc):
    np.testing.assert_array_equal(call(relay.target, "sum", x, axis), x.sum(axis))
    assert relay.calls == {rpc: 1}


def test_a_stream_that_is_refused_early_keeps_the_servers_message(call, shared_server):
    for _ in range(20):
        with pytest.raises(sumac.InvalidArgumentError, match="complex64 lacks") as raised:
            call(shared_server.target, "max", np.broadcast_to(np.complex64(0), 10**7))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.message) == (grpc.StatusCode.INVALID_ARGUMENT, str(raised.value))


@pytest.mark.parametrize("x", [[1], LARGE], ids=["message", "stream"])
def test_a_reduction_is_retried_while_the_server_is_unavailable(call, relay, x):
    relay.refuse(1, "shutting down")
    assert call(relay.target, "sum", x) == np.sum(x)
    assert relay.calls.total() == 2


def test_a_retry_sends_the_operands_again(call, relay):
    relay.refuse(1, "shutting down")
    assert call(relay.target, "abs_max", LARGE, minus=LARGE + 2) == 2
    assert relay.calls == {"ReduceStream": 2}


def test_retries_end(call, relay):
    relay.refuse(9, BUSY)
    with pytest.raises(sumac.UnavailableError, match=f"^{BUSY}$"):
        call(relay.target, "sum", [1], client_options={"retries": 1})
    assert relay.calls.total() == 2


def test_other_failures_are_not_retried(call, relay):
    relay.refuse(1, "lost", grpc.StatusCode.DATA_LOSS)
    with pytest.raises(sumac.SumacError, match="lost") as raised:
        call(relay.target, "sum", [1])
    assert raised.value.code == grpc.StatusCode.DATA_LOSS


@pytest.mark.parametrize("method", ["put", "delete"])
def test_a_change_is_retried_only_if_it_cannot_have_happened(call, relay, client, method):
    client.put("changed", [0], overwrite=True)
    options = {"x": [1], "overwrite": True} if method == "put" else {}
    relay.refuse(1, "Socket closed")
    with pytest.raises(sumac.UnavailableError, match=relay.target):
        call(relay.target, method, "changed", **options)
    relay.refuse(2, BUSY)
    call(relay.target, method, "changed", **options)
    left = [client.sum(tensor) for tensor in client.list_tensors() if tensor.name == "changed"]
    assert (left, relay.calls.total()) == ([1] if method == "put" else [], 3)


@pytest.mark.parametrize("x", [[1], LARGE], ids=["message", "stream"])
@pytest.mark.parametrize("options", [{"timeout": 0.05}, {"client_options": {"timeout": 0.05}}])
def test_a_timeout_ends_a_call(call, relay, x, options):
    relay.stall()
    with pytest.raises(sumac.DeadlineExceededError):
        call(relay.target, "sum", x, **options)


def test_a_timeout_ends_the_retries(call, tmp_path):
    options = {"retries": 10**9, "timeout": 0.1}
    with pytest.raises((sumac.UnavailableError, sumac.DeadlineExceededError)):
        call(f"unix:{tmp_path}/nobody", "sum", [1], client_options=options)


@pytest.mark.parametrize("x", [[1], LARGE], ids=["message", "stream"])
def test_cancelling_a_task_cancels_its_call(relay, x):
    arrived, ended = relay.stall()

    async def run():
        async with sumac.AsyncClient(relay.target, timeout=float("inf")) as client:
            task = asyncio.create_task(client.sum(x))
            assert await asyncio.to_thread(arrived.wait, 60)
            task.cancel()
            assert await asyncio.to_thread(ended.wait, 60)
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(run())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda replies: [], "is empty"),
        (lambda replies: replies[:-1], "bytes of sum"),
        (lambda replies: [*replies, replies[-1]], "too many bytes"),
        (
            lambda replies: [*replies, pb.ReduceStreamResponse(result_index=1).SerializeToString()],
            "did not announce",
        ),
    ],
)
def test_a_damaged_reply_is_no_result(relay, change, complaint):
    relay.change = change
    with sumac.Client(relay.target) as client, pytest.raises(sumac.SumacError, match=complaint):
        client.sum(LARGE, axis=1)


def test_progress_counts_both_directions(call, shared_server, capsys):
    seen = []
    result = call(shared_server.target, "sum", LARGE, 1, progress=seen.append)
    assert 0 < seen[0].sent < LARGE.nbytes
    assert seen == sorted(seen)
    assert seen[-1] == (LARGE.nbytes, LARGE.nbytes, result.nbytes, result.nbytes)
    call(shared_server.target, "put", "bar", LARGE, overwrite=True, progress=True)
    assert "100%" in capsys.readouterr().err


def test_a_failing_progress_function_cancels_its_put(call, shared_server, client):
    def fail_at_the_end(progress):
        if progress.sent == progress.to_send:
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        call(shared_server.target, "put", "never", LARGE, progress=fail_at_the_end)
    assert "never" not in [tensor.name for tensor in client.list_tensors()]


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(ValueError, match="the client is closed"):
        client.sum([1])


def test_replicas_share_calls_but_one_keeps_the_stored_tensors(serve, tmp_path):
    targets = []
    for i in range(2):
        (tmp_path / str(i)).mkdir()
        np.save(tmp_path / str(i) / "number.npy", [i])
        targets.append(serve(tmp_path / str(i)).target)
    with sumac.Client(f"ipv4:{','.join(targets)}", timeout=60) as client:
        number = client.file("number.npy")
        first = client.sum(number)
        assert any(client.sum(number) != first for _ in range(10_000))
        stored = client.put("x", [7])
        for _ in range(4):
            assert client.sum(stored) == client.sum([1], weights=stored) == 7
        for _ in range(4):
            assert client.batch([sumac.Request([8], "sum", minus=stored)]) == [{"sum": 1}]
        states = [client.partial([1], "sum", weights=stored) for _ in range(4)]
        assert client.finish(states) == {"sum": 28}


def test_mutual_tls_and_a_token(call, serve, tmp_path, certificates, monkeypatch):
    (tmp_path / "tokens").write_text("\n secret \r\nanother\n")
    target = serve(
        tmp_path,
        f"--tls-cert={certificates}/server.pem",
        f"--tls-key={certificates}/server.key",
        f"--tls-client-ca={certificates}/ca.pem",
        f"--token-file={tmp_path}/tokens",
    ).target
    tls = {
        "tls_ca": certificates / "ca.pem",
        "tls_cert": certificates / "client.pem",
        "tls_key": certificates / "client.key",
    }

    def total(x=(1, 2), **options):
        return call(target, "sum", x, client_options={"retries": 0, **options})

    monkeypatch.delenv("SUMAC_TOKEN", raising=False)
    assert total(LARGE, **tls, token="another", tls_server_name="sumac.test") == LARGE.sum()
    assert total(**tls, token_file=tmp_path / "tokens") == 3
    with pytest.raises(sumac.UnauthenticatedError, match="token_file="):
        total(**tls)
    with pytest.raises(sumac.UnauthenticatedError):
        total(**tls, token="wrong")
    monkeypatch.setenv("SUMAC_TOKEN", "secret")
    assert total(**tls) == 3
    for wrong in [
        {},
        {"tls_ca": tls["tls_ca"]},
        tls | {"tls_ca": certificates / "other" / "ca.pem"},
        tls | {"tls_server_name": "other.test"},
    ]:
        with pytest.raises(sumac.UnavailableError):
            total(**wrong)


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"tls_cert": __file__}, ValueError, "needs both"),
        ({"tls_ca": __file__}, ValueError, "not a PEM file"),
        ({"token": "a", "token_file": __file__}, ValueError, "set one"),
        ({"token_file": "/dev/null"}, ValueError, "holds no token"),
        ({"token": "a\nb"}, ValueError, "printable ASCII"),
        ({"retries": -1}, ValueError, "retries is -1"),
        ({"ssl": True}, TypeError, "no option 'ssl'"),
    ],
)
def test_bad_options_are_named(shared_server, options, error, complaint):
    with pytest.raises(error, match=complaint):
        sumac.Client(shared_server.target, **options)
