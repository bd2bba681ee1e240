"""Writes .safetensors files that its own library would refuse to, and indexes of them."""

import json
import struct

import numpy as np
import safetensors.numpy


def by_hand(header, elements):
    """`header` is the JSON's text."""
    return struct.pack("<Q", len(header.encode())) + header.encode() + elements


def entry(name, dtype, count, begin, end):
    fields = {"dtype": dtype, "shape": [count], "data_offsets": [begin, end]}
    return f"{json.dumps(name)}: {json.dumps(fields)}"


def save(path, **values):
    path.parent.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file({k: np.array(v, "f4") for k, v in values.items()}, path)


def save_index(path, **shards):
    path.write_text(json.dumps({"metadata": {}, "weight_map": shards}))
