"""`sumac load` against real servers, and against one that tampers with their replies."""

import contextlib
import json
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import grpc
import pytest
from load_runs import SMALL, assert_adds_up, interrupt, loading, reduced_bytes
from protocol import connect, eventually, path_of, scrape
from sumac import _pb

MODES = ["unary", "stream", "batch", "stored"]
BRIEF = [*SMALL, "--duration=0.05"]


@pytest.fixture(scope="module")
def sumac(server_context, tmp_path_factory):
    with server_context(tmp_path_factory.mktemp("load")) as server:
        yield server


@contextlib.contextmanager
def tampering(server, tamper):
    """Passes calls on to `server`, and a reduction's replies through `tamper(replies, context)`."""
    replies_of = {
        path_of("Reduce"): _pb.ReduceResponse,
        path_of("ReduceStream"): _pb.ReduceStreamResponse,
        path_of("ReduceBatch"): _pb.ReduceBatchResponse,
    }

    class Handler(grpc.GenericRpcHandler):
        def service(self, call):
            def relay(requests, context):
                try:
                    replies = list(channel.stream_stream(call.method)(iter(list(requests)), 60))
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())
                if call.method in replies_of:
                    parsed = [replies_of[call.method].FromString(reply) for reply in replies]
                    replies = [reply.SerializeToString() for reply in tamper(parsed, context)]
                yield from replies

            return None if "Health" in call.method else grpc.stream_stream_rpc_method_handler(relay)

    with connect(server.target) as channel, ThreadPoolExecutor(8) as pool:
        proxy = grpc.server(pool, [Handler()])
        port = proxy.add_insecure_port("127.0.0.1:0")
        proxy.start()
        try:
            yield f"--target=127.0.0.1:{port}"
        finally:
            proxy.stop(None).wait()


@pytest.mark.parametrize("mode", MODES)
def test_figures_agree_with_the_servers_own(sumac, mode):
    # Three pieces of a stream, the last a short one.
    shape = ["--shape=600,1000", "--axes=1", "--inputs=2"]
    before = reduced_bytes(sumac)
    report = sumac.json("load", *shape, "--mode", mode, "--concurrency=2", "--duration=0.1")
    assert (report["errors"], report["wrong_answers"], report["failure"]) == (0, 0, None)
    assert_adds_up(report)
    sent = report["requests"] * report["settings"]["batch_size"] * 2_400_000
    eventually(lambda: reduced_bytes(sumac) == before + sent)
    assert report["elapsed_seconds"] >= 0.1
    assert report["bytes_per_second"] == pytest.approx(sent / report["elapsed_seconds"])
    assert report["requests_per_second"] * report["elapsed_seconds"] == pytest.approx(
        report["requests"]
    )
    latency = [report["latency_seconds"][name] for name in ["p50", "p90", "p99", "p999", "max"]]
    assert latency == sorted(latency)
    assert 0 < report["compute_seconds"]["max"] <= latency[-1]
    assert scrape(sumac)["sumac_stored_bytes"] == 0


def test_the_warm_up_is_sent_but_not_counted(sumac):
    before = reduced_bytes(sumac)
    report = sumac.json("load", *SMALL, "--rate=200", "--warmup=0.1", "--duration=0.2")
    assert report["requests"] == 40
    eventually(lambda: reduced_bytes(sumac) == before + 60 * 16 * 32 * 4)


def every_op_by_dtype(sumac):
    info = sumac.json("info")
    for dtype in info["dtypes"]:
        yield dtype, ["sum", "mean", "prod"] if "complex" in dtype else info["ops"]


def assert_right(sumac, *flags):
    report = sumac.json("load", "--mode=batch", "--inputs=4", "--batch-size=4", *flags)
    assert (report["errors"], report["wrong_answers"]) == (0, 0)


def test_right_answers_pass_for_every_op_and_dtype(sumac):
    for dtype, ops in every_op_by_dtype(sumac):
        # Values that suit a product are of another kind.
        for chosen in [[op for op in ops if op != "prod"], ["prod"]]:
            assert_right(
                sumac, *SMALL, "--duration=1ms", "--dtype", dtype, "--op", ",".join(chosen)
            )


@pytest.mark.long
@pytest.mark.parametrize("shape", ["--shape=3,40000", "--shape=5000,2,3"])
def test_right_answers_pass_for_each_op_alone(sumac, shape):
    for dtype, ops in every_op_by_dtype(sumac):
        for op in ops:
            assert_right(sumac, shape, "--axes=1", "--duration=1ms", "--dtype", dtype, "--op", op)


@pytest.mark.parametrize(
    "flags",
    [
        "--shape=[]",
        "--shape=0,3 --axes=0 --op=mean,max",
        "--shape=40,50 --skip-nan --op=std,argmin,count",
        "--shape=40,50 --dtype=int8 --quantization=0.05,-3 --op=mean,l2,any",
    ],
)
def test_right_answers_pass_for_unusual_requests(sumac, flags):
    assert_right(sumac, "--duration=1ms", *flags.split())


@pytest.mark.parametrize("mode", MODES)
def test_a_stale_answer_is_wrong(sumac, mode):
    earlier = []

    def stale(replies, _):
        earlier.append(replies)
        return earlier[-2:][0]

    flags = ["--op=max", "--mode", mode, "--rate=1000", "--duration=5ms", "--max-in-flight=1"]
    with tampering(sumac, stale) as target:
        ended = sumac.run("load", *SMALL, target, *flags, "--connections=1", "--json")
    report = json.loads(ended.stdout)
    assert ended.returncode == 1
    assert report["wrong_answers"] == report["status_codes"]["OK"] - 1 > 0
    assert "wrong answer" in ended.stderr and "max[" in ended.stderr
    assert scrape(sumac)["sumac_stored_bytes"] == 0


def test_one_wrong_bit_is_caught_after_right_answers_to_the_same_input(sumac):
    seen = []

    def spoil_the_third(replies, _):
        seen.append(None)
        if len(seen) == 3:
            data = bytearray(replies[0].results[0].data)
            data[-4] ^= 8
            replies[0].results[0].data = bytes(data)
        return replies

    flags = ["--inputs=1", "--rate=1000", "--duration=5ms", "--max-in-flight=1"]
    with tampering(sumac, spoil_the_third) as target:
        report = sumac.json("load", *SMALL, target, *flags, status=1)
    assert report["wrong_answers"] == 1
    assert "sum[15] is" in report["failure"]


def test_replies_of_the_wrong_form_are_wrong(sumac):
    def swap(replies, _):
        return [_pb.ReduceBatchResponse(items=reversed(replies[0].items))]

    def reshape(replies, _):
        replies[0].results[0].shape[:] = [4, 4]
        return replies

    for mode, tamper, words in [
        ("batch", swap, "sum["),
        ("batch", lambda r, _: [_pb.ReduceBatchResponse(items=r[0].items[1:])], "got 63 items"),
        ("unary", reshape, "[4, 4]"),
        ("stream", lambda replies, _: replies[:-1], "bytes"),
        ("stream", lambda replies, _: replies + replies[-1:], "belong to no result"),
        ("stream", lambda replies, _: [], "without a reply"),
    ]:
        with tampering(sumac, tamper) as target:
            report = sumac.json("load", *BRIEF, target, "--mode", mode, "--concurrency=1", status=1)
        assert report["wrong_answers"] == report["requests"]
        assert report["requests_per_second"] == 0
        assert words in report["failure"]


def test_errors_are_counted_by_code_and_held_to_the_limit(sumac):
    seen = []

    def refuse_every_fourth(replies, context):
        seen.append(None)
        if len(seen) % 4 == 0:
            context.abort(grpc.StatusCode.UNAVAILABLE, "busy <for now>")
        return replies

    with tampering(sumac, refuse_every_fourth) as target:
        flags = ["load", *SMALL, target, "--rate=1000", "--duration=8ms", "--max-in-flight=1"]
        report = sumac.json(*flags, "--max-error-rate=25%")
        assert report["status_codes"] == {"OK": 6, "UNAVAILABLE": 2}
        assert report["error_messages"] == {"UNAVAILABLE": "busy <for now>"}
        assert "--max-error-rate" in sumac.json(*flags, "--max-error-rate=0.2", status=1)["failure"]


def test_a_p99_over_the_limit_fails_and_is_still_reported(sumac):
    assert sumac.run("load", *BRIEF, "--max-p99=60").returncode == 0
    ended = sumac.run("load", *BRIEF, "--max-p99=1us")
    assert ended.returncode == 1
    assert ended.stderr.count("\n") == 1 and "over --max-p99 1 µs" in ended.stderr
    for words in ["p99.9", "server queue", "server compute", "#" * 50, sumac.target]:
        assert words in ended.stdout


def test_connections_are_separate(sumac):
    peers = set()

    def note_peer(replies, context):
        peers.add(context.peer())
        return replies

    with tampering(sumac, note_peer) as target:
        sumac.json("load", *SMALL, target, "--connections=5", "--rate=1000", "--duration=10ms")
    assert len(peers) == 5


def test_tls_and_tokens_are_used_on_every_connection(serve, tmp_path, certificates):
    tokens = tmp_path / "tokens"
    tokens.write_text("open-sesame\n")
    tls = [f"--tls-cert={certificates}/server.pem", f"--tls-key={certificates}/server.key"]
    server = serve(tmp_path, *tls, f"--token-file={tokens}")
    name = server.target.replace("127.0.0.1", "localhost")
    flags = ["load", *BRIEF, "--mode=stored", f"--target={name}", f"--tls-ca={certificates}/ca.pem"]
    assert server.json(*flags, f"--token-file={tokens}")["errors"] == 0
    assert "needs a token" in server.run(*flags).stderr


def test_a_sweep_reports_its_runs_in_json_and_on_one_page(sumac, tmp_path):
    def refuse_from_the_third_run(replies, context):
        seen.append(None)
        # Runs of 0.1 s at 50 and 100 a second come first, with 5 and 10 requests.
        if len(seen) > 15:
            context.abort(grpc.StatusCode.UNAVAILABLE, "<script>busy")
        return replies

    seen = []
    page = tmp_path / "report.html"
    flags = ["--sweep", "--rate=50", "--max-p99=60", "--duration=0.1", "--report", page]
    with tampering(sumac, refuse_from_the_third_run) as target:
        report = json.loads(sumac.run("load", *SMALL, target, *flags, "--json").stdout)
    runs = report["sweep"]["runs"]
    met = [run["offered_rate"] for run in runs if run["failure"] is None]
    assert report["sweep"]["highest_rate"] == max(met, default=None)
    assert all(rate <= 100 for rate in met)

    html = page.read_text()
    assert not re.search(r"<script|<link|src=|href=|url\(|@import|\bnan\b|\binf\b", html)
    plots = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", html)]
    by_title = {plot.get("aria-label"): plot for plot in plots}
    assert "Latency by percentile" in by_title
    timed = [run for run in runs if run["latency_seconds"]["p50"] is not None]
    points = sum(len({"p50", "p90", "p99"} - set(run["too_few_for"])) for run in timed)
    assert len(by_title["Latency against load"].findall(".//circle")) == points > 0


def test_a_test_in_which_nothing_succeeds_fails_and_has_no_latency(sumac, tmp_path):
    def refuse(_, context):
        context.abort(grpc.StatusCode.INTERNAL, "<script>")

    page = tmp_path / "report.html"
    with tampering(sumac, refuse) as target:
        report = sumac.json("load", *BRIEF, target, "--max-p99=1", "--report", page, status=1)
    assert "no request succeeded" in report["failure"]
    assert report["latency_seconds"]["p99"] is None
    assert "&lt;script&gt;" in page.read_text()
    assert not re.search(r"<script|\bnan\b", page.read_text())


def test_progress_is_drawn_on_a_terminal_only(server):
    assert server.run("load", *SMALL, "--duration=0.25").stderr == ""
    ours, theirs = pty.openpty()
    with loading(server, "--rate=100", stderr=theirs, TERM="xterm") as load:
        os.close(theirs)
        shown = b""
        while not re.search(rb"of 120 s, .*p99 .* 0 errors", shown):
            shown += os.read(ours, 4096)
        interrupt(load)
    os.close(ours)


def test_what_cannot_work_is_refused_with_a_remedy(serve, tmp_path):
    server = serve(tmp_path, "--max-message-size=1MiB", "--store-limit=1MiB")
    for flags, status, words in [
        ("--rate=5 --concurrency=2", 2, "give one of them"),
        ("--rate=0", 2, "--rate is 0"),
        ("--rate=nan", 2, "--rate"),
        ("--duration=0", 2, "--duration is 0"),
        ("--sweep", 2, "--max-p99"),
        ("--mode=fast", 2, "unary, stream, batch, stored"),
        ("--shape=3,-1", 2, "--shape"),
        ("--axes=2", 2, "axes"),
        ("--dtype=complex64 --op=max", 2, "complex64"),
        ("--max-error-rate=5", 2, "from 0 to 1"),
        ("--batch-size=4", 2, "--mode batch"),
        ("--device=cuda", 1, "no usable GPU"),
        ("--shape=1024,1024", 1, "--mode stream"),
        ("--shape=1000000,1000000,1000 --mode=stream", 1, "smaller shape"),
        ("--shape=100000 --inputs=3 --mode=stored", 1, "cannot store"),
        (f"--report={tmp_path}/missing/report.html", 1, "cannot write --report"),
        (f"--target={server.target},unix:{tmp_path}/none", 1, "cannot reach"),
    ]:
        ended = server.run("load", *flags.split())
        assert (ended.returncode, ended.stdout) == (status, ""), flags
        assert words in ended.stderr and ended.stderr.count("\n") == 1, ended.stderr
    assert scrape(server)["sumac_stored_bytes"] == 0
