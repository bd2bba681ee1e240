"""The alerts and the dashboard, against promtool and against a Prometheus that scrapes servers."""

import contextlib
import http.client
import itertools
import json
import math
import re
import shutil
import threading
import urllib.parse
from pathlib import Path

import grpc
import pytest
import yaml
from deployment import CHART, DEPLOY, ROOT, Daemon, Server, eventually, prometheus_program, run

RULE_TESTS = Path(__file__).parent / "alerts_test.yml"
RULES = CHART / "files/alerts.yml"
ALERTS = {
    rule["alert"]: rule["expr"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
PANELS = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}

# Queries that can have no data here. Each is tried with a like series in place of its own.
EXPLAINED = {
    # Only a server with a GPU has these series.
    "GPUs up A": ("sumac_gpu_up", "sumac_build_info"),
    "Stored on GPUs A": ("sumac_gpu_stored_bytes", "sumac_stored_bytes"),
    "SumacGpuDown": ("sumac_gpu_up", "sumac_build_info"),
    # No request is known to cause one.
    "SumacInternalErrors": ("INTERNAL", "UNAUTHENTICATED"),
}


class Prometheus(Daemon):
    """With the configuration of the Compose file, but other targets and a faster clock."""

    def __init__(self, folder, servers):
        config = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(RULES)]
        targets = [server.addresses["metrics"] for server in servers]
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        super().__init__(
            prometheus_program("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            "--web.listen-address=127.0.0.1:0",
        )

    def get(self, path, **parameters):
        self.says("Server is ready")
        address = self.says(r'"Listening on".* address=(127.0.0.1:\d+)')[1]
        with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", reply
        return reply["data"]

    def values(self, query):
        """Those that are numbers, with Grafana's variables at their defaults."""
        for variable in DASHBOARD["templating"]["list"]:
            if "allValue" in variable:
                query = query.replace(f"${variable['name']}", variable["allValue"])
        query = query.replace("$__rate_interval", "30m")
        values = [float(each["value"][1]) for each in self.get("query", query=query)["result"]]
        return [value for value in values if math.isfinite(value)]

    def await_data(self, query):
        """Not at once, since a scrape that times out hides its series until the next."""
        self.wait_until(lambda: self.values(query), f"data for {query}")

    def raised(self):
        return {alert["labels"]["alertname"] for alert in self.get("alerts")["alerts"]}


def trouble(server):
    """Ends calls with the codes that the alerts look for. Gives whether it brought about each."""
    assert "UNAUTHENTICATED" in server.sumac("info").stderr
    # Callers that send nothing, where one may be read and none may wait.
    done = threading.Event()
    with grpc.insecure_channel(server.addresses["grpc"]) as channel:
        put = channel.stream_unary("/sumac.v1.ReducerService/PutTensor")
        token = [("authorization", "Bearer secret")]
        calls = [put.future(iter(done.wait, True), metadata=token) for _ in range(4)]
        codes = {call.code() for call in calls}
        done.set()
    return codes == {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Prometheus, a server that has been under load, and one that has been in trouble."""
    prometheus_program("prometheus")
    folder = tmp_path_factory.mktemp("watched")
    (folder / "tokens").write_text("secret")
    run(shutil.copy(DEPLOY / "make-credentials.sh", folder))
    keys = folder / "credentials/server"
    common = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--cuda=off"]
    tight = ["--memory-limit=16MiB", "--max-waiting-calls=0", "--stream-idle-timeout=0.3"]
    with (
        Server(*common, f"--tls-cert={keys}/tls.crt", f"--tls-key={keys}/tls.key") as loaded,
        Server(*common, *tight, f"--token-file={folder}/tokens") as troubled,
        Prometheus(folder, [loaded, troubled]) as prometheus,
    ):
        calls = 0
        # Twice, since a rate needs a sample of each series from before its rise.
        for _ in range(2):
            for mode in ("unary", "batch"):
                load = ["load", "--op=sum", "--shape=64,64", f"--mode={mode}", "--rate=30"]
                load += [f"--tls-ca={keys}/ca.crt", "--duration=0.3", "--warmup=0", "--json"]
                ended = loaded.sumac(*load)
                assert ended.returncode == 0, ended.stderr
                calls += json.loads(ended.stdout)["requests"] if mode == "unary" else 0
            eventually(lambda: trouble(troubled), "a busy server")
            [now] = prometheus.values("vector(time())")
            prometheus.await_data(f"count(timestamp(sumac_build_info) > {now}) == 2")
        prometheus.await_data(f'sum(sumac_requests_total{{method="Reduce"}}) >= {calls} > 0')
        yield prometheus, loaded, troubled


def test_promtool_passes_a_test_of_every_rule():
    run(prometheus_program("promtool"), "check", "rules", "--lint-fatal", RULES)
    run(prometheus_program("promtool"), "test", "rules", RULE_TESTS)
    checks = [
        c for t in yaml.safe_load(RULE_TESTS.read_text())["tests"] for c in t["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == ALERTS.keys()


def test_the_manual_lists_every_alert():
    assert set(re.findall(r"`(Sumac\w+)`", (ROOT / "docs/deployment.md").read_text())) == {*ALERTS}


def test_every_selector_keeps_to_its_deployment():
    selector = r"\b(?:sumac_\w+|up)\b(\{.*?\})?"
    for query in ALERTS.values():
        assert all('job="sumac"' in labels for labels in re.findall(selector, query))
    for query in PANELS.values():
        assert all('job=~"$job"' in labels for labels in re.findall(selector, query))


def test_panels_fit_the_grid_without_overlap():
    cells = [
        cell
        for x, y, w, h in (map(panel["gridPos"].get, "xywh") for panel in DASHBOARD["panels"])
        for cell in itertools.product(range(x, x + w), range(y, y + h))
    ]
    assert len(set(cells)) == len(cells) and max(cells)[0] == 23
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])


def test_every_query_has_data_or_is_explained(watched):
    prometheus, *_ = watched
    # Without its threshold, an alert gives the value that it watches.
    unconditional = {
        name: re.sub(r" ([<>]|==) [\d.]+", "", query) for name, query in ALERTS.items()
    }
    queries = PANELS | unconditional
    source = (ROOT / "server/telemetry/metrics.cc").read_text()
    for name, (missing, like) in EXPLAINED.items():
        assert not prometheus.values(queries[name])
        assert missing.isupper() or f'"{missing}"' in source
        queries[name] = queries[name].replace(missing, like)
    for query in queries.values():
        prometheus.await_data(query)


def test_every_label_of_a_legend_or_a_variable_exists(watched):
    prometheus, *_ = watched
    used = set(re.findall(r"\{\{(\w+)\}\}|label_values\(.*?, (\w+)\)\"", json.dumps(DASHBOARD)))
    # Kubernetes adds the one, and a GPU the other.
    assert {a or b for a, b in used} - set(prometheus.get("labels")) == {"namespace", "gpu"}


def test_servers_that_die_raise_their_alerts(watched):
    prometheus, loaded, troubled = watched
    loaded.process.kill()
    eventually(lambda: "SumacReplicaDown" in prometheus.raised(), "SumacReplicaDown")
    troubled.process.kill()
    eventually(lambda: "SumacDown" in prometheus.raised(), "SumacDown")
    [group] = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
