"""write_seeds.py FOLDER: writes the fuzzer's first inputs, a corpus for each format."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy

KEPT_STATES = Path(__file__).parents[1] / "python" / "kept_states"
ARRAYS = {
    "plain": np.arange(6, dtype="<f4").reshape(2, 3),
    "swapped": np.asfortranarray(np.arange(24, dtype=">c8").reshape(2, 3, 4)),
    "scalar": np.array(True),
    "empty": np.zeros((0, 3), "u2"),
    "structured": np.zeros(2, [("x", "i4")]),
    "pickled": np.array([None]),
}


def npy(array, version):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def npz(names, method):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for index, name in enumerate(names):
            with archive.open(f"{name}é.npy", "w", force_zip64=index == 0) as member:
                member.write(npy(ARRAYS[name], None))
    return out.getvalue()


def bare(file, start, length_bytes):
    """The form of input that file_fuzzer.cc completes with the header's length."""
    header = start + length_bytes
    end = header + int.from_bytes(file[start:header], "little")
    return file[header:end].rstrip() + b"\0" + file[end:]


def main(folder):
    checkpoint = safetensors.numpy.save(
        {name: ARRAYS[name] for name in ("plain", "scalar", "empty")}, {"format": "np"}
    )
    weight_map = {"plain": "a", "scalar": "link", "empty": "../root/a", "gone": "b"}
    corpora = {
        "npy": [npy(array, (major, 0)) for array in ARRAYS.values() for major in (1, 2, 3)]
        + [bare(npy(array, (1, 0)), 8, 2) for array in ARRAYS.values()],
        "npz": [
            npz(names, method)
            for names in ([], ["plain"], ["swapped", "pickled"])
            for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        ],
        "safetensors": [checkpoint, bare(checkpoint, 0, 8)],
        "index": [json.dumps({"metadata": {"total_size": 25}, "weight_map": weight_map}).encode()],
        "state": [path.read_bytes() for path in sorted(KEPT_STATES.rglob("*.state"))],
    }
    for name, seeds in corpora.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds):
            (folder / name / f"seed-{index}").write_bytes(seed)

    root = folder / "root"
    root.mkdir(exist_ok=True)
    (root / "a").write_bytes(checkpoint)
    if not (root / "link").is_symlink():
        (root / "link").symlink_to("a")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
