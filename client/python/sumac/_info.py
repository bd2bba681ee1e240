"""What a server says of itself. reducer.proto gives each field's meaning."""

import dataclasses
from typing import Any

from sumac import _pb as pb
from sumac._types import DTYPE_NAMES, OP_NAMES


@dataclasses.dataclass(frozen=True)
class GpuInfo:
    index: int
    name: str
    up: bool
    memory_bytes: int
    store_limit_bytes: int
    stored_bytes: int
    fault: str = ""


@dataclasses.dataclass(frozen=True)
class ServerLimits:
    max_message_bytes: int
    memory_limit_bytes: int
    store_limit_bytes: int
    max_rank: int
    max_ops: int
    max_batch_items: int
    stream_idle_timeout_seconds: float


@dataclasses.dataclass(frozen=True)
class ServerInfo:
    version: str
    simd_target: str
    threads: int
    gpus: tuple[GpuInfo, ...]
    limits: ServerLimits
    # Those that this client knows too.
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    has_data_root: bool
    mounts: tuple[str, ...] = ()
    # `ops` never grows. This has the later ones too.
    known_ops: tuple[str, ...] = ()
    # The folder, by the server's path for it.
    shared_memory: str | None = None
    why_no_gpu: str | None = None


def _fields(kind: Any, message: object) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in dataclasses.fields(kind)}


def info_from_wire(info: pb.GetServerInfoResponse) -> ServerInfo:
    return ServerInfo(
        version=info.version,
        simd_target=info.simd_target,
        threads=info.threads,
        gpus=tuple(GpuInfo(**_fields(GpuInfo, gpu)) for gpu in info.gpus),
        limits=ServerLimits(**_fields(ServerLimits, info.limits)),
        ops=tuple(OP_NAMES[op] for op in info.ops if op in OP_NAMES),
        dtypes=tuple(DTYPE_NAMES[dtype] for dtype in info.dtypes if dtype in DTYPE_NAMES),
        has_data_root=info.has_data_root,
        mounts=tuple(info.mounts),
        known_ops=tuple(OP_NAMES[op] for op in info.known_ops or info.ops if op in OP_NAMES),
        shared_memory=info.shared_memory or None,
        why_no_gpu=info.why_no_gpu or None,
    )
