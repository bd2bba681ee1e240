"""Runs `sumac load` in the background, while a test does something to its servers."""

import contextlib
import json
import re
import signal
import subprocess

from protocol import eventually, scrape

SMALL = ["--shape=16,32", "--axes=1"]


def reduced_bytes(server):
    return sum(v for k, v in scrape(server).items() if k.startswith("sumac_input_bytes_total"))


def wait_for_traffic(server):
    def answered():
        series = scrape(server).items()
        return sum(v for k, v in series if re.match(r'sumac_requests_total(?=.*"OK").*"Reduce', k))

    before = answered()
    eventually(lambda: answered() > before)


@contextlib.contextmanager
def loading(server, *flags, shape=SMALL, stderr=None, **environment):
    """A load test that goes on until `interrupt`, once its requests have reached `server`."""
    command = [server.program, "load", *shape, "--duration=120", "--json", *flags]
    environment = server.environment | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=environment) as load:
        try:
            wait_for_traffic(server)
            yield load
        finally:
            load.kill()


def interrupt(load):
    load.send_signal(signal.SIGINT)
    report = json.loads(load.communicate(timeout=60)[0])
    assert load.returncode == 130, report["failure"]
    assert report["interrupted"]
    assert_adds_up(report)
    return report


def assert_adds_up(report):
    by_replica = sum(replica["requests"] for replica in report["replicas"].values())
    assert report["requests"] == by_replica + report["unreached"]
    assert report["requests"] == sum(report["status_codes"].values())
    assert report["requests"] == report["errors"] + report["status_codes"].get("OK", 0)
