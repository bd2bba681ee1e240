"""States that earlier versions saved still open, and are laid out as docs/states.md says."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from kept_states.write import CUT, cases, further_cases, rows_of, state_of
from numpy_answers import assert_close

KEPT = Path(__file__).with_name("kept_states")
VERSIONS = ["1"]
CASES = list(cases())
FURTHER_CASES = {name: case for name, *case in further_cases()}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("name", "x", "ops", "options"), CASES, ids=[case[0] for case in CASES])
def test_a_kept_state_finishes_alone_and_with_a_new_one(client, version, name, x, ops, options):
    kept = (KEPT / version / f"{name}.state").read_bytes()
    rest = state_of(client, x, ops, options, CUT, None)
    shaping = {key: options[key] for key in options.keys() & {"keepdims", "skip_nan", "ddof"}}
    for states, rows in [([kept], x[:CUT]), ([rest, kept], x)]:
        got, expected = client.finish(states), client.reduce(rows, ops, 0, **options)
        assert list(got) == list(ops)
        for op in ops:
            assert got[op].dtype == expected[op].dtype
            assert_close(op, got[op], expected[op], rows, 0, **shaping)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", FURTHER_CASES)
def test_so_does_one_with_further_keys(client, version, name):
    x, ops, options = FURTHER_CASES[name]
    kept = (KEPT / version / f"{name}.state").read_bytes()
    rest = state_of(client, x, ops, options, CUT, None)
    bound = options.get("relative_error", 1e-6)
    for states, stop in [([kept], CUT), ([rest, kept], None)]:
        got = client.finish(states)
        expected = client.reduce(x[:stop], ops, 0, **rows_of(options, 0, stop))
        assert list(got) == list(ops)
        for op in ops:
            np.testing.assert_allclose(got[op], expected[op], bound, err_msg=op, strict=True)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def test_the_manual_is_enough_to_read_a_state(client):
    saved = bytes(client.partial(np.array([[1, 5], [3, -9], [2, 0]], "i2"), ["max", "mean"], 0))
    magic, version, length, count = struct.unpack_from("<8sIIq", saved)
    assert (magic, str(version), count) == (b"\x89SUMACST", VERSIONS[-1], 3)
    query = json.loads(saved[24 : 24 + length])
    assert (query["shape"], query["states"]) == ([None, 2], ["max", "integer_sum"])
    for end in 24 + length, len(saved) - 4:
        assert struct.unpack_from("<I", saved, end) == (crc32c(saved[:end]),)
    assert struct.unpack("<2qQqQq", saved[28 + length : -4]) == (3, 5, 6, 0, 2**64 - 4, -1)
