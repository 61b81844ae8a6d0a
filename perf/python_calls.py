"""Times the host's part of small calls of polygemm.gemm, beside PyTorch's own calls.

Usage: python_calls.py [DEVICE]

A GPU finishes such products faster than they are queued, so the time of a run of calls is the
host's. On a CPU it includes the arithmetic, which the tiny sides there keep small.
"""

import statistics
import sys
import time
from collections.abc import Callable

import polygemm as pg
import torch

ROUNDS = 41
CALLS = 200

Call = Callable[[], object]


def microseconds_of(call: Call, device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize(device)
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def cases_on(device: str) -> dict[str, tuple[Call, Call]]:
    side = 2 if device == "cpu" else 64
    a, b, out = (torch.randn(side, side, device=device) for _ in range(3))
    x, y, u, v = a.bfloat16(), b.bfloat16(), a.half(), b.half()
    linear = torch.nn.Linear(side, side, device=device, dtype=torch.bfloat16)
    quantized = pg.nn.convert(linear, "mxfp4")
    return {
        "f32": (lambda: pg.gemm(a, b), lambda: torch.matmul(a, b)),
        "f32, out": (lambda: pg.gemm(a, b, out=out), lambda: torch.matmul(a, b, out=out)),
        "bf16": (lambda: pg.gemm(x, y), lambda: torch.matmul(x, y)),
        "bf16, b.T": (lambda: pg.gemm(x, y.T), lambda: torch.matmul(x, y.T)),
        "f16, out_dtype": (lambda: pg.gemm(u, v, out_dtype=u.dtype), lambda: torch.matmul(u, v)),
        "f16, searched": (lambda: pg.gemm(u, v), lambda: torch.matmul(u, v)),
        "Linear, mxfp4": (lambda: quantized(x), lambda: linear(x)),
    }


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu"
    print(f"{device:16} polygemm us  torch us  ratio of speeds")
    with torch.no_grad():
        for name, calls in cases_on(device).items():
            rounds = [[microseconds_of(call, device) for call in calls] for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(each) for each in zip(*rounds, strict=True))
            print(f"{name:16}{ours:12.2f}{theirs:10.2f}{theirs / ours:17.2f}")


if __name__ == "__main__":
    main()
