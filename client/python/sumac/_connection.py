"""A client's channels, in whichever process it finds itself."""

import math
import os
import threading
import time
import weakref
from typing import Any, NamedTuple

from sumac._fork import check_grpc_works
from sumac._settings import Settings
from sumac._sharing import SharedFolder
from sumac._transport import Transport

# Seconds. Longer than a new lookup and the longest pause between two connections together.
_PATIENCE = 3.0


class ServerFacts(NamedTuple):
    max_message_bytes: int
    # By the server's path for it; empty if it has none.
    shared_memory: str
    # Whether that has been tried, and the folder if it is shared.
    probed: bool = False
    folder: SharedFolder | None = None


class Connection:
    """The transports to a target, and what has been learnt of its servers.

    A copy, whether pickled or inherited through a fork, connects on its own.
    """

    def __init__(self, settings: Settings, kind: type[Transport]) -> None:
        self.settings = settings
        # None until they are needed, and again once the server may have been replaced.
        self.facts: ServerFacts | None = None
        self._kind = kind
        self._transports: dict[bool, Transport] = {}
        self._lock = threading.Lock()
        self._closed = False
        # In the past until a server has answered, and after that infinite, until a call finds none.
        self._patient_until = -math.inf
        _connections.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.settings, self._kind)

    def transport(self, spread: bool) -> Transport:
        """With `spread`, calls take turns among the healthy addresses. Else they keep to one."""
        with self._lock:
            if self._closed:
                raise ValueError("the client is closed")
            if spread not in self._transports:
                check_grpc_works()
                self._transports[spread] = self._kind(self.settings, spread)
            return self._transports[spread]

    def note_answer(self) -> None:
        self._patient_until = math.inf

    def patient_until(self) -> float:
        """For a call that has found no server: until when replicas that were there may be back."""
        if self.settings.names_one_server:
            return -math.inf
        self._patient_until = min(self._patient_until, time.monotonic() + _PATIENCE)
        return self._patient_until

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.facts = None
        for transport in self._transports.values():
            transport.close()

    def _leave_to_parent(self) -> None:
        _inherited.append(self._transports)
        self._transports, self._lock = {}, threading.Lock()
        self.facts = None


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
# Never used and never freed, since their sockets are the parent's.
_inherited: list[object] = []


def _after_fork() -> None:
    for connection in _connections:
        connection._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
