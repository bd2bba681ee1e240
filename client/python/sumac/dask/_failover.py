"""Gets a task's question to some server that is up. Runs on Dask's workers."""

import functools
import time
import uuid
from collections.abc import Callable, Sequence
from typing import TypeVar

from sumac._client import Client
from sumac._errors import (
    CancelledError,
    DeadlineExceededError,
    NotFoundError,
    SumacError,
    UnavailableError,
)
from sumac._rpcs import pause_before
from sumac._settings import DEFAULT_RETRIES, ClientOptions

T = TypeVar("T")


class Pool:
    """Servers that can stand in for each other. Its copies in a process share their connections."""

    def __init__(self, targets: Sequence[str], options: ClientOptions) -> None:
        self.targets = tuple(targets)
        self.options = options
        self._identity = uuid.uuid4()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pool) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def ask(self, turn: int, question: Callable[[Client], T]) -> T:
        """Starts at the server whose turn it is, and pauses only when all have failed."""
        first = turn % len(self.targets)
        left = [*self.targets[first:], *self.targets[:first]]
        failures: dict[str, SumacError] = {}
        for retry in range(self.options.get("retries", DEFAULT_RETRIES) + 1):
            if retry:
                time.sleep(pause_before(retry - 1))
            for target in list(left):
                try:
                    return question(_client(self, target))
                except (UnavailableError, CancelledError) as error:
                    failures[target] = error
                except (NotFoundError, DeadlineExceededError) as error:
                    # Another server may have the file, or be faster. This one will not change.
                    failures[target] = error
                    left.remove(target)
            if not left:
                break
        # A server that is down may be the one that has the file.
        worst = failures[left[0] if left else self.targets[first]]
        for target, failure in failures.items():
            if failure is not worst:
                worst.add_note(f"also tried {target}: {failure}")
        raise worst


# Bounded, because a worker outlives the programs that use it.
@functools.lru_cache(maxsize=1024)
def _client(pool: Pool, target: str) -> Client:
    options = pool.options.copy()
    options["retries"] = 0
    return Client(target, **options)
