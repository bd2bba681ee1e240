"""The Open Inference Protocol, called from our own declaration of it."""

import signal

import grpc
import ml_dtypes
import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from protocol import call, connect, methods, path_of, reply_of, request_of, scrape

DATATYPES = {
    "BOOL": (np.bool, "bool_contents"),
    "INT8": (np.int8, "int_contents"),
    "INT16": (np.int16, "int_contents"),
    "INT32": (np.int32, "int_contents"),
    "INT64": (np.int64, "int64_contents"),
    "UINT8": (np.uint8, "uint_contents"),
    "UINT16": (np.uint16, "uint_contents"),
    "UINT32": (np.uint32, "uint_contents"),
    "UINT64": (np.uint64, "uint64_contents"),
    "FP16": (np.float16, None),
    "BF16": (ml_dtypes.bfloat16, None),
    "FP32": (np.float32, "fp32_contents"),
    "FP64": (np.float64, "fp64_contents"),
}
OPS = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "any": np.any,
    "all": np.all,
    "argmin": np.argmin,
    "argmax": np.argmax,
    "variance": np.var,
    "std": np.std,
    "l1": lambda x, axis: np.abs(x).sum(axis),
    "l2": lambda x, axis: np.linalg.norm(x, axis=axis),
    "sum_squares": lambda x, axis: (x * x).sum(axis),
    "abs_max": lambda x, axis: np.abs(x).max(axis),
    "logsumexp": np.logaddexp.reduce,
    "count": lambda x, axis: np.ones(x.shape, int).sum(axis),
    "count_nonfinite": lambda x, axis: (~np.isfinite(x)).sum(axis),
}
PARAMETER_FIELDS = {bool: "bool", int: "int64", float: "double", str: "string"}


def input_of(x):
    (datatype,) = [name for name, (dtype, _) in DATATYPES.items() if x.dtype == dtype]
    return {"name": "x", "datatype": datatype, "shape": x.shape}


def fields_of(op, x, **parameters):
    typed = {k: {f"{PARAMETER_FIELDS[type(v)]}_param": v} for k, v in parameters.items()}
    raw = [x.tobytes()]
    return dict(model_name=op, inputs=[input_of(x)], raw_input_contents=raw, parameters=typed)


def array_of(reply):
    (output,), (raw,) = reply.outputs, reply.raw_output_contents
    assert output.name == "y"
    return np.frombuffer(raw, DATATYPES[output.datatype][0]).reshape(output.shape)


def infer(channel, op, x, **parameters):
    return array_of(call(channel, "ModelInfer", **fields_of(op, x, **parameters)))


def refusal(channel, name, request=None, /, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(channel, name, request, **fields)
    return f"{caught.value.code().name}: {caught.value.details()}"


@pytest.fixture
def channel(sumac):
    with connect(sumac.target) as channel:
        yield channel


def test_every_op_is_a_model_that_agrees_with_numpy_and_its_metadata(sumac, channel):
    assert sorted(sumac.json("info")["ops"]) == sorted(OPS)
    x = np.random.default_rng(1).normal(size=(4, 9, 3)).astype(np.float32)
    for op, peer in OPS.items():
        y = infer(channel, op, x, axes=1)
        np.testing.assert_allclose(y, peer(x.astype(np.float64), 1), rtol=1e-6, err_msg=op)
        described = call(channel, "ModelMetadata", name=op)
        assert [(t.name, t.datatype, t.shape) for t in described.inputs] == [("x", "FP32", [-1])]
        assert y.dtype == DATATYPES[described.outputs[0].datatype][0]
        assert call(channel, "ModelReady", name=op, version="1").ready
        config = call(channel, "ModelConfig", name=op).config
        assert (config.name, config.max_batch_size) == (op, 0)
        assert tuple(described.outputs[0].shape) == infer(channel, op, x.ravel()).shape
        for tensors, metadata in (
            (config.input, described.inputs),
            (config.output, described.outputs),
        ):
            types = tensors[0].DESCRIPTOR.fields_by_name["data_type"].enum_type.values_by_number
            assert [(t.name, types[t.data_type].name, t.dims) for t in tensors] == [
                (t.name, f"TYPE_{t.datatype}", t.shape) for t in metadata
            ]


def test_every_datatype_comes_raw_or_in_its_list(channel):
    for dtype, field in DATATYPES.values():
        x = np.random.default_rng(2).integers(-100, 100, (5000, 2)).astype(dtype)
        np.testing.assert_array_equal(infer(channel, "min", x, axes=-1), x.min(-1), strict=True)
        if field is not None:
            listed = input_of(x) | {"contents": {field: x.ravel().tolist()}}
            fields = fields_of("min", x, axes=-1) | {"inputs": [listed], "raw_input_contents": []}
            y = array_of(call(channel, "ModelInfer", **fields))
            np.testing.assert_array_equal(y, x.min(-1), strict=True)


def test_parameters_mean_what_the_fields_of_reduce_do(channel):
    x = np.random.default_rng(3).normal(size=(3, 4, 5))
    x[0, 0, 0] = np.nan
    expected = np.nanstd(x, (0, -1), ddof=1, keepdims=True)
    for parameters in [
        {"axes": "0,-1", "keep_dims": True, "skip_nan": True, "ddof": 1},
        {"axes": "2, 0", "keep_dims": "true", "skip_nan": 1, "ddof": 1.0, "priority": 3},
    ]:
        np.testing.assert_allclose(infer(channel, "std", x, **parameters), expected, strict=True)
    np.testing.assert_array_equal(infer(channel, "sum", x), np.float64("nan"), strict=True)
    assert infer(channel, "sum", np.ones(2), triton_enable_empty_final_response=False) == 2
    assert infer(channel, "sum", np.zeros((0, 3)), axes=1).shape == (0,)
    reply = call(channel, "ModelInfer", id="7", outputs=[{"name": "y"}], **fields_of("sum", x))
    assert (reply.model_name, reply.model_version, reply.id) == ("sum", "1", "7")


def test_a_bad_request_is_refused_by_its_field(channel):
    x = np.arange(4, dtype=np.int8)
    good, tensor = fields_of("sum", x), input_of(x)

    def listed(**contents):
        return {"inputs": [tensor | {"contents": contents}], "raw_input_contents": []}

    shared = {"shared_memory_region": {"string_param": "a"}}
    for change, message in [
        ({"inputs": []}, "inputs has 0 entries"),
        ({"inputs": [tensor] * 2}, "inputs has 2 entries"),
        ({"inputs": [{}] * 5000}, "the most is 4096"),
        ({"inputs": [tensor | {"name": "z"}]}, "inputs[0].name is 'z'"),
        ({"inputs": [tensor | {"datatype": "BYTES"}]}, "datatype is 'BYTES'"),
        ({"inputs": [tensor | {"shape": [-1]}]}, "-1"),
        ({"inputs": [tensor | {"shape": [1 << 40] * 2}]}, "shape"),
        ({"inputs": [tensor | {"parameters": shared}]}, "needs both shared_memory_region and"),
        ({"outputs": [{"name": "z"}]}, "outputs[0].name is 'z'"),
        ({"raw_input_contents": [b"123"]}, "raw_input_contents: data has too few bytes"),
        ({"raw_input_contents": [b"1234"] * 2}, "raw_input_contents has 2 entries"),
        ({"raw_input_contents": [b"", b"1234"]}, "raw_input_contents has 2 entries"),
        ({"inputs": listed(int_contents=[1] * 4)["inputs"]}, "both"),
        (listed(int_contents=[1] * 3), "int_contents has 3 elements"),
        (listed(int_contents=[1, 2, 300, 4]), "int_contents[2] is 300"),
        (listed(fp32_contents=[1] * 4), "in int_contents"),
        (listed(bytes_contents=[b""] * 5000), "the most is 4096"),
        (fields_of("sum", x, axis=0), "'axis' is unknown"),
        (fields_of("sum", x, axes=""), "axes is ''"),
        (fields_of("sum", x, axes=0.5), "axes is '0.5'"),
        (fields_of("sum", x, axes=3), "3"),
        (fields_of("sum", x, axes=",".join("0" * 10_000)), "a shorter list"),
        (fields_of("sum", x, keep_dims=2), "true or false"),
    ]:
        text = refusal(channel, "ModelInfer", **good | change)
        assert text.startswith("INVALID_ARGUMENT"), text
        assert message in text
    newer = request_of("ModelInfer", **good).SerializeToString() + b"\x78\x01"
    assert "unknown field, number 15" in refusal(channel, "ModelInfer", newer)
    overflow = fields_of("sum", np.full(3, 1 << 62))
    assert refusal(channel, "ModelInfer", **overflow).startswith("OUT_OF_RANGE")


def test_an_unknown_model_or_version_is_not_found(channel):
    for model in [{"name": "median"}, {"name": "sum", "version": "2"}]:
        assert not call(channel, "ModelReady", **model).ready
        assert refusal(channel, "ModelMetadata", **model).startswith("NOT_FOUND")
        assert refusal(channel, "ModelConfig", **model).startswith("NOT_FOUND")
    assert "logsumexp" in refusal(channel, "ModelInfer", **fields_of("median", np.zeros(1)))


def test_it_shares_the_budget_the_limits_and_the_metrics(serve, tmp_path):
    # A payload that was copied in parsing would count three times, and could not fit.
    server = serve(tmp_path, "--memory-limit=16MiB", "--max-message-size=8MiB")
    x = np.ones((7 << 20, 1), np.uint8)
    with connect(server.target) as channel:
        assert infer(channel, "sum", x) == x.size
        for too_large in [fields_of("sum", x, axes=1), fields_of("sum", np.ones(9 << 20, bool))]:
            assert refusal(channel, "ModelInfer", **too_large).startswith("RESOURCE_EXHAUSTED")
    series = scrape(server)
    assert series['sumac_input_bytes_total{device="cpu"}'] == x.size
    assert series['sumac_compute_duration_seconds_count{device="cpu",op="sum"}'] == 1
    assert [line["method"] for line in server.events("failed_call", 2)] == ["ModelInfer"] * 2


def test_a_draining_server_is_live_and_not_ready(serve, tmp_path):
    server = serve(tmp_path, "--drain-delay=600")
    with connect(server.target) as channel:
        try:
            assert call(channel, "ServerMetadata").version == server.json("info")["version"]
            assert call(channel, "ServerReady").ready
            watch = channel.unary_stream(path_of("Watch"))(b"", 60)
            next(watch)
        finally:
            server.process.send_signal(signal.SIGINT)
        next(watch)
        assert call(channel, "ServerLive").live
        assert not call(channel, "ServerReady").ready
        assert not call(channel, "ModelReady", name="sum").ready


def test_reflection_describes_every_service_as_it_is_declared(channel):
    def ask(*questions):
        requests = [request_of("ServerReflectionInfo", **q).SerializeToString() for q in questions]
        replies = channel.stream_stream(path_of("ServerReflectionInfo"))(iter(requests), 60)
        return [reply_of("ServerReflectionInfo", reply) for reply in replies]

    declared = {m.containing_service.full_name: m.containing_service for m in methods().values()}
    listing, unknown = ask({"list_services": ""}, {"file_containing_symbol": "no.Such"})
    assert [s.name for s in listing.list_services_response.service] == sorted(declared)
    assert unknown.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]
    answers = ask(*({"file_containing_symbol": name} for name in declared))
    for answer, service in zip(answers, declared.values(), strict=True):
        first = answer.file_descriptor_response.file_descriptor_proto[0]
        (described,) = descriptor_pb2.FileDescriptorProto.FromString(first).service
        assert [method.name for method in described.method] == list(service.methods_by_name)


def test_with_shared_memory_an_output_is_described_as_of_any_size(sharing):
    with connect(sharing.target) as channel:
        assert call(channel, "ModelMetadata", name="sum").outputs[0].shape == [-1]
        assert call(channel, "ModelConfig", name="sum").config.output[0].dims == [-1]
