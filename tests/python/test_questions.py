"""Random mixes of operands, windows, quantiles and histograms give NumPy's answers, wherever the
tensors lie and however they are cut."""

import dataclasses
import itertools
import math

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import sumac
import sumac.dask
from datasets import pick
from numpy_answers import answer, result_dtype

ROLES = ["weights", "where", "minus", "groups"]
DTYPES = {
    "x": ["f4", "f4", "f8", "f2", "i1", "i2", "i8", "u1", "u4", "?"],
    "weights": ["f4", "f8", "i8", "u1", "?"],
    "where": ["?", "?", "i8", "u1"],
    "minus": ["f4", "f8", "i2", "i8"],
    "groups": ["i8", "i1", "i4", "u2"],
}
METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
# Those that `min_count` and `dtype` leave alone.
COUNTING = {"any", "all", "argmin", "argmax", "count", "count_nonfinite", "histogram"}
KINDS = ["sent", "stored", "file", "chunked", "joined"]


@dataclasses.dataclass
class Question:
    x: np.ndarray
    axes: tuple
    operands: dict
    options: dict
    ops: list = dataclasses.field(default_factory=list)

    @property
    def windows(self):
        return self.options.get("windows", {})

    @property
    def kept_shape(self):
        return tuple(
            1 if i in self.axes else math.ceil(size / self.windows.get(i, 1))
            for i, size in enumerate(self.x.shape)
        )

    @property
    def dtype(self):
        """Of the values, after `minus` and `absolute`."""
        if "minus" in self.operands:
            sides = self.x.dtype, self.operands["minus"].dtype
            return np.dtype("f4" if all(np.can_cast(side, "f4") for side in sides) else "f8")
        if self.options.get("absolute") and self.x.dtype.kind == "i":
            return np.dtype(f"u{self.x.itemsize}")
        return self.x.dtype

    def result_dtype(self, op):
        weighted = "weights" in self.operands
        if op == "histogram":
            return np.dtype("f8" if weighted else "i8")
        if op == "sum_weights" or ("dtype" in self.options and op not in COUNTING):
            return np.dtype("f8")
        like_mean = op == "quantile" or (op == "sum" and weighted)
        return result_dtype("mean" if like_mean else op, self.dtype)

    def __str__(self):
        tensors = {"x": self.x, **self.operands}.items()
        kinds = {name: (x.dtype.name, x.shape, np.ma.is_masked(x)) for name, x in tensors}
        return f"{kinds}, axis={self.axes}, {self.options}"


def random_tensor(random, role, shape):
    """Its values are quarters, so that every difference is exact."""
    dtype = np.dtype(pick(random, *DTYPES[role]))
    low, high = {"weights": (0, 4), "where": (0, 4), "groups": (-1, 3)}.get(role, (-9, 9))
    values = random.integers(0 if dtype.kind in "bu" else low, high, shape)
    if dtype.kind == "f":
        values = values + random.integers(0, 4, shape) / 4
        if role in ("x", "minus") and random.random() < 0.3:
            values = np.where(random.random(shape) < 2 / max(values.size, 20), np.nan, values)
    values = np.asarray(values).astype(dtype)
    return np.ma.array(values, mask=random.random(shape) < 0.2) if random.random() < 0.2 else values


def random_question(random, large=False, for_state=False):
    def sometimes(share=0.4):
        return random.random() < share

    shape = tuple(random.integers(1, 8, random.integers(1, 4)).tolist())
    if large:
        shape = tuple(random.permutation([3, 250, 400]).tolist())
    # A large tensor has few results, which keeps the reference quick.
    uses = [pick(random, "reduced", "reduced", "window", *["kept"] * 2 * (n < 9)) for n in shape]
    if for_state and set(uses) == {"kept"}:
        uses[0] = "reduced"
    axes = tuple(i for i, use in enumerate(uses) if use == "reduced")
    options = {name: True for name in ("keepdims", "skip_nan", "absolute") if sometimes()}
    if windowed := [i for i, use in enumerate(uses) if use == "window"]:
        options["windows"] = {
            i: int(random.integers(shape[i] // 4, shape[i])) + 1 for i in windowed
        }
    operands = {}
    for role in filter(lambda _: sometimes(), ROLES):
        own = [size if sometimes(0.6) else 1 for size in shape][
            random.integers(len(shape) + 1) // 2 :
        ]
        operands[role] = random_tensor(random, role, own)
    if "groups" in operands and (for_state or sometimes()):
        options["group_count"] = 4
    if sometimes(0.2):
        options["min_count"] = int(random.integers(1, 4))
    if sometimes(0.2):
        options["dtype"] = "f8"
    question = Question(random_tensor(random, "x", shape), axes, operands, options)
    choose_ops(random, question, for_state)
    return question


def choose_ops(random, question, for_state):
    options, refused = question.options, set()
    few = math.prod(question.kept_shape) <= 6
    if "weights" in question.operands:
        refused |= {"prod", "logsumexp", "quantile"}
    elif random.random() < 0.3:
        options["ddof"] = 1
    if question.windows:
        refused |= {"argmin", "argmax"}
    if question.dtype.kind != "f" or question.x.size > 100:
        refused.add("prod")
    if "min_count" in options:
        refused |= {op for op in sumac.OPS if question.result_dtype(op).kind != "f"} - COUNTING
    if for_state and not few:
        refused.add("quantile")
    wanted = [*random.choice(sumac.KNOWN_OPS, 5).tolist(), "mean"]
    wanted += [op for op in ("quantile", "histogram") if random.random() < 0.5]
    question.ops = [op for op in dict.fromkeys(wanted) if op not in refused]
    if "quantile" in question.ops:
        options["q"] = pick(random, 0.5, 0.9, [0.25], [1, 0, 0.1, 0.75])
        if few and (for_state or random.random() < 0.3):
            options["relative_error"] = 0.05
        else:
            options["method"] = pick(random, *METHODS)
    if "histogram" in question.ops:
        choices = [{"bins": [-np.inf, -2, 0, 0, 1.25, 7]}, {"bins": 6, "range": (-3, 9)}]
        options |= pick(random, *choices, *[{"bins": 4}] * (not for_state))


def cell_answer(op, question, values, weights, places, edges):
    """Of the elements that are left for one result. `places` has their args."""
    options = question.options
    if op.startswith("count"):
        return np.sum(~np.isnan(values) if op == "count" else ~np.isfinite(values))
    if op == "histogram" or options.get("skip_nan"):
        values, weights, places = (each[~np.isnan(values)] for each in (values, weights, places))
    if op == "histogram":
        inside = (edges[:-1, None] <= values) & (values < edges[1:, None])
        inside[-1] |= values == edges[-1]
        return inside @ weights
    if op not in COUNTING and values.size < options.get("min_count", 0):
        return np.nan
    if op == "quantile":
        method = options.get("method", "lower")
        return np.quantile(values if values.size else [np.nan], options["q"], method=method)
    if op.startswith("arg"):
        return places[getattr(np, op)(values)] if values.size else -1
    if op in ("min", "max", "abs_max") and not values.size:
        if question.dtype.kind == "f" or op == "abs_max":
            return np.nan
        bools = question.dtype.kind == "b"
        limits = (0, 1) if bools else (np.iinfo(question.dtype).min, np.iinfo(question.dtype).max)
        return {"min": limits[1], "max": limits[0]}[op]
    total = weights.sum()
    mean = weights @ values / total
    divisor = total - options.get("ddof", 0)
    variance = weights @ (values - mean) ** 2 / divisor if divisor > 0 else np.nan
    weighted = {"sum_weights": total, "sum": weights @ values, "mean": mean}
    weighted |= {"variance": variance, "std": np.sqrt(variance), "l1": weights @ abs(values)}
    weighted |= {"sum_squares": weights @ values**2, "l2": np.sqrt(weights @ values**2)}
    return weighted[op] if op in weighted else answer(op, values)


@np.errstate(all="ignore")
def numpy_answers(question):
    x, options = question.x, question.options
    left = ~np.ma.getmaskarray(x)
    full = {"weights": 1, "where": 1, "minus": 0, "groups": 0} | question.operands
    for role, operand in full.items():
        left = left & ~np.ma.getmaskarray(operand)
        full[role] = np.broadcast_to(np.asarray(operand, float), x.shape)
    left = left & (full["weights"] != 0) & (full["where"] != 0) & (full["groups"] >= 0)
    values = np.asarray(x, float) - full["minus"]
    values = abs(values) if options.get("absolute") else values

    edges = np.asarray(options.get("bins", []), float)
    if not edges.ndim:
        counted = values[left & ~np.isnan(values)]
        edges = np.histogram_bin_edges(counted, options["bins"], options.get("range"))
    groups = ()
    if "groups" in question.operands:
        highest = np.ma.compressed(question.operands["groups"]).astype(int).max(initial=-1)
        groups = (options.get("group_count", highest + 1),)

    cells, places = full["groups"].astype(int), np.zeros(x.shape, int)
    for i, index in enumerate(np.indices(x.shape, sparse=True)):
        if i in question.axes:
            places = places * x.shape[i] + index
        else:
            cells = cells * question.kept_shape[i] + index // question.windows.get(i, 1)
    kept = enumerate(question.kept_shape)
    shape = (*groups, *(n for i, n in kept if i not in question.axes or options.get("keepdims")))
    members = []
    for cell in range(math.prod(shape)):
        inside = left & (cells == cell)
        members.append((values[inside], full["weights"][inside], places[inside]))

    answers = {}
    for op in question.ops:
        own = {"quantile": np.shape(options.get("q")), "histogram": (edges.size - 1,)}.get(op, ())
        result = np.empty((len(members), *own), question.result_dtype(op))
        for cell, member in enumerate(members):
            result[cell] = cell_answer(op, question, *member, edges)
        result = result.reshape(shape + own)
        answers[op] = np.moveaxis(result, -1, len(groups)) if op == "quantile" and own else result
    return answers


def assert_answers(results, question):
    assert list(results) == question.ops
    for op, expected in numpy_answers(question).items():
        got, case = results[op], f"{op} of {question}"
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), case
        if got.dtype.kind != "f":
            np.testing.assert_array_equal(got, expected, case)
            continue
        error = {"f2": 2e-4, "f4": 4e-6}.get(question.dtype.str[1:], 1e-11)
        share = question.options.get("relative_error", error) if op == "quantile" else error
        np.testing.assert_allclose(got, expected, share, error, err_msg=case)


class Places:
    """Puts arrays on a server, in every way that there is."""

    def __init__(self, client, root, random):
        self.client, self.root, self.random = client, root, random
        self.names = (f"question-{i}" for i in itertools.count())

    def given(self, x, kind):
        """An array or a handle with the elements of `x`."""
        if kind == "sent" or not self.may_be_decoded(x):
            return x.copy(order=pick(self.random, "C", "F"))
        if kind == "joined" and x.ndim:
            axis = int(self.random.integers(x.ndim))
            return self.client.files(self.pieces(x, axis), axis=axis)
        key = ...
        if x.ndim and self.random.random() < 0.5:
            x, key = x[..., None].repeat(2, -1).repeat(2, 0), np.s_[::2, ..., 1]
            x[1::2] = x[..., 0] = 1
        if kind == "stored":
            return self.client.put(next(self.names), x, overwrite=True)[key]
        return self.client.file(self.written(x, kind == "chunked"))[key]

    @staticmethod
    def may_be_decoded(x):
        """Whether a decoding would leave its dtype as it is."""
        return not np.ma.is_masked(x) or x.dtype in ("f4", "f8", "i8")

    def pieces(self, x, axis):
        cuts = np.sort(self.random.integers(0, x.shape[axis] + 1, 2))
        return [self.written(part, self.random.random() < 0.5) for part in np.split(x, cuts, axis)]

    def written(self, x, chunked):
        name = next(self.names)
        (self.root / name).unlink(missing_ok=True)
        if not (chunked and x.ndim and x.size) and not isinstance(x, np.ma.MaskedArray):
            with (self.root / name).open("wb") as file:
                np.save(file, x.copy(order=pick(self.random, "C", "F")))
            return name
        chunks = [int(self.random.integers(n // 4, n)) + 1 for n in x.shape if x.size and chunked]
        with h5py.File(self.root / name, "w") as file:
            masked = np.ma.is_masked(x)
            codes = x.filled(-999) if masked else np.asarray(x)
            dataset = file.create_dataset("x", data=codes, chunks=tuple(chunks) or None)
            # An operand's files must all mark their missing 64-bit integers alike.
            if masked or (isinstance(x, np.ma.MaskedArray) and x.dtype == "i8"):
                dataset.attrs["missing_value"] = x.dtype.type(-999)
        return name

    def operands(self, question):
        operands = question.operands.items()
        return {role: self.given(x, pick(self.random, "sent", *KINDS)) for role, x in operands}


@pytest.fixture
def cases(client, shared_server, request):
    """Gives random questions, each with the Places for its tensors."""

    def cases(seeds, **options):
        for seed in seeds:
            print("seed", seed)
            random = np.random.default_rng([seed, *request.node.name.encode()])
            yield random_question(random, **options), Places(client, shared_server.root, random)

    return cases


def ask(client, question, places, kind):
    x, operands = places.given(question.x, kind), places.operands(question)
    results = client.reduce(x, question.ops, question.axes, **operands, **question.options)
    assert_answers(results, question)


@pytest.mark.parametrize("kind", KINDS)
def test_small_tensors(client, cases, kind):
    for question, places in cases(range(60)):
        ask(client, question, places, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_large_tensors(client, cases, kind):
    for question, places in cases(range(5), large=True):
        ask(client, question, places, kind)


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_many_tensors(client, cases, kind):
    for question, places in itertools.chain(cases(range(600)), cases(range(40), large=True)):
        ask(client, question, places, kind)


@pytest.mark.parametrize("kind", ["sent", "stored"])
def test_streams_of_tiny_pieces_in_memory_order(client, cases, monkeypatch, kind):
    monkeypatch.setattr("sumac._rpcs._PIECE_BYTES", 24)
    monkeypatch.setattr("sumac._request._TRANSPOSE_BYTES", 0)
    for question, places in cases(range(40)):
        ask(client, question, places, kind)


def test_batches(client, cases):
    questions, requests = [], []
    for question, places in cases(range(40)):
        places.names = (f"batch-{len(questions)}-{i}" for i in range(20))
        x = places.given(question.x, pick(places.random, *KINDS))
        options = places.operands(question) | question.options
        requests.append(sumac.Request(x, question.ops, question.axes, **options))
        questions.append(question)
    for results, question in zip(client.batch(requests), questions, strict=True):
        assert_answers(results, question)


@pytest.mark.parametrize(("large", "count"), [(False, 80), (True, 4)])
def test_states_of_parts(client, cases, large, count):
    for question, places in cases(range(count), large=large, for_state=True):
        random, shape = places.random, question.x.shape
        tensors = {"x": places.given(question.x, pick(random, *KINDS))} | places.operands(question)
        tensors = {name: x[(*[None] * (len(shape) - x.ndim), ...)] for name, x in tensors.items()}
        axis = pick(random, *question.axes, *question.windows)
        cuts = [0, *sorted(random.integers(0, shape[axis] + 1, 2)), shape[axis]]
        states = []
        for start, stop in itertools.pairwise(cuts):
            key = (*[slice(None)] * axis, slice(start, stop))
            parts = {k: x[key] if x.shape[axis] == shape[axis] else x for k, x in tensors.items()}
            place = {"origin": np.eye(len(shape), dtype=int)[axis] * start, "whole_shape": shape}
            options = parts | place | question.options
            states.append(client.partial(ops=question.ops, axis=question.axes, **options))
        assert_answers(client.finish([client.merge(states[1:]), states[0]]), question)


def for_dask(servers, places, x, kind):
    random = places.random
    if kind == "files" and x.ndim and places.may_be_decoded(x):
        axis = int(random.integers(x.ndim))
        return servers.files(places.pieces(x, axis), axis=axis, chunk=pick(random, None, 2))
    if kind in ("files", "blocks"):
        return da.from_array(x, [int(random.integers(n // 3, n)) + 1 for n in x.shape])
    return places.given(x, kind)


@pytest.mark.parametrize("kind", ["blocks", "files"])
def test_dask(shared_server, cases, kind):
    servers = sumac.dask.Servers(shared_server.target)
    for question, places in cases(range(40)):
        with dask.config.set(scheduler="synchronous"):
            x = for_dask(servers, places, question.x, kind)
            operands = {
                role: for_dask(
                    servers,
                    places,
                    operand,
                    pick(places.random, "blocks", "files", "sent", "chunked"),
                )
                for role, operand in question.operands.items()
            }
            lazy = servers.reduce(x, question.ops, question.axes, **operands, **question.options)
            (results,) = dask.compute(lazy)
        assert_answers(results, question)
        for op, result in results.items():
            assert (lazy[op].shape, lazy[op].dtype) == (result.shape, result.dtype)
