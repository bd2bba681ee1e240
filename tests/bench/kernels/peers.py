"""A peer's side of the kernel benchmark: `peers.py NAME THREADS` speaks the protocol of workers.py.

Each peer gets its input in its own memory, and is called in the quickest way that it offers.
"""

import ctypes
import gc
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from cases import Array, Case, numpy_dtype, with_numpy

Call = Callable[[], Any]


class NumPy:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.version: str = np.__version__

    def prepare(self, case: Case, x: Array) -> Call:
        ufunc = {"sum": np.add, "min": np.minimum, "max": np.maximum}.get(case.op)
        if ufunc is not None:
            return lambda: ufunc.reduce(x, case.axes)
        return lambda: with_numpy(case.op, x, case.axes)

    def array(self, result: Any) -> Array:
        return np.asarray(result)


class PyTorch(NumPy):
    def __init__(self, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        self.version = torch.__version__

    def prepare(self, case: Case, x: Array) -> Call:
        import torch

        t = torch.from_numpy(x.view(np.uint8)).view(getattr(torch, case.dtype))
        dim = case.axes[0] if len(case.axes) == 1 else case.axes
        if case.op in ("variance", "std"):
            spread = torch.var if case.op == "variance" else torch.std
            return lambda: spread(t, dim, correction=0)
        if case.op in ("l2", "abs_max"):
            order = 2 if case.op == "l2" else float("inf")
            return lambda: torch.linalg.vector_norm(t, order, dim)
        function = getattr(torch, {"min": "amin", "max": "amax"}.get(case.op, case.op))
        return lambda: function(t, dim)

    def array(self, result: Any) -> Array:
        import torch

        return np.asarray(result.float() if result.dtype == torch.bfloat16 else result)


class OnnxRuntime(NumPy):
    def __init__(self, threads: int) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        self.threads = threads
        self.version = onnxruntime.__version__

    @staticmethod
    def nodes(case: Case) -> list[Any]:
        from onnx import TensorProto
        from onnx.helper import make_node

        if case.op in ("argmin", "argmax"):
            kind = "ArgMin" if case.op == "argmin" else "ArgMax"
            return [make_node(kind, ["x"], ["y"], axis=case.axes[0])]
        if case.op in ("variance", "std"):
            return [
                make_node("ReduceMean", ["x", "axes"], ["mean"]),
                make_node("Sub", ["x", "mean"], ["d"]),
                make_node("Mul", ["d", "d"], ["squares"]),
                make_node("ReduceMean", ["squares", "axes"], ["v"]),
                make_node("Sqrt" if case.op == "std" else "Identity", ["v"], ["y"]),
            ]
        if case.op == "sum" and case.dtype in ("int8", "uint8"):
            return [
                make_node("Cast", ["x"], ["wide"], to=TensorProto.INT64),
                make_node("ReduceSum", ["wide", "axes"], ["y"]),
            ]
        kinds = {"any": "Max", "all": "Min", "logsumexp": "LogSumExp"}
        return [make_node("Reduce" + kinds.get(case.op, case.op.title()), ["x", "axes"], ["y"])]

    def prepare(self, case: Case, x: Array) -> Call:
        import onnx
        import onnxruntime

        helper = onnx.helper
        graph = helper.make_graph(
            self.nodes(case),
            case.name,
            [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
            [helper.make_empty_tensor_value_info("y")],
            [onnx.numpy_helper.from_array(np.array(case.axes, np.int64), "axes")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        feed = {"x": x}
        return lambda: session.run(["y"], feed)[0]


class TensorFlow(NumPy):
    def __init__(self, threads: int) -> None:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self.version = tf.__version__

    def prepare(self, case: Case, x: Array) -> Call:
        import tensorflow as tf

        t = tf.constant(x)
        if case.op in ("argmin", "argmax"):
            return lambda: getattr(tf, case.op)(t, case.axes[0])
        axes = tf.constant(case.axes)
        if case.op == "sum" and x.itemsize == 1:
            return lambda: tf.reduce_sum(tf.cast(t, tf.int64), axes)
        if case.op == "abs_max":
            return lambda: tf.reduce_max(tf.abs(t), axes)
        function = getattr(tf.math, "reduce_" + {"l2": "euclidean_norm"}.get(case.op, case.op))
        return lambda: function(t, axes)


PEERS = {peer.__name__: peer for peer in (NumPy, PyTorch, OnnxRuntime, TensorFlow)}


def take_list(words: Iterator[str]) -> tuple[int, ...]:
    return tuple(int(next(words)) for _ in range(int(next(words))))


def load(peer: NumPy, words: Iterator[str]) -> Call:
    case = Case("case", next(words), next(words), take_list(words), take_list(words))
    x = np.fromfile("input", np.uint8).view(numpy_dtype(case.dtype)).reshape(case.shape)
    return peer.prepare(case, x)


def timed(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def serve(peer: NumPy) -> None:
    np.seterr(all="ignore")  # A wrong answer is marked in the table.
    print(peer.version, flush=True)
    call: Call = dict
    for line in sys.stdin:
        command, *words = line.split()
        try:
            if command == "load":
                call = load(peer, iter(words))
                reply = "ok"
            elif command == "drop":
                call = dict
                gc.collect()
                ctypes.CDLL(None).malloc_trim(0)
                reply = "ok"
            elif command == "save":
                result = peer.array(call())
                result.tofile("result")
                reply = result.dtype.name
            else:
                reply = " ".join(str(timed(call)) for _ in range(int(words[0])))
        except Exception as error:  # Each library has its own way to say that it lacks an op.
            reply = f"lacks {error!r}"
        print(reply, flush=True)


if __name__ == "__main__":
    serve(PEERS[sys.argv[1]](int(sys.argv[2])))
