"""The chart, installed with Helm into a real API server that has its controllers."""

import json
import re

import pytest
from cluster import Cluster
from deployment import BIN, DEPLOY, ROOT, eventually, run
from kubelet import Pod, secret_files

pytestmark = pytest.mark.long

EVERYTHING = [
    "replicas=3,tls.mutual=true,tls.extraNames={sumac.test},tls.extraAddresses={192.0.2.1}",
    "gpu.count=1,tolerations[0].operator=Exists,nodeSelector.pool=gpu,data.existingClaim=models",
    "monitoring.enabled=true,monitoring.labels.release=watch,service.type=LoadBalancer",
    "service.annotations.a=b,podLabels.c=d,podAnnotations.e=f,image.pullSecrets={registry}",
    "flags.threads=4,env[0].name=A,env[0].value=b,disruptionBudget.maxUnavailable=50%",
    "priorityClassName=system-cluster-critical,listenAddress=[::]",
]
CONFIGURATIONS = {
    "defaults": ("sumac", [], 1),
    "everything": ("sumac", EVERYTHING, 3),
    "plain": ("a.b", ["tls.enabled=false,tokens.enabled=false,disruptionBudget.enabled=false"], 1),
    "existing": ("b", ["tls.existingSecret=a,tokens.existingSecret=b,data.volume.csi.driver=c"], 1),
    "longest-name": (
        "x" * 53,
        ["tls.mutual=true,monitoring.enabled=true,autoscaling.enabled=true"],
        1,
    ),
}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def cluster(control_plane):
    control_plane.enter_new_namespace()
    return control_plane


def secrets_of(cluster):
    return {
        name.removeprefix("Secret/sumac-"): secret_files(secret)
        for name, secret in cluster.get("secrets").items()
        if name.startswith("Secret/sumac-")
    }


@pytest.mark.parametrize(
    ("release", "settings", "replicas"), CONFIGURATIONS.values(), ids=CONFIGURATIONS
)
def test_the_chart_is_accepted_and_its_pods_are_admitted(cluster, release, settings, replicas):
    cluster.install(*settings, release=release)
    # Helm lets a misspelt field pass.
    manifest = run("helm", "get", "manifest", release, env=cluster.env)
    strictly = ["--validate=strict", "--dry-run=server", "--warnings-as-errors"]
    cluster.kubectl("apply", "--server-side", *strictly, "--filename=-", stdin=manifest)

    eventually(lambda: len(cluster.get("pods")) == replicas, "the pods")
    services = {each["metadata"]["name"]: each["spec"] for each in cluster.get("services").values()}
    for pod in cluster.get("pods").values():
        # These two give a pod its DNS name.
        assert pod["spec"]["hostname"] == pod["metadata"]["name"]
        assert services[pod["spec"]["subdomain"]]["clusterIP"] == "None"
        ports = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
        for service in services.values():
            assert service["selector"].items() <= pod["metadata"]["labels"].items()
            assert {port["targetPort"] for port in service["ports"]} <= ports
    for name in cluster.get("pdb"):
        cluster.kubectl("wait", name, f"--for=jsonpath={{.status.expectedPods}}={replicas}")


def test_upgrades_keep_secrets_and_renew_a_certificate_only_for_a_reason(cluster):
    def changed_by(*settings):
        before = secrets_of(cluster)
        cluster.install(*settings)
        return {name for name, files in secrets_of(cluster).items() if files != before.get(name)}

    assert changed_by() == {"ca", "tls", "tokens"}
    assert changed_by("replicas=2") == set()
    assert changed_by("tls.mutual=true") == {"client"}
    settings = ["tls.mutual=true", "tls.extraNames={sumac.test}"]
    assert changed_by(*settings) == {"tls"}
    # As if Helm had issued it long ago.
    aged = cluster.get("secrets")["Secret/sumac-client"]
    aged["metadata"]["annotations"]["sumac/renew-at"] = "1"
    as_helm = ["--server-side", "--field-manager=helm", "--filename=-"]
    cluster.kubectl("apply", *as_helm, stdin=json.dumps(aged))
    assert changed_by(*settings) == {"client"}
    cluster.kubectl("delete", "secret", "sumac-ca")
    assert changed_by(*settings) == {"ca", "tls", "client"}


def test_upgrades_under_the_autoscaler_keep_the_replicas_that_run(cluster):
    def replicas_after(*settings):
        cluster.install(*settings)
        return cluster.get("statefulsets")["StatefulSet/sumac"]["spec"]["replicas"]

    assert replicas_after("replicas=3") == 3
    assert replicas_after("autoscaling.enabled=true") == 3
    # As the autoscaler would.
    cluster.kubectl("scale", "statefulset/sumac", "--replicas=5")
    assert replicas_after("autoscaling.enabled=true", "podLabels.a=b") == 5


@pytest.mark.parametrize("mutual", ["false", "true"])
def test_the_notes_lead_to_an_answer_after_an_upgrade(cluster, tmp_path, mutual):
    cluster.install()
    notes = cluster.install(f"tls.mutual={mutual}")
    commands = re.findall(r"^  ((?:kubectl|export|sumac) .*[^&\n])$", notes, re.MULTILINE)
    with Pod(cluster.get("statefulsets,secrets"), tmp_path) as pod:
        assert pod.probes() == [True] * 3
        # In place of the port-forward.
        env = {"SUMAC_TARGET": pod.addresses["grpc"], "PATH": f"{BIN}:{cluster.env['PATH']}"}
        script = "\n".join(commands) + " --json"
        info = run("bash", "-eo", "pipefail", "-c", script, env=cluster.env | env, cwd=tmp_path)
        assert json.loads(info)["threads"] > 0


def test_the_manuals_commands_work(cluster, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/docs")
    from manual import examples_of

    examples = examples_of("docs/deployment.md")
    script = "".join(each.code for each in examples if "test_the_manuals" in each.tested_by)
    (tmp_path / "deploy").symlink_to(DEPLOY)
    run("bash", "-eo", "pipefail", "-c", script, env=cluster.env, cwd=tmp_path)
    # The rotation left two tokens, and a later upgrade keeps both.
    cluster.install()
    assert len(set(secrets_of(cluster)["tokens"]["tokens"].split())) == 2
