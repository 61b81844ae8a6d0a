"""Products of different sizes in one call. Each is a row of a table that the device reads."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _torch
from ._arguments import Options, factor_of, options_of
from ._arrays import BYTES_OF, ForeignGpu, Place, element_named, shared_place, view_of
from ._compiler import outside_graphs
from ._gradients import INHERITED_OPTIONS
from ._quantized import Quantized, Stack, dequantize, stack_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

SCALE_OF_ONE = int(np.float64(1).view(np.int64))


def _strided(matrix: _core.Matrix, start: Any = 0) -> list[Any]:
    """The words of the library's `Strided`, from that element on."""
    return [matrix.address + start * BYTES_OF[matrix.element], *matrix.strides[1:]]


def _group(sizes: Sequence[Any], matrices: Any, starts: Sequence[Any] = (0, 0, 0)) -> list[Any]:
    """The words of the library's `Group`. Sizes and starts may be vectors, for many at once."""
    places = [word for each in zip(matrices, starts, strict=True) for word in _strided(*each)]
    return [*sizes, *places, SCALE_OF_ONE]


def _input(array: Any, role: str, rank: int) -> Stack:
    stack = stack_of(array, role)
    view = stack.view
    if len(view.shape) != rank:
        raise ValueError(f"{role} has rank {len(view.shape)}, but needs rank {rank}")
    if isinstance(view.place, ForeignGpu):
        raise TypeError(f"{role} is on a GPU, where groups must be PyTorch's; use from_dlpack")
    if view.element not in BYTES_OF:
        raise TypeError(f"{role} holds {view.element}, which groups do not take; dequantize it")
    return stack_of(array.resolve_conj(), role) if view.is_conjugated else stack


def _address_of(array: Any) -> int:
    return int(array.data_ptr() if _torch.is_tensor(array) else array.ctypes.data)


class Groups:
    """What the products of a call share."""

    def __init__(
        self, pairs: Sequence[tuple[Stack, Stack]], alpha: complex, out_dtype: Any, options: Options
    ) -> None:
        first = pairs[0][0].view
        for a, b in ((x.view, y.view) for x, y in pairs):
            shared_place(**{"the first a": first.place, "an a": a.place, "a b": b.place})
            if a.shape[-1] != b.shape[-2]:
                raise ValueError(
                    f"an a has the shape {tuple(a.shape)} and its b {tuple(b.shape)}; "
                    "the columns of one must be as many as the rows of the other"
                )
            if not a.element == b.element == first.element:
                found = " and ".join(sorted({a.element, b.element, first.element}))
                raise TypeError(f"the groups hold {found}, but need one dtype; convert them")
        self.place, self.queue = first.place, first.place.queue()
        self.alpha, self.settings = factor_of(alpha, "alpha"), options_of(options)
        if out_dtype is not None:
            self.output = element_named(out_dtype, "out_dtype")
        elif any(x.codes is not None for pair in pairs for x in pair):
            self.output = max((self.output_of(*pair) for pair in pairs), key=BYTES_OF.__getitem__)
        else:
            self.output = self.output_of(*max(pairs, key=lambda pair: pair[0].view.shape[-1]))

    def output_of(self, a: Stack, b: Stack) -> str:
        """This also checks that each operand's scales run along K."""
        left, right = (
            x.codes or _core.Operand(x.view.matrices(0, 1, 0).at(0), False) for x in (a, b)
        )
        element = _core.result_element(
            self.queue, self.alpha, left, right, 0, None, self.settings, a.range, b.range
        )
        # These results are not searched for overflow.
        return "f32" if element == "f16" else element

    def run(self, table: Any, typical: Sequence[float], *scales: tuple[str, int]) -> None:
        """`scales` has the format of A and of B, each with the address of its list."""
        (a, b), sides = scales, [max(round(side), 1) for side in typical]
        address, count = _address_of(table), len(table)
        _core.gemm_groups(
            self.queue, self.alpha, address, count, a, b, self.output, sides, self.settings
        )


def _on_device(numbers: Any, place: Place) -> Any:
    if place.platform == "host":
        return numbers
    torch = sys.modules["torch"]
    if torch.cuda.is_current_stream_capturing():
        raise ValueError("a graph cannot capture a list on the host; pass offsets on the GPU")
    return torch.from_numpy(numbers).to(place.device, non_blocking=True)


def _scales_of(operands: Sequence[_core.Operand], role: str, place: Place) -> tuple[str, Any]:
    """The format that the operands share, and the list of their scales if it has any."""
    formats = sorted({operand.format for operand in operands})
    if len(formats) > 1:
        raise TypeError(f"{role} holds {' and '.join(formats)}, but needs one format; convert them")
    if not operands[0].is_scaled:
        return formats[0], None
    table = np.array([_strided(operand.scales) for operand in operands], np.int64)
    return formats[0], _on_device(table, place)


def _multiply_lists(a: Sequence[Any], b: Sequence[Any], *shared: Any) -> list[Any]:
    if isinstance(a, Quantized) or isinstance(b, Quantized):
        raise TypeError("without offsets, a and b must be sequences; quantize each matrix")
    if len(a) != len(b):
        raise ValueError(f"a has {len(a)} matrices and b has {len(b)}; they must be as many")
    pairs = [(_input(a[at], f"a[{at}]", 2), _input(b[at], f"b[{at}]", 2)) for at in range(len(a))]
    if not pairs:
        return []
    groups = Groups(pairs, *shared)
    lefts, rights = ([x.whole() for x in side] for side in zip(*pairs, strict=True))
    results, rows = [], []
    for (x, y), left, right in zip(pairs, lefts, rights, strict=True):
        if x.codes is not None or y.codes is not None:
            groups.output_of(x, y)
        if left.rotation != right.rotation:
            raise ValueError("an a and its b were rotated differently; use one rotation for both")
        (m, k), n = x.view.shape, y.view.shape[1]
        results.append(groups.place.empty((m, n), groups.output))
        d = view_of(results[-1], "the result").matrices(0, 1, 0)
        rows.append(_group((m, n, k), (left.values, right.values, d)))
    scales = _scales_of(lefts, "a", groups.place), _scales_of(rights, "b", groups.place)
    table = np.array(rows, np.int64)
    groups.run(
        _on_device(table, groups.place),
        table[:, :3].mean(0).tolist(),
        *((format, 0 if each is None else _address_of(each)) for format, each in scales),
    )
    return results


def _ends_of(offsets: Any, count: int, rows: int, place: Place) -> Any:
    """The offsets as dense integers of 32 or 64 bits, where the table is made."""
    is_on_gpu = _torch.is_tensor(offsets) and not offsets.is_cpu
    ends: Any = offsets if is_on_gpu else np.asarray(offsets)
    if tuple(ends.shape) != (count,):
        raise ValueError(f"offsets has the shape {tuple(ends.shape)}, but b has {count} matrices")
    if count > 0 and "int" not in str(ends.dtype):
        raise TypeError(f"offsets has the dtype {ends.dtype}; pass integers")
    if is_on_gpu:
        if place.platform == "host" or offsets.get_device() != place.device:
            raise ValueError(f"a is on {place} and offsets on {offsets.device}; move one of them")
        _torch.require_plain(ends, "offsets")
        return (ends if ends.dtype == sys.modules["torch"].int32 else ends.long()).contiguous()
    ends = ends.astype(np.int64)
    if (np.diff(ends, prepend=0, append=rows) < 0).any():
        raise ValueError(f"offsets must ascend from 0 or more to at most {rows}, the rows of a")
    return _on_device(ends, place)


def _multiply_rows(a: Any, b: Any, offsets: Any, *shared: Any) -> Any:
    left, right = _input(a, "a", 2), _input(b, "b", 3)
    groups = Groups([(left, right)], *shared)
    rows, (count, _, cols) = left.view.shape[0], right.view.shape
    ends = _ends_of(offsets, count, rows, groups.place)
    out = groups.place.empty((rows, cols), groups.output)
    if count == 0:
        out[...] = 0
        return out
    lists = groups.place.empty((_core.divided_rows_bytes(count) // 8,), "f64")
    _core.gemm_rows(
        groups.queue,
        groups.alpha,
        left.whole(),
        right.whole(),
        view_of(out, "the result").matrices(0, 1, 0),
        _address_of(ends),
        ends.itemsize,
        _address_of(lists),
        groups.settings,
    )
    return out


def _multiply_terms(a: Any, b: Any, ends: Any, out: Any, alpha: complex, options: Options) -> None:
    """Matrix i of `out` becomes the product over the terms from `ends[i - 1]` up to `ends[i]`."""
    torch = sys.modules["torch"]
    stacks = _input(a, "a", 2), _input(b, "b", 2), stack_of(out, "the result")
    groups = Groups([stacks[:2]], alpha, out.dtype, options)
    (count, rows, cols), depth = out.shape, a.shape[1]
    ends = torch.as_tensor(ends, device=a.device).long().clamp(0, depth).cummax(0).values
    starts, ones = torch.nn.functional.pad(ends[:-1], (1, 0)), torch.ones_like(ends)
    left, right, result = (x.view for x in stacks)
    matrices = torch.arange(count, device=a.device) * result.strides[0]
    words = _group(
        (rows, cols, ends - starts),
        [view.matrices(0, 1, 0) for view in (left, right, result)],
        (starts * left.strides[1], starts * right.strides[0], matrices),
    )
    table = torch.stack([ones * word for word in words], 1)
    groups.run(table, (rows, cols, depth / count), (left.element, 0), (left.element, 0))


def _in_one_dtype(x: Any, gradient: Any) -> tuple[Any, Any]:
    """Groups need one, which must hold both. Rounding to a format counts as the identity."""
    torch = sys.modules["torch"]
    if isinstance(x, Quantized):
        x = dequantize(x, torch.float32 if gradient.dtype == torch.float16 else gradient.dtype)
        x = torch.as_tensor(x)
    dtype = gradient.dtype if x.itemsize == 1 else torch.promote_types(x.dtype, gradient.dtype)
    return x.to(dtype), gradient.to(dtype)


@functools.cache
def _recorded_rows() -> Any:
    """`_multiply_rows` as a function that autograd records."""
    torch = sys.modules["torch"]

    def forward(ctx: Any, a: Any, b: Any, offsets: Any, *shared: Any) -> Any:
        out = _multiply_rows(a, b, offsets, *shared)
        ctx.codes = [x if isinstance(x, Quantized) else None for x in (a, b)]
        ctx.shared = shared
        tensors = [None if isinstance(x, Quantized) else x for x in (a, b)]
        ends = offsets if _torch.is_tensor(offsets) else torch.tensor(offsets)
        ctx.save_for_backward(*tensors, ends)
        return out

    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        *tensors, offsets = ctx.saved_tensors
        a, b = (codes or x for codes, x in zip(ctx.codes, tensors, strict=True))
        alpha, _, given = ctx.shared
        alpha = alpha.conjugate()
        options: Any = {key: value for key, value in given.items() if key in INHERITED_OPTIONS}
        # A broadcast gradient, as that of a sum, has strides that the fast kernels do not take.
        gradient, of_a, of_b = gradient.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            weights, g = _in_one_dtype(b, gradient)
            of_a = _multiply_rows(g, weights.mH, offsets, alpha, g.dtype, options).to(a.dtype)
        if ctx.needs_input_grad[1]:
            rows, g = _in_one_dtype(a, gradient)
            of_b = torch.empty_like(b, dtype=g.dtype)
            if len(b) > 0:
                _multiply_terms(rows.mH, g, offsets, of_b, alpha, options)
            of_b = of_b.to(b.dtype)
        return of_a, of_b, None, None, None, None

    once = torch.autograd.function.once_differentiable(backward)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(once)}
    return type("GroupedGemm", (torch.autograd.Function,), methods)


def _needs_gradient(a: Any, b: Any) -> bool:
    if not any(_torch.is_tensor(x) and x.requires_grad for x in (a, b)):
        return False
    are_known = all(_torch.is_tensor(x) or isinstance(x, Quantized) for x in (a, b))
    return are_known and sys.modules["torch"].is_grad_enabled()


@outside_graphs
def grouped_gemm(
    a: Any,
    b: Any,
    offsets: Any = None,
    *,
    alpha: complex = 1,
    out_dtype: Any = None,
    **options: Unpack[Options],
) -> Any:
    """Computes products of different sizes, on a GPU in one launch.

    Without `offsets`, `a` and `b` are sequences of matrices, and the result is the list of
    `alpha a[i] b[i]`. With them, `a` is one matrix and `b` a batch: the rows of `a` from
    `offsets[i - 1]` up to `offsets[i]` are multiplied by `b[i]`, and the result is one matrix.
    That form has gradients in PyTorch. A matrix may be a `Quantized` with FP32 scales.
    """
    if offsets is None:
        return _multiply_lists(a, b, alpha, out_dtype, options)
    if _needs_gradient(a, b):
        return _recorded_rows().apply(a, b, offsets, factor_of(alpha, "alpha"), out_dtype, options)
    return _multiply_rows(a, b, offsets, alpha, out_dtype, options)
