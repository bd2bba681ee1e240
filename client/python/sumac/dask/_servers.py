"""The Dask client: checks a reduction, and hands it to the graph."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, Unpack, cast

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from sumac._client import Client
from sumac._handles import FileTensor, numbered
from sumac._ops import OpOptions, Ops
from sumac._request import Options, check_names, op_names
from sumac._service import listed_paths
from sumac._settings import ClientOptions, FilePath, check_options
from sumac._types import Axis, reduced_axes, result_shape
from sumac.dask._failover import Pool
from sumac.dask._graph import lay_out
from sumac.dask._inputs import JoinedFiles, join
from sumac.dask._job import Job

T = TypeVar("T")


class Servers(Ops[da.Array | JoinedFiles, da.Array]):
    """Servers that share the blocks of a reduction. Its results are lazy Dask arrays.

    The options are those of `sumac.Client`. Only Dask's workers connect to the servers, and read
    the files that the options name. `timeout` is for one call to one server, and `retries` counts
    further rounds of all servers.
    """

    def __init__(self, targets: str | Iterable[str], **options: Unpack[ClientOptions]) -> None:
        check_options(options)
        self._pool = Pool([targets] if isinstance(targets, str) else list(targets), options)
        if not self._pool.targets:
            raise ValueError("targets is empty; name at least one server")

    def files(
        self,
        paths: Iterable[FilePath],
        name: str | None = None,
        *,
        axis: int = 0,
        stack: bool = False,
        raw: bool = False,
        chunk: int | None = None,
    ) -> JoinedFiles:
        """The tensor `name` of the servers' files, as `sumac.Client.files` joins them.

        A file is cut into blocks of at most `chunk` along `axis`, but only between its own chunks.
        By default a chunked file is cut into blocks of about 512 MiB, and any other is one.
        """
        if chunk is not None and chunk < 1:
            raise ValueError(f"chunk is {chunk}; use a positive size, or None")

        def open_one(path: str, client: Client) -> FileTensor:
            if stack:
                return client.files([path], name, axis=axis, stack=True, raw=raw)
            return client.file(path, name, raw=raw)

        files = self._ask_now(functools.partial(open_one, path) for path in listed_paths(paths))
        return join(files, axis, chunk)

    def reduce(
        self,
        x: da.Array | JoinedFiles,
        ops: str | Iterable[str],
        axis: Axis = None,
        *,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> dict[str, da.Array]:
        """As `sumac.Client.reduce`. Results that are computed together share one pass."""
        check_names(options, Options.__optional_keys__)
        if not isinstance(x, da.Array | JoinedFiles):
            raise TypeError(f"x is a {type(x).__name__}; use a Dask array, or Servers.files")
        if any(map(math.isnan, x.shape)):
            raise ValueError("x has blocks of unknown size; call x.compute_chunk_sizes()")
        codes, decoded = x.dtype, False
        if isinstance(x, JoinedFiles):
            axis, decoded, first = numbered(axis, x.dims), x.decoded, x.blocks[0]
            if options.get("decoding") is not None:
                codes = first.dtype if first.stored_dtype is None else first.stored_dtype
        names, axes = op_names(ops), reduced_axes(axis, len(x.shape))

        # A server judges the request on one element at most, and so gives the results' dtypes.
        sample = np.zeros([min(size, 1) for size in x.shape], codes)
        (samples,) = self._ask_now(
            [lambda client: client.reduce(sample, names, axes, timeout=timeout, **options)]
        )
        if sample.size == 0:
            shape = result_shape(x.shape, axes, bool(options.get("keepdims")))
            return {
                op: da.full(shape, np.resize(empty, 1)[0], dtype=empty.dtype)
                for op, empty in samples.items()
            }

        dtypes = {op: result.dtype for op, result in samples.items()}
        job = Job(self._pool, x.dtype, x.shape, axes, dtypes, options, timeout, decoded)
        return lay_out(job, x)

    def _one(self, op: str, x: da.Array | JoinedFiles, axis: Axis, options: OpOptions) -> da.Array:
        return self.reduce(x, op, axis, **cast(Any, options))[op]

    def _ask_now(self, questions: Iterable[Callable[[Client], T]]) -> list[T]:
        """Asks through Dask, since this process may be unable to reach the servers."""
        asks = (functools.partial(self._pool.ask, turn, q) for turn, q in enumerate(questions))
        return list(compute(*(delayed(ask, pure=False)() for ask in asks)))
