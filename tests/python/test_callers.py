"""Named callers: their spaces, quotas and paths, in every RPC."""

import json
import subprocess

import grpc
import numpy as np
import pytest
import sumac
import zarr
from conftest import BIN
from object_server import serving_objects
from protocol import connect, eventually, methods, path_of, request_of
from safetensors.numpy import save_file

Code = grpc.StatusCode
CALLERS = [
    {
        "name": "team-a",
        "token": "ta",
        "space": "a",
        "store_limit": "1MiB",
        "paths": ["a", "web:x.zarr"],
    },
    {"name": "mate", "token": "tm", "space": "a"},
    {"name": "site-3", "token": "ts", "space": "a", "contribute_only": True},
    {"name": "team-b", "token": "tb", "paths": ["b/"]},
]


@pytest.fixture
def server(serve, tmp_path, shm):
    root = tmp_path / "root"
    for folder in "a", "ab", "b":
        (root / folder).mkdir(parents=True)
        np.save(root / folder / "x.npy", np.arange(4.0))
    for name in "x.zarr", "x.zarr2":
        zarr.create_array(tmp_path / "web" / name, data=np.arange(4.0))
    (tmp_path / "callers.json").write_text(json.dumps({"callers": CALLERS}), "utf-8-sig")
    with serving_objects(tmp_path / "web") as web:
        flags = ["--callers", tmp_path / "callers.json", f"--mount=web={web.endpoint}/bucket"]
        server = serve(root, *flags, "--shared-memory", shm)
        server.root = root
        yield server


def client_of(server, token):
    return sumac.Client(server.target, token=token)


def uses_of_team_a(state):
    """For each RPC, requests that touch what team-a has, and what that is."""
    values = {"dtype": "DTYPE_FLOAT64", "shape": [4], "values": [1, 2, 3, 4]}
    shared = {"dtype": "DTYPE_FLOAT64", "shape": [4], "shared": {"region": "region"}}
    named = [("space", {"stored": {"name": "w"}}), ("path", {"file": {"path": "a/x.npy"}})]
    inputs = [*named, ("space", {"tensor": shared})]
    reductions = [(what, {"ops": ["OP_SUM"], **each}) for what, each in inputs]
    plain = {"ops": ["OP_SUM"], "tensor": values}
    reductions += [
        (what, plain | {role: each}) for what, each in inputs for role in ("weights", "minus")
    ]
    reductions += [("space", plain | {"output": {"region": "region", "offset": 64, "size": 8}})]
    stream = [
        (what, {"request": each}) for what, each in reductions if each.get("tensor") != values
    ]
    total = {"accumulator": {"name": "total"}}
    in_region = {
        "shared_memory_region": {"string_param": "r"},
        "shared_memory_byte_size": {"int64_param": 32},
    }
    return {
        "Reduce": reductions,
        "ReduceStream": stream,
        "ReduceBatch": [(what, {"requests": [each]}) for what, each in reductions],
        "Merge": [("member", {"data": state})],
        "Finish": [("member", {"data": state})],
        "PutTensor": [
            *((what, {"name": "copy", "overwrite": True, "source": each}) for what, each in named),
            ("space", {"name": "copy", "overwrite": True, "tensor": shared}),
        ],
        "GetTensor": named,
        "DeleteTensor": [("space", {"name": "doomed"})],
        "ListTensors": [("member", {})],
        "DescribeFile": [("path", {"path": "a/x.npy"}), ("path", {"tensor": {"path": "a/x.npy"}})],
        "GetServerInfo": [("anyone", {})],
        "CreateAccumulator": [
            ("member", {"name": "new", "overwrite": True, "reduction": {"ops": ["OP_SUM"]}})
        ],
        "OpenAccumulator": [("contributor", {"name": "total"})],
        "Contribute": [
            ("contributor", total | {"id": "sent", "tensors": [{"tensor": values}]}),
            ("space", total | {"id": "shared", "tensors": [{"tensor": shared}]}),
            *((what, total | {"id": what, "tensors": [{"source": each}]}) for what, each in named),
        ],
        "ReadAccumulator": [("space", total), ("space", total | {"export_state": True})],
        "ServerLive": [("member", {})],
        "ServerReady": [("member", {})],
        "ServerMetadata": [("member", {})],
        "ModelReady": [("member", {"name": "sum"})],
        "ModelMetadata": [("member", {"name": "sum"})],
        "ModelConfig": [("member", {"name": "sum"})],
        "ModelInfer": [
            (
                "space",
                {
                    "model_name": "sum",
                    "inputs": [
                        {"name": "x", "datatype": "FP64", "shape": [4], "parameters": in_region}
                    ],
                },
            )
        ],
        "SystemSharedMemoryRegister": [("space", {"name": "{token}", "key": "region"})],
        "SystemSharedMemoryStatus": [("space", {"name": "r"})],
        "SystemSharedMemoryUnregister": [("member", {"name": "absent"})],
        "ServerReflectionInfo": [("anyone", {"list_services": ""})],
    }


OK, DENIED, ABSENT = Code.OK, Code.PERMISSION_DENIED, Code.NOT_FOUND
# For team-b, site-3, mate and team-a.
EXPECTED = {
    "anyone": [OK, OK, OK, OK],
    "member": [OK, DENIED, OK, OK],
    "contributor": [ABSENT, OK, OK, OK],
    "space": [ABSENT, DENIED, OK, OK],
    "path": [DENIED, DENIED, DENIED, OK],
}


def ending(channel, name, token, fields):
    fields = {key: token if value == "{token}" else value for key, value in fields.items()}
    request = request_of(name, **fields).SerializeToString()
    headers = [("authorization", f"Bearer {token}")]
    try:
        replies = list(channel.stream_stream(path_of(name))(iter([request]), 60, headers))
    except grpc.RpcError as error:
        return error.code()
    if name != "ReduceBatch":
        return OK
    (item,) = sumac._pb.ReduceBatchResponse.FromString(replies[0]).items
    return next(code for code in Code if code.value[0] == item.code)


def test_every_rpc_shows_each_caller_only_their_own(server, shm):
    with client_of(server, "ta") as owner, connect(server.target) as channel:
        owner.put("w", np.arange(4.0))
        owner.accumulator("total", "sum").add(np.arange(4.0))
        assert owner.info().shared_memory == str(shm / "a")
        np.arange(16.0).tofile(shm / "a" / "region")
        register = {"name": "r", "key": "region", "byte_size": 32}
        assert ending(channel, "SystemSharedMemoryRegister", "ta", register) == OK
        uses = uses_of_team_a(bytes(owner.partial([1], "sum")))
        guarded = [path for path in methods() if not path.startswith("/grpc.health.")]
        assert {path.rpartition("/")[2] for path in guarded} == uses.keys()
        for name, requests in uses.items():
            for what, fields in requests:
                assert ending(channel, name, "wrong", fields) == Code.UNAUTHENTICATED
                for token, expected in zip(["tb", "ts", "tm", "ta"], EXPECTED[what], strict=True):
                    owner.put("doomed", [1], overwrite=True)
                    if (name, token) == ("Contribute", "tb"):
                        expected = ABSENT
                    assert ending(channel, name, token, fields) == expected, (name, token, fields)


def test_spaces_have_names_of_their_own_and_the_log_says_who_did_what(server):
    with (
        client_of(server, "ta") as a,
        client_of(server, "tb") as b,
        client_of(server, "ts") as site,
    ):
        ours, theirs = a.put("w", [1]), b.put("w", [2])
        assert (a.sum(ours), b.sum(theirs), b.list_tensors()) == (1, 2, [theirs])
        b.delete("w")
        assert a.list_tensors() == [ours]
        total = a.accumulator("total", "sum")
        opened = site.open_accumulator("total")
        assert total.add([1], id="same") and opened.add([2], id="same")
        assert site.open_accumulator("total").contributions == 0
        assert (total.result()["sum"], b.list_accumulators()) == (3, [])
        assert (a.info().mounts, b.info().mounts, site.info().shared_memory) == (("web",), (), None)
        with pytest.raises(sumac.PermissionDeniedError, match="site-3"):
            opened.result()
    puts = [(line["caller"], line["space"], line["name"]) for line in server.events("put", 3)]
    assert puts == [("team-a", "a", "w"), ("team-b", "team-b", "w"), ("team-a", "a", "total")]
    assert [line["caller"] for line in server.events("deleted", 1)] == ["team-b"]
    (refusal,) = server.events("failed_call", 1)
    assert (refusal["caller"], refusal["code"]) == ("site-3", "PERMISSION_DENIED")


def test_a_quota_covers_tensors_and_accumulators(server):
    with client_of(server, "ta") as a, client_of(server, "tm") as mate:
        a.put("half", np.zeros(600_000, "u1"))
        a.accumulator("total", "mean", axis=())
        with pytest.raises(sumac.ResourceExhaustedError, match=r"team-a .* store_limit"):
            a.put("more", np.zeros(600_000, "u1"))
        with pytest.raises(sumac.ResourceExhaustedError, match=r"team-a .* store_limit"):
            mate.open_accumulator("total").add(np.zeros(100_000, "f4"))
        mate.put("large", np.zeros(2_000_000, "u1"))
        mate.delete("half")
        assert mate.open_accumulator("total").add(np.zeros(100_000, "f4"))


def test_no_path_or_link_leads_out_of_a_callers_paths(server):
    root = server.root
    (root / "a/inside.npy").symlink_to("../a/x.npy")
    (root / "a/link.npy").symlink_to("../b/x.npy")
    (root / "a/absolute.npy").symlink_to(root / "b/x.npy")
    (root / "a/up").symlink_to("..")
    save_file({"w": np.ones(2)}, root / "b/m.safetensors")
    (root / "a/model").mkdir()
    (root / "a/model/m.safetensors").symlink_to("../../b/m.safetensors")
    (root / "a/m.safetensors.index.json").write_text('{"weight_map": {"w": "../b/m.safetensors"}}')
    zarr.create_array(root / "a/z", data=np.arange(4.0))
    zarr.create_array(root / "b/z", data=np.arange(4.0))
    with client_of(server, "ta") as a, client_of(server, "tb") as b:
        assert b.sum(b.file("b/m.safetensors")) == 2
        for path in (
            "a/x.npy",
            "./a//inside.npy",
            "a/up/a/x.npy",
            "a/z",
            "web:x.zarr",
            "web:/x.zarr/",
        ):
            assert a.sum(a.file(path)) == 6
        outside = ["b/x.npy", "b/absent.npy", "absent/x.npy", "ab/x.npy", "a/../b/x.npy", "."]
        outside += ["b/../a/x.npy", "a/link.npy", "a/absolute.npy", "a/up/b/x.npy", "a/up"]
        outside += [
            "web:x.zarr2",
            "web:x.zarr/../x.zarr2",
            "web:",
            "other:x",
            str(root / "b/x.npy"),
        ]
        for path in outside:
            with pytest.raises(sumac.PermissionDeniedError):
                a.file(path)
        with pytest.raises(sumac.PermissionDeniedError):
            a.files(["a/x.npy", "b/x.npy"])
        for path in "a/model", "a/m.safetensors.index.json":
            with pytest.raises(sumac.SumacError, match="this caller may read"):
                a.sum(a.file(path, "w"))
        (root / "a/z/c/0").unlink()
        (root / "a/z/c/0").symlink_to(root / "b/z/c/0")
        with pytest.raises(sumac.PermissionDeniedError):
            a.sum(a.file("a/z"))


def test_a_changed_file_holds_for_the_next_call(server, tmp_path):
    with client_of(server, "ta") as a:
        stored = a.put("w", [1])
        (tmp_path / "callers.json").write_text('{"callers": [{"name": "team-a", "token": "ta",}]}')
        assert '"ta"' not in server.events("reload_failed", 1)[0]["message"]
        assert a.sum(stored) == 1
        (tmp_path / "callers.json").write_text('{"callers": [{"name": "team-a", "token": "ta"}]}')
        eventually(lambda: a.list_tensors() == [])
    with client_of(server, "tb") as b, pytest.raises(sumac.UnauthenticatedError):
        b.info()


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([], "at least one"),
        ([{"name": "a"}], "caller 1: token"),
        ([{"name": "../a", "token": "secret"}], "name must be"),
        ([{"name": "a", "token": "secret", "contribute-only": True}], "contribute_only"),
        ([{"name": "a", "token": "secret", "contribute_only": "false"}], "true or false"),
        ([{"name": "a", "token": "secret", "paths": "models"}], "list of paths"),
        ([{"name": "a", "token": "secret", "paths": ["a/.."]}], "list of paths"),
        ([{"name": "a", "token": "secret", "store_limit": "much"}], "store_limit"),
        (
            [{"name": "a", "token": "secret"}, {"name": "b", "token": "secret"}],
            "caller 2 has the token",
        ),
    ],
)
def test_a_bad_file_stops_the_start_and_names_the_cause(tmp_path, entries, words):
    (tmp_path / "callers.json").write_text(json.dumps({"callers": entries}))
    command = [
        BIN / "sumac-server",
        "--cuda=off",
        "--listen=127.0.0.1:0",
        "--metrics-listen=127.0.0.1:0",
    ]
    command += ["--callers", tmp_path / "callers.json"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert words in ended.stderr and "secret" not in ended.stderr
