"""The Dask client: checks a reduction, and hands it to the graph."""

import functools
import math
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, Unpack, cast

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from sumac._client import Client
from sumac._ops import OpOptions, Ops
from sumac._request import Options, check_names, op_names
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
        chunk: int | None = None,
    ) -> JoinedFiles:
        """The tensor `name` of files under the servers' data roots, joined along `axis`.

        Each file is one block, or with `chunk` as many as keep that size along `axis`.
        """
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not listed:
            raise ValueError("paths is empty; name at least one file")
        if chunk is not None and chunk < 1:
            raise ValueError(f"chunk is {chunk}; use a positive size, or None")
        files = self._ask_now(functools.partial(Client.file, path=p, name=name) for p in listed)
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
        names, axes = op_names(ops), reduced_axes(axis, len(x.shape))

        # A server judges the request on one element at most, and so gives the results' dtypes.
        sample = np.zeros([min(size, 1) for size in x.shape], x.dtype)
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
        return lay_out(Job(self._pool, x.dtype, x.shape, axes, dtypes, options, timeout), x)

    def _one(self, op: str, x: da.Array | JoinedFiles, axis: Axis, options: OpOptions) -> da.Array:
        return self.reduce(x, op, axis, **cast(Any, options))[op]

    def _ask_now(self, questions: Iterable[Callable[[Client], T]]) -> list[T]:
        """Asks through Dask, since this process may be unable to reach the servers."""
        asks = (functools.partial(self._pool.ask, turn, q) for turn, q in enumerate(questions))
        return list(compute(*(delayed(ask, pure=False)() for ask in asks)))
