"""Finds out whether gRPC still works in a process that was forked.

Once a process has used gRPC, some builds of grpcio start their threads again in its children. In
others every call of a child hangs, whatever its deadline.
"""

import os
import threading

import grpc

# Seconds. It takes a few milliseconds where it works.
_LONGEST_TRIAL = 3.0

_forked = False
_lock = threading.Lock()
_trial: threading.Event | None = None


def check_grpc_works() -> None:
    global _trial
    if not _forked:
        return
    with _lock:
        if _trial is None:
            _trial = threading.Event()
            threading.Thread(target=_try, args=[_trial], name="sumac-trial", daemon=True).start()
            _trial.wait(_LONGEST_TRIAL)
    if not _trial.is_set():
        raise RuntimeError(
            "gRPC does not work in this process, which was forked from one that had used it; "
            "start worker processes with 'spawn' or 'forkserver'"
        )


def _try(ended: threading.Event) -> None:
    """Waits for a server that cannot exist, which only a timer of gRPC's can end."""
    with grpc.insecure_channel(f"unix:{os.devnull}") as channel:
        channel.unary_unary("/trial").future(b"", timeout=0.01, wait_for_ready=True).exception()
    ended.set()


def _after_fork() -> None:
    global _forked, _lock, _trial
    _forked, _lock, _trial = True, threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
