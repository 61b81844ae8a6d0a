"""Prints what ten times the input costs each reader of files, near its limit.

Takes the path of the command. The cost of a tiny file is taken off both sides.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

RESULTS = Path(__file__).parent / "results" / "nvidia-h200.json"


def npy(count: int) -> bytes:
    header = f"{{'descr': '>f8', 'fortran_order': True, 'shape': ({count}, 100), }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(800 * count)


def safetensors(header: object, data_bytes: int) -> bytes:
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(data_bytes)


def scalar_at(index: int) -> object:
    return {"dtype": "U8", "shape": [1, 1], "data_offsets": [index, index + 1]}


def tensors(count: int) -> bytes:
    return safetensors({f"w{index}": scalar_at(index) for index in range(count)}, count)


def metadata(count: int) -> bytes:
    notes = {f"note{index}": "text" for index in range(count)}
    return safetensors({"__metadata__": notes, "w0": scalar_at(0)}, 1)


def model_index(count: int) -> bytes:
    Path("1.safetensors").write_bytes(tensors(1))
    return json.dumps({"weight_map": {f"w{i}": "1.safetensors" for i in range(count)}}).encode()


def market_array(count: int) -> bytes:
    return b"%%%%MatrixMarket matrix array real general\n%d 1\n" % count + b"1.25D0\n" * count


def market_coordinates(count: int) -> bytes:
    entries = "".join(f"{1 + index % 100} 1 0.5\n% note\n" for index in range(count))
    return f"%%MatrixMarket matrix coordinate real symmetric\n100 100 {count}\n{entries}".encode()


def shapes(count: int) -> bytes:
    rows = "".join(f"g{index // 10};{1 + index};64;64\n" for index in range(count))
    return f"Title\ngroup;m;n;k\n{rows}".encode()


def results(count: int) -> bytes:
    document = json.loads(RESULTS.read_text())
    document["rows"] = [{**document["rows"][0], "m": 1 + index} for index in range(count)]
    return json.dumps(document).encode()


def devices(count: int) -> bytes:
    entries = "".join(f"[own{index}]\nlike = h100\n" for index in range(count))
    return f"version = 1\n{entries}".encode()


DEQUANTIZE = "dequantize {} -o d.npy --backend systolic"
CASES: list[tuple[Callable[[int], bytes], int, str, str]] = [
    (npy, 200_000, "a.npy", DEQUANTIZE),
    (tensors, 180_000, "m.safetensors:w0", DEQUANTIZE),
    (metadata, 600_000, "m.safetensors:w0", DEQUANTIZE),
    (model_index, 2_000_000, "m.index.json:w0", DEQUANTIZE),
    (market_array, 5_000_000, "a.mtx", DEQUANTIZE),
    (market_coordinates, 5_000_000, "a.mtx", DEQUANTIZE),
    (shapes, 50_000, "s.csv", "report --shapes {} --predict tpu-v5e -o r.csv"),
    (results, 100_000, "r.json", "report {} -o r.csv"),
    (devices, 1000, "d.ini", "formats --devices {}"),
]


def cost(command: list[str]) -> tuple[float, float]:
    """The processor's seconds and the peak in MB, each the least of three runs."""
    runs = []
    for _ in range(3):
        # A child's peak starts from its parent's, so a small program must stand between.
        timed = ["time", "--format", "%U %S %M", "--output", "cost", *command]
        subprocess.run(timed, check=True, capture_output=True)
        user, system, kilobytes = map(float, Path("cost").read_text().split())
        runs.append((user + system, kilobytes / 1000))
    return min(run[0] for run in runs), min(run[1] for run in runs)


def main() -> None:
    polygemm = str(Path(sys.argv[1]).resolve())
    print(f"{'input':20}{'MB':>8}{'seconds':>9}{'growth':>8}{'peak MB':>9}{'growth':>8}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for make, count, argument, line in CASES:
            costs = []
            for size in (1, count // 10, count):
                written = Path(argument.partition(":")[0]).write_bytes(make(size))
                costs.append(cost([polygemm, *line.format(argument).split()]))
            columns = [
                f"{large:9.2f}{(large - tiny) / max(small - tiny, 0.01):8.1f}"
                for tiny, small, large in zip(*costs, strict=True)
            ]
            print(f"{make.__name__:20}{written / 1e6:8.1f}{''.join(columns)}", flush=True)


if __name__ == "__main__":
    main()
