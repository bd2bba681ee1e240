"""The Dask client: checks a reduction, and hands it to the graph."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, Unpack, cast

import dask.array as da
import dask.config
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from dask.utils import parse_bytes

from sumac._axes import Axes, axes_of
from sumac._bins import RANGE_OPS, lacks_range, range_of, range_options
from sumac._client import Client
from sumac._handles import FileTensor
from sumac._operands import ROLES, Role
from sumac._ops import OpOptions, Ops
from sumac._options import Options, check_names, op_names
from sumac._results import Result, Results
from sumac._service import listed_paths
from sumac._settings import ClientOptions, FilePath, check_options
from sumac._types import Axis
from sumac.dask._cuts import Chunks, without_states
from sumac.dask._failover import Pool
from sumac.dask._graph import lay_out
from sumac.dask._inputs import JoinedFiles, join
from sumac.dask._job import Form, Job
from sumac.dask._operands import Operand, check_sizes, may_be_masked, operands_in, sample_of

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
        """As `sumac.Client.reduce`. Results that are computed together share one pass.

        An operand may also be a Dask array, or come from `files`. With no `group_count`, or a
        number of bins and no `range`, this finds them first, by a pass over the labels or the data.
        """
        check_names(options, Options.__optional_keys__)
        if not isinstance(x, da.Array | JoinedFiles):
            raise TypeError(f"x is a {type(x).__name__}; use a Dask array, or Servers.files")
        check_sizes("x", x)
        names, dims = op_names(ops), x.dims if isinstance(x, JoinedFiles) else None
        axes = axes_of(axis, options.get("windows"), x.ndim, dims)
        operands = operands_in(options, x.shape)
        if "groups" in operands and options.get("group_count") is None:
            options["group_count"] = self._count_groups(operands["groups"], timeout)
        common = cast(Options, {key: value for key, value in options.items() if key not in ROLES})
        common["windows"] = axes.windows

        samples = self._judge(x, names, axes, operands, common, timeout)
        keepdims = bool(options.get("keepdims"))
        shape = axes.result_shape(x.shape, keepdims)
        forms = {op: _form_of(op, sample, len(shape)) for op, sample in samples.items()}
        if 0 in x.shape:
            return {
                op: da.full((*before, *shape, *after), np.resize(samples[op], 1)[0], dtype=dtype)
                for op, (dtype, before, after) in forms.items()
            }
        if lacks_range(options):
            lazy = self.reduce(x, RANGE_OPS, timeout=timeout, **range_options(options))
            common["range"] = range_of(compute(lazy)[0], x.dtype)

        decoded = isinstance(x, JoinedFiles) and x.decoded
        job = Job(
            self._pool,
            x.dtype,
            axes,
            forms,
            tuple(operands),
            common,
            timeout,
            decoded,
            may_be_masked(x),
        )
        exact = "quantile" in names and options.get("relative_error") is None
        chunks = _chunks_without_states(x, axes) if exact else x.chunks
        return lay_out(job, [x, *operands.values()], chunks)

    def _one(self, op: str, x: da.Array | JoinedFiles, axis: Axis, options: OpOptions) -> da.Array:
        return self.reduce(x, op, axis, **cast(Any, options))[op]

    def _judge(
        self,
        x: da.Array | JoinedFiles,
        names: tuple[str, ...],
        axes: Axes,
        operands: dict[Role, Operand],
        options: Options,
        timeout: float | None,
    ) -> Results:
        """Has a server judge the request on one element at most, which gives the results' forms."""
        codes = x.dtype
        if isinstance(x, JoinedFiles) and options.get("decoding") is not None:
            first = x.blocks[0]
            codes = first.dtype if first.stored_dtype is None else first.stored_dtype
        sample = np.zeros([min(size, 1) for size in x.shape], codes)
        asked = options | cast(Options, {role: sample_of(each) for role, each in operands.items()})
        if asked.get("group_count") == 0 and isinstance(operands.get("groups"), da.Array):
            # Its stand-in has the label 0, which would be too high.
            asked["groups"] = np.ma.MaskedArray(asked["groups"], True)
        if lacks_range(options):
            asked["range"] = 0, 1
        results: Results
        (results,) = self._ask_now(
            [lambda client: client.reduce(sample, names, axes.reduced, timeout=timeout, **asked)]
        )
        return results

    def _count_groups(self, groups: Operand, timeout: float | None) -> int:
        options: OpOptions = {"skip_nan": True, "dtype": np.float64, "timeout": timeout}
        if isinstance(groups, da.Array | JoinedFiles):
            highest = self.max(groups, **options).compute()
        else:
            (highest,) = self._ask_now([lambda client: client.max(groups, **options)])
        # Where no label is left, it is NaN or negative. A server refuses too high a count.
        return int(min(highest, 2**62)) + 1 if highest >= 0 else 0

    def _ask_now(self, questions: Iterable[Callable[[Client], T]]) -> list[T]:
        """Asks through Dask, since this process may be unable to reach the servers."""
        asks = (functools.partial(self._pool.ask, turn, q) for turn, q in enumerate(questions))
        return list(compute(*(delayed(ask, pure=False)() for ask in asks)))


def _form_of(op: str, sample: Result, kept_rank: int) -> Form:
    end = sample.ndim - (op == "histogram")
    return Form(sample.dtype, sample.shape[: end - kept_rank], sample.shape[end:])


def _chunks_without_states(x: da.Array | JoinedFiles, axes: Axes) -> Chunks:
    if isinstance(x, JoinedFiles):
        return x.chunks_without_states(axes)
    most = parse_bytes(dask.config.get("array.chunk-size")) // x.dtype.itemsize
    return without_states(x.chunks, axes, [1] * x.ndim, most)
