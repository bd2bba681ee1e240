"""The Compose files as Compose reads them, and their commands run without containers."""

import json
import shutil
import stat
from pathlib import Path

import pytest
import yaml
from deployment import BIN, DEPLOY, Server, attempt, eventually, run, tools

FILES = ["compose.yaml", "compose.secure.yaml"]


@pytest.fixture
def deploy(tmp_path):
    """A copy of the folder, without credentials or variables that the user may have there."""
    skipped = shutil.ignore_patterns("credentials", ".env")
    return shutil.copytree(DEPLOY, tmp_path / "a checkout" / "deploy", ignore=skipped)


def services_of(deploy, files, **variables):
    command = [tools("deploy") / "docker-compose", *(f"--file={deploy / name}" for name in files)]
    config = run(*command, "--profile=load", "config", "--format=json", env=variables)
    return json.loads(config)["services"]


def on_host(service, text):
    """`text`, with paths in the service's container made those of the host."""
    for volume in service.get("volumes", []):
        if volume["type"] == "bind" and volume["target"] in text:
            return text.replace(volume["target"], volume["source"])
    return text


def start_server(service):
    variables = {name: on_host(service, value) for name, value in service["environment"].items()}
    return Server("--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", env=variables)


def test_every_service_is_confined_and_published_on_loopback_alone(deploy):
    services = services_of(deploy, FILES)
    assert [name for name in services if "profiles" in services[name]] == ["load"]
    published = {
        (name, port["host_ip"], port["published"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {
        ("server", "127.0.0.1", "50051"),
        ("prometheus", "127.0.0.1", "9090"),
        ("grafana", "127.0.0.1", "3000"),
    }
    for service in services.values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert all(each["read_only"] for each in service["volumes"] if each["type"] == "bind")


def test_mounts_are_passed_on_and_keys_only_when_asked_for(deploy):
    given = {"SUMAC_MOUNT": "a=s3://b\nc=s3://d", "AWS_ACCESS_KEY_ID": "testkey"}
    plain, with_keys = (
        services_of(deploy, files, **given)["server"]["environment"]
        for files in (FILES[:1], [FILES[0], "compose.s3.yaml"])
    )
    assert plain["SUMAC_MOUNT"] == given["SUMAC_MOUNT"]
    assert "AWS_ACCESS_KEY_ID" not in plain
    assert given.items() <= with_keys.items()


def test_grafana_is_led_to_the_dashboard_and_prometheus_to_the_rules(deploy):
    services = services_of(deploy, FILES[:1])
    grafana, prometheus = services["grafana"], services["prometheus"]

    def read(service, path):
        return yaml.safe_load(Path(on_host(service, path)).read_text())

    [provider] = read(grafana, "/etc/grafana/provisioning/dashboards/sumac.yml")["providers"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert str(Path(home).parent) == provider["options"]["path"]
    assert read(grafana, home)["title"] == "Sumac"

    config = read(prometheus, "/etc/prometheus/prometheus.yml")
    assert read(prometheus, f"/etc/prometheus/{config['rule_files'][0]}")["groups"]
    [source] = read(grafana, "/etc/grafana/provisioning/datasources/sumac.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{prometheus['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]


@pytest.mark.parametrize(
    ("files", "mutual"),
    [(FILES[:1], ""), (FILES, ""), (FILES, "1")],
    ids=["plain", "tls", "mutual"],
)
def test_the_load_tester_gets_answers_from_the_server(deploy, tmp_path, files, mutual):
    run(deploy / "make-credentials.sh")
    services = services_of(deploy, files, SUMAC_DATA=str(tmp_path), SUMAC_MUTUAL_TLS=mutual)
    load = services["load"]
    program, *arguments = [on_host(load, word) for word in load["entrypoint"] + load["command"]]
    arguments = [word for word in arguments if not word.startswith("--duration=")]
    with start_server(services["server"]) as server:
        arguments += ["--duration=0.2", "--warmup=0", f"--target={server.addresses['grpc']}"]
        report = json.loads(run(BIN / program, *arguments, "--json"))
        assert report["requests"] > 0 and report["errors"] == 0

        client = deploy / "credentials/client"
        tls, token = f"--tls-ca={client}/ca.crt", f"--token-file={client}/token"
        assert server.sums() == (files != FILES)
        assert not server.sums(tls)
        name = load["environment"]["SUMAC_TARGET"].split(":")[0]
        assert server.sums(tls, token, f"--tls-server-name={name}") == (
            files == FILES and not mutual
        )


def test_credentials_are_private_and_renewed_under_a_running_server(deploy, tmp_path):
    run(deploy / "make-credentials.sh")
    assert stat.S_IMODE((deploy / "credentials").stat().st_mode) == 0o700
    client = shutil.copytree(deploy / "credentials/client", tmp_path / "client")
    flags = [f"--tls-ca={client}/ca.crt", f"--token-file={client}/token"]
    with start_server(services_of(deploy, FILES, SUMAC_DATA=str(tmp_path))["server"]) as server:
        assert not server.sums(*flags, "--tls-server-name=sumac.test")
        run(deploy / "make-credentials.sh", "sumac.test")
        eventually(lambda: server.sums(*flags, "--tls-server-name=sumac.test"), "the new name")

        for name in ("--help", "a,b", "999.0.0.1"):
            refused = attempt(deploy / "make-credentials.sh", name)
            assert refused.returncode == 1 and name in refused.stderr
        assert server.sums(*flags, "--tls-server-name=sumac.test")
