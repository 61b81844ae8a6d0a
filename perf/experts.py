"""Times polygemm.grouped_gemm beside torch._grouped_mm, on 64 experts of uneven size.

Usage: experts.py [SEED [CASES]]

Each case draws a layer's shape, a mean count of tokens, and the experts' shares of them. PyTorch
runs in bf16 throughout. FP8 operands are quantised beforehand. Every result is checked.
"""

import functools
import random
import statistics
import sys
from collections.abc import Callable
from typing import Any

import polygemm as pg
import torch

EXPERTS = 64
ROUNDS = 5
CALLS = 6
MEAN_TOKENS = (8, 32, 64, 128, 256, 512, 1024, 2048)
FP8 = {"fp8 rows": ("e4m3:row", "e4m3:row"), "fp8 blocks": ("e4m3:1x128", "e4m3:128x128")}


def seconds_of(multiply: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    multiply()
    start.record()
    for _ in range(CALLS):
        multiply()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / CALLS


def medians_of(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    rounds = [{name: seconds_of(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}


def check(d: Any, a: Any, b: Any, ends: list[int]) -> None:
    a, b = (pg.dequantize(x) if isinstance(x, pg.Quantized) else x for x in (a, b))
    for first, end, weights in zip([0, *ends[:-1]], ends, b, strict=True):
        expected = a[first:end].float() @ weights.float()
        atol = 2**-8 * len(weights) ** 0.5
        torch.testing.assert_close(d[first:end].float(), expected, rtol=2**-8, atol=atol)


def drawn_ends(draw: random.Random, mean: int) -> list[int]:
    """The shares are log-normal, so the busiest expert gets about five times the mean."""
    shares = [draw.lognormvariate(0, 0.8) for _ in range(EXPERTS)]
    return [round(sum(shares[: at + 1]) / sum(shares) * EXPERTS * mean) for at in range(EXPERTS)]


def ratios_of(n: int, k: int, ends: list[int]) -> dict[str, float]:
    a = torch.randn(ends[-1], k, device="cuda", dtype=torch.bfloat16)
    # Even the smallest weights are several times the size of the L2 cache.
    w = torch.randn(EXPERTS, n, k, device="cuda", dtype=torch.bfloat16)
    offsets = torch.tensor(ends, device="cuda", dtype=torch.int32)
    pairs: dict[str, tuple[Any, Any]] = {"bf16": (a, w.mT), "N-major": (a, w.mT.contiguous())}
    calls: dict[str, Callable[[], object]] = {
        f"torch {name}": functools.partial(torch._grouped_mm, *pair, offsets)
        for name, pair in pairs.items()
    }
    pairs |= {name: (pg.quantize(a, x), pg.quantize(w, y).T) for name, (x, y) in FP8.items()}
    for name, pair in pairs.items():
        calls[name] = functools.partial(pg.grouped_gemm, *pair, offsets, out_dtype=torch.bfloat16)
        check(calls[name](), *pair, ends)
    seconds = medians_of(calls)
    print(f"{2e-12 * ends[-1] * n * k / seconds['bf16']:8.0f}", end="")
    return {
        name: seconds.get(f"torch {name}", seconds["torch bf16"]) / seconds[name] for name in pairs
    }


def main() -> None:
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else random.randrange(10**6)
    cases = int(sys.argv[2]) if len(sys.argv) > 2 else 2 * len(MEAN_TOKENS)
    draw = random.Random(seed)
    torch.manual_seed(seed)
    print(f"{torch.cuda.get_device_name()}, seed {seed}; PyTorch's time over ours")
    print("tokens     N     K TFLOP/s", *(f"{name:>10}" for name in ("bf16", "N-major", *FP8)))
    rows = []
    for case in range(cases):
        mean = MEAN_TOKENS[case % len(MEAN_TOKENS)]
        n, k = (128 * draw.randint(8, 56) for _ in range(2))
        print(f"{mean:6} {n:5} {k:5}", end="")
        rows.append(list(ratios_of(n, k, drawn_ends(draw, mean)).values()))
        print("", *(f"{ratio:10.2f}" for ratio in rows[-1]), flush=True)
    for title, summary in (("mean", statistics.geometric_mean), ("least", min)):
        print(f"{title:26}", *(f"{summary(column):10.2f}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
