"""Times polygemm.gemm beside torch.matmul on a GPU, each making a new result. Then it times a
layer with an epilogue beside PyTorch's calls for the same result.

Usage: against_torch.py [SIDE]
"""

import statistics
import sys
from collections.abc import Callable, Sequence
from typing import Any

import polygemm
import torch

ROUNDS = 61
CALLS = 16

Operands = Sequence[tuple[Any, ...]]


def seconds_of(multiply: Callable[..., object], operands: Operands) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for call in range(CALLS):
        multiply(*operands[call % len(operands)])
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / CALLS


def compare(
    label: str, ours: Callable[..., object], theirs: Callable[..., object], operands: Operands
) -> None:
    a, b = operands[0][:2]
    rounds = [[seconds_of(each, operands) for each in (ours, theirs)] for _ in range(ROUNDS)]
    own, other = (
        2e-12 * a.numel() * b.shape[1] / statistics.median(each)
        for each in zip(*rounds, strict=True)
    )
    print(f"{label:20} {own:6.1f} TFLOP/s, torch {other:6.1f}, ratio {own / other:.3f}")


def normal(*shape: int) -> Any:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def compare_products(side: int) -> None:
    # Together these exceed the L2 cache.
    matrices = [normal(side, side) for _ in range(8)]
    for layout in ("a @ b.T", "a @ b"):
        pairs = [
            (a, b.T if layout.endswith("T") else b)
            for a, b in zip(matrices[::2], matrices[1::2], strict=True)
        ]
        a, b = pairs[0]
        torch.testing.assert_close(
            polygemm.gemm(a, b).double(), a.double() @ b.double(), rtol=2**-8, atol=side * 2**-18
        )
        compare(layout, polygemm.gemm, torch.matmul, pairs)


def compare_epilogues(m: int = 8192, n: int = 8192, k: int = 1024) -> None:
    layers = [(normal(m, k), (normal(n, k) / k**0.5).T, normal(n), normal(m, n)) for _ in range(4)]
    functions = torch.nn.functional
    calls: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        "bias": (
            lambda a, b, bias, _: polygemm.gemm(a, b, col_bias=bias),
            lambda a, b, bias, _: torch.addmm(bias, a, b),
        ),
        "bias and GELU": (
            lambda a, b, bias, _: polygemm.gemm(a, b, col_bias=bias, activation="gelu"),
            lambda a, b, bias, _: functions.gelu(torch.addmm(bias, a, b)),
        ),
        "bias and SiLU": (
            lambda a, b, bias, _: polygemm.gemm(a, b, col_bias=bias, activation="silu"),
            lambda a, b, bias, _: functions.silu(torch.addmm(bias, a, b)),
        ),
        "bias and C": (
            lambda a, b, bias, c: polygemm.gemm(a, b, c, col_bias=bias),
            lambda a, b, bias, c: torch.addmm(bias, a, b).add_(c),
        ),
    }
    for label, (ours, theirs) in calls.items():
        exact = theirs(*(each.double() for each in layers[0]))
        torch.testing.assert_close(ours(*layers[0]).double(), exact, rtol=2**-8, atol=2**-12)
        compare(label, ours, theirs, layers)


def main() -> None:
    print(f"seed {torch.seed()}")
    compare_products(int(sys.argv[1]) if len(sys.argv) > 1 else 4096)
    compare_epilogues()


if __name__ == "__main__":
    main()
