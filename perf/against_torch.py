"""Times polygemm.gemm beside torch.matmul on a GPU, each making a new result.

Usage: against_torch.py [SIDE]
"""

import statistics
import sys
from collections.abc import Callable

import polygemm
import torch

ROUNDS = 61
CALLS = 16


def seconds_of(multiply: Callable[..., object], pairs: list[tuple[object, object]]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for call in range(CALLS):
        multiply(*pairs[call % len(pairs)])
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / CALLS


def main() -> None:
    side = int(sys.argv[1]) if len(sys.argv) > 1 else 4096
    # Together these exceed the L2 cache.
    matrices = [torch.randn(side, side, device="cuda", dtype=torch.bfloat16) for _ in range(8)]
    for layout in ("a @ b.T", "a @ b"):
        pairs = [
            (a, b.T if layout.endswith("T") else b)
            for a, b in zip(matrices[::2], matrices[1::2], strict=True)
        ]
        a, b = pairs[0]
        torch.testing.assert_close(
            polygemm.gemm(a, b).double(), a.double() @ b.double(), rtol=2**-8, atol=side * 2**-18
        )
        rounds = [
            [seconds_of(multiply, pairs) for multiply in (polygemm.gemm, torch.matmul)]
            for _ in range(ROUNDS)
        ]
        ours, theirs = (
            2e-12 * side**3 / statistics.median(each) for each in zip(*rounds, strict=True)
        )
        print(f"{layout:8} {ours:6.1f} TFLOP/s, torch {theirs:6.1f}, ratio {ours / theirs:.3f}")


if __name__ == "__main__":
    main()
