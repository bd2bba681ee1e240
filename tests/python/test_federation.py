"""Federated averaging by many processes, some of which misbehave."""

import itertools
import multiprocessing
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import sumac
from huggingface_hub import hf_hub_download
from protocol import eventually, scrape
from safetensors.numpy import load_file, save_file

AT_ONCE = 5


def update_of(model, site):
    return {name: x * x.dtype.type(1 + site % 7) + x.dtype.type(site) for name, x in model.items()}


def send(target, path, site, fault, barrier):
    def die(progress):
        if progress.sent > progress.to_send // 3:
            os.kill(os.getpid(), signal.SIGKILL)

    def await_the_others(progress):
        nonlocal barrier
        if barrier and progress.sent == progress.to_send:
            barrier.wait(120)
            barrier = None

    update = update_of(load_file(path), site)
    if fault == "bad":
        last = max(update, key=lambda name: update[name].size)
        update[last] = update.pop(last)[1:]
    total = sumac.Client(target).open_accumulator("round")
    try:
        progress = die if fault == "killed" else await_the_others
        counted = total.add(update, weight=site + 1, id=f"site-{site}", progress=progress)
    except sumac.InvalidArgumentError:
        os._exit(2)
    os._exit(0 if counted else 1)


def run_round(server, path, senders):
    """Gives the server's peak, in bytes."""
    faults = {5: "killed", 6: "bad", 7: "killed"}
    plan = [(site, faults.get(site)) for site in range(senders - 2)] + [(1, None), (5, None)]
    sites = [site for site in range(senders - 2) if site not in (6, 7)]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    endings = []
    with sumac.Client(server.target) as client:
        total = client.accumulator("round", "mean", axis=())
        # The last two have a wave of their own, or a retry could overtake its first try.
        for start, end in itertools.pairwise([*range(0, senders - 2, AT_ONCE), -2, None]):
            # The peak follows the senders in flight, so every round begins with the most.
            barrier = context.Barrier(AT_ONCE) if start == 0 else None
            wave = [
                context.Process(target=send, args=(server.target, path, *each, barrier))
                for each in plan[start:end]
            ]
            for process in wave:
                process.start()
            for process in wave:
                process.join(300)
                endings.append(process.exitcode)
        result = total.result()
    expected = [{None: 0, "bad": 2, "killed": -signal.SIGKILL}[fault] for _, fault in plan]
    assert endings == [*expected[:-2], 1, 0]
    assert result.ids == sorted(f"site-{site}" for site in sites)
    assert result.total_weight == sum(sites) + len(sites)
    for name, x in load_file(path).items():
        terms = ((site + 1) * update_of({name: x}, site)[name].astype("f8") for site in sites)
        np.testing.assert_allclose(
            result[name]["mean"], sum(terms) / result.total_weight, 2**-23, 1e-12
        )

    def only_the_accumulator_is_held():
        series = scrape(server)
        return series["sumac_memory_used_bytes"] == series["sumac_stored_bytes"]

    eventually(only_the_accumulator_is_held)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


def test_duplicates_bad_updates_and_dropouts_leave_the_right_mean(server, tmp_path):
    rng = np.random.default_rng(0)
    model = {f"layer{i}": rng.normal(size=(300, 400)).astype("f4") for i in range(12)}
    save_file(model | {"steps": np.arange(4)}, tmp_path / "model.safetensors")
    run_round(server, tmp_path / "model.safetensors", 10)


@pytest.mark.long
def test_a_real_model_takes_no_more_memory_for_more_senders(serve, tmp_path):
    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    peaks = {senders: run_round(serve(tmp_path), path, senders) for senders in (10, 40, 100)}
    print(f"MiB at the peak, by senders: { {n: peak >> 20 for n, peak in peaks.items()} }")
    assert peaks[100] < 1.1 * peaks[10]
