"""The Helm chart as rendered, and the server as its pod would start it."""

import base64
import json

import numpy as np
import pytest
import yaml
from deployment import CHART, VERSION, attempt, eventually, render, run, set_flags, tools
from kubelet import Pod, pod_spec, secret_files

PLAIN = ["tls.enabled=false", "tokens.enabled=false"]


def container_of(objects):
    return pod_spec(objects)["containers"][0]


def caller_flags(objects, folder):
    """For the command line, by what each proves: the generated credentials, written to files."""
    folder.mkdir()
    for secret in ("Secret/sumac-tls", "Secret/sumac-tokens", "Secret/sumac-client"):
        for name, content in secret_files(objects[secret]).items():
            (folder / name).write_bytes(content)
    return {
        "ca": [f"--tls-ca={folder}/ca.crt"],
        "certificate": [f"--tls-cert={folder}/tls.crt", f"--tls-key={folder}/tls.key"],
        "token": [f"--token-file={folder}/tokens"],
    }


def joined(flags, without=None):
    return [flag for name in flags if name != without for flag in flags[name]]


@pytest.mark.parametrize(
    "settings", [[], ["tls.mutual=true,monitoring.enabled=true,autoscaling.enabled=true"], PLAIN]
)
def test_helm_lint_passes(settings):
    run(tools("deploy") / "helm", "lint", "--strict", CHART, *set_flags(settings))


def test_the_image_is_this_version():
    assert container_of(render())["image"] == f"sumac:{VERSION}"
    assert container_of(render("image.tag=20260301"))["image"] == "sumac:20260301"


def test_a_gpu_is_reserved_and_required():
    container = container_of(render("gpu.count=2"))
    assert container["image"] == f"sumac:{VERSION}-cuda"
    assert container["resources"]["limits"] == {"cpu": "2", "memory": "2Gi", "nvidia.com/gpu": "2"}
    assert "--cuda=required" in container["args"]


@pytest.mark.parametrize(("setting", "seconds"), [("timeout=600", 610), ("gracePeriod=26", 26)])
def test_the_grace_period_outlasts_the_drain(setting, seconds):
    assert pod_spec(render(f"drain.{setting}"))["terminationGracePeriodSeconds"] == seconds


def test_mounts_get_their_endpoint_and_their_secret():
    objects = render(
        "mounts.archive=s3://bucket/era5,mounts.web=http://127.0.0.1:9/data",
        "s3.endpoint=http://127.0.0.1:9,s3.existingSecret=keys",
        "env[0].name=AWS_PROFILE,env[0].value=reader",
    )
    container = container_of(objects)
    assert [flag for flag in container["args"] if flag.startswith("--mount")] == [
        "--mount=archive=s3://bucket/era5",
        "--mount=web=http://127.0.0.1:9/data",
    ]
    assert {each["name"]: each["value"] for each in container["env"]} == {
        "AWS_SHARED_CREDENTIALS_FILE": "/etc/sumac/s3/credentials",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "AWS_PROFILE": "reader",
    }
    assert {"name": "s3", "mountPath": "/etc/sumac/s3", "readOnly": True} in container[
        "volumeMounts"
    ]
    volumes = {each["name"]: each["secret"] for each in pod_spec(objects)["volumes"]}
    assert volumes["s3"]["secretName"] == "keys"
    assert "env" not in container_of(render())


def test_the_autoscaler_alone_sets_the_replicas():
    assert render("replicas=3")["StatefulSet/sumac"]["spec"]["replicas"] == 3
    assert "replicas" not in render("autoscaling.enabled=true")["StatefulSet/sumac"]["spec"]


@pytest.mark.parametrize(("before", "kept"), [(5, 5), (1, 2)])
def test_an_upgrade_that_cannot_see_the_cluster_turns_the_autoscaler_on_without_a_drop(
    before, kept
):
    objects = render(f"replicas={before},autoscaling.enabled=true", flags=["--is-upgrade"])
    assert objects["StatefulSet/sumac"]["spec"]["replicas"] == kept


def test_callers_get_time_to_find_a_new_replica_before_the_next_stops():
    # CoreDNS keeps an answer for 30 seconds.
    assert render()["StatefulSet/sumac"]["spec"]["minReadySeconds"] > 30
    assert render("minReadySeconds=3")["StatefulSet/sumac"]["spec"]["minReadySeconds"] == 3


@pytest.mark.parametrize(("settings", "protocol"), [([], "tls"), (PLAIN, "grpc")])
def test_a_mesh_is_told_whether_the_port_speaks_tls(settings, protocol):
    objects = render(*settings)
    for service in "Service/sumac", "Service/sumac-headless":
        port = objects[service]["spec"]["ports"][0]
        assert (port["name"], port["appProtocol"]) == ("grpc", protocol)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("drain.gracePeriod=25", "drain.gracePeriod is 25"),
        ("flags.drain-timeout=99", "use drain.timeout"),
        ("tls.enabled=false,tls.mutual=true", "tls.enabled is false"),
        ("tls.clientCaSecret=callers", "set tls.mutual=true"),
        ("tokens.enabled=false,tokens.existingSecret=mine", "tokens.enabled is false"),
        ("data.existingClaim=a,data.volume.csi.driver=b", "one data root"),
        ("autoscaling.enabled=true,autoscaling.minReplicas=11", "minReplicas is 11"),
        ("tls.mutal=true", "mutal"),
        ("replicas=-1", "replicas"),
    ],
)
def test_a_bad_value_is_refused(setting, complaint):
    ended = attempt(tools("deploy") / "helm", "template", CHART, f"--set={setting}")
    assert ended.returncode != 0
    assert complaint in ended.stderr


def test_monitoring_holds_the_one_dashboard_and_watches_its_own_release_alone():
    objects = render("monitoring.enabled=true", release="blue", namespace="lab")
    dashboard = objects["ConfigMap/blue-sumac-dashboard"]["data"]["sumac.json"]
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())

    rules = (CHART / "files/alerts.yml").read_text()
    ours = rules.replace('job="sumac"', 'job="blue-sumac", namespace="lab"')
    assert objects["PrometheusRule/blue-sumac"]["spec"] == yaml.safe_load(ours)

    monitor = objects["ServiceMonitor/blue-sumac"]["spec"]
    [endpoint] = monitor["endpoints"]
    [service] = [
        each
        for each in objects.values()
        if monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
    ]
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    [job] = [each for each in endpoint["relabelings"] if each["targetLabel"] == "job"]
    assert job["replacement"] == "blue-sumac"


def test_a_plain_pod_serves_its_volume_and_takes_its_settings(tmp_path):
    variable = "env[0].name=SUMAC_MEMORY_LIMIT,env[0].value=300MiB"
    flags = "flags.threads=3,flags.max-waiting-calls=1000000"
    with Pod(render(*PLAIN, "data.existingClaim=models", flags, variable), tmp_path) as pod:
        np.save(tmp_path / "data/x.npy", np.arange(5))
        assert pod.probes() == [True] * 3
        assert pod.sumac("reduce", "--remote", "x.npy", "--op=sum").stdout == "10\n"
        assert pod.says('"threads":3,') and pod.says(f'"memory_limit":{300 << 20},')
        ports = {port["containerPort"]: port["name"] for port in pod.container["ports"]}
        assert ports == pod.listeners


def test_a_pod_is_protected_by_default_and_leaves_before_it_stops_serving(tmp_path):
    objects = render("drain.delay=600")
    (tmp_path / "ca.crt").write_bytes(secret_files(objects["Secret/sumac-tls"])["ca.crt"])
    tls = f"--tls-ca={tmp_path}/ca.crt"
    token = f"--token={secret_files(objects['Secret/sumac-tokens'])['tokens'].decode()}"
    with Pod(objects, tmp_path) as pod:
        assert pod.probes() == [True] * 3
        assert not pod.sums(token)
        assert "UNAUTHENTICATED" in pod.sumac("info", tls).stderr
        for name in ("sumac", "sumac-headless.default.svc", "sumac-7.sumac-headless.default"):
            assert pod.sums(tls, token, f"--tls-server-name={name}")
        assert pod.sums(tls, token, "--tls-server-name=sumac-0.sumac-headless.default.svc")
        assert not pod.sums(tls, token, "--tls-server-name=sumac.other.svc")

        pod.process.terminate()
        eventually(lambda: not pod.probe("readinessProbe"), "readiness to fail")
        assert pod.sums(tls, token)


def test_probes_pass_under_mutual_tls_and_new_secrets_reach_the_server(tmp_path):
    # With no cluster to look in, each rendering makes a new CA and token.
    old, new = render("tls.mutual=true"), render("tls.mutual=true")
    old_flags, new_flags = caller_flags(old, tmp_path / "old"), caller_flags(new, tmp_path / "new")
    with Pod(old, tmp_path) as pod:
        assert pod.probes() == [True] * 3
        assert pod.sums(*joined(old_flags))
        assert not pod.sums(*joined(old_flags, without="certificate"))

        pod.update_volumes(new)
        eventually(lambda: pod.sums(*joined(new_flags)), "the new secrets to be taken up")
        for name, flags in old_flags.items():
            assert not pod.sums(*joined(new_flags, without=name), *flags)
        assert pod.probes() == [True] * 3


def test_existing_secrets_are_used_and_none_is_made(tmp_path):
    objects = render(
        "tls.existingSecret=ours,tls.mutual=true,tls.clientCaSecret=callers",
        "tokens.existingSecret=keys,tokens.key=list.txt",
    )
    assert not [name for name in objects if name.startswith("Secret/")]

    ours, theirs = render("tls.mutual=true"), render("tls.mutual=true")
    objects["Secret/ours"] = ours["Secret/sumac-tls"]
    objects["Secret/callers"] = theirs["Secret/sumac-tls"]
    objects["Secret/keys"] = {"kind": "Secret", "data": {"list.txt": base64.b64encode(b"a1\nb2\n")}}
    our, their = caller_flags(ours, tmp_path / "ours"), caller_flags(theirs, tmp_path / "theirs")
    with Pod(objects, tmp_path) as pod:
        assert pod.probes() == [True] * 3
        assert pod.sums(*our["ca"], *their["certificate"], "--token=b2")
        assert not pod.sums(*our["ca"], *our["certificate"], "--token=b2")


def test_a_secret_of_callers_takes_the_place_of_the_tokens(tmp_path):
    objects = render("tls.enabled=false,callers.existingSecret=teams")
    assert not [name for name in objects if name.startswith("Secret/")]
    callers = b"""{"callers": [{"name": "a", "token": "a1"},
        {"name": "b", "token": "b2", "contribute_only": true}]}"""
    objects["Secret/teams"] = {
        "kind": "Secret",
        "data": {"callers.json": base64.b64encode(callers)},
    }
    with Pod(objects, tmp_path) as pod:
        assert pod.sums("--token=a1")
        assert not pod.sums("--token=b2")
