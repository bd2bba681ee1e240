"""The client of Sumac, a gRPC service that reduces tensors along any axes.

    with sumac.Client("127.0.0.1:50051") as client:
        client.sum(x, axis=(0, 2), keepdims=True)

`serve` starts a server of one's own. `AsyncClient` has the same methods for asyncio, and
`sumac.dask` spreads work over many servers.
"""

import pkgutil

from sumac._accumulators import Accumulator, AsyncAccumulator
from sumac._client import AsyncClient, Client
from sumac._contributions import AccumulatedResults
from sumac._decoding import Decoding
from sumac._errors import (
    AlreadyExistsError,
    CancelledError,
    DeadlineExceededError,
    FailedPreconditionError,
    InputError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    SumacError,
    UnauthenticatedError,
    UnavailableError,
    UnreadDataWarning,
)
from sumac._handles import FileTensor, StoredTensor
from sumac._info import GpuInfo, ServerInfo, ServerLimits
from sumac._progress import Progress
from sumac._request import Request
from sumac._results import Phases, Results
from sumac._serve import serve
from sumac._states import State
from sumac._types import KNOWN_OPS, OPS, Quantization

__version__ = "0.1.0"

# Else this package would hide the folder sumac/v1 of stubs that a user generated.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "KNOWN_OPS",
    "OPS",
    "AccumulatedResults",
    "Accumulator",
    "AlreadyExistsError",
    "AsyncAccumulator",
    "AsyncClient",
    "CancelledError",
    "Client",
    "DeadlineExceededError",
    "Decoding",
    "FailedPreconditionError",
    "FileTensor",
    "GpuInfo",
    "InputError",
    "InvalidArgumentError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "Phases",
    "Progress",
    "Quantization",
    "Request",
    "ResourceExhaustedError",
    "Results",
    "ServerInfo",
    "ServerLimits",
    "State",
    "StoredTensor",
    "SumacError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnreadDataWarning",
    "serve",
]
