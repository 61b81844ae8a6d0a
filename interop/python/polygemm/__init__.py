"""One GEMM call for matrix cores, in any number format, and the routines that are built on it.

It takes NumPy and ml_dtypes arrays, PyTorch tensors and any other DLPack array, without copying.
Bad input raises ValueError or TypeError, and a product that no kernel can compute as it was asked
raises NotImplementedError.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

# In a conda environment, NumPy loads that environment's C++ runtime. Were `_core` to load the
# system's older one first, PyTorch could not be imported afterwards.
import numpy  # noqa: F401

from . import _core, _torch
from ._arguments import Options, ScaleRule, addend_of, factor_of, options_of
from ._arrays import (
    HOST,
    Place,
    View,
    complex_view_of,
    element_named,
    outline_of,
    shared_place,
    spelling_of,
    view_of,
)
from ._compiler import as_operator, outside_graphs
from ._core import EmulationCounts, Plan, count_emulation, emulation_counts
from ._routine_call import PivotError
from ._routines import (
    Refined,
    gesv,
    gesv_mixed,
    getrf,
    getrs,
    hemm,
    her2k,
    herk,
    posv,
    posv_mixed,
    potrf,
    potrs,
    symm,
    syr2k,
    syrk,
    trmm,
    trsm,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "EmulationCounts",
    "Options",
    "PivotError",
    "Plan",
    "Quantized",
    "Refined",
    "count_emulation",
    "dequantize",
    "emulation_counts",
    "gemm",
    "gesv",
    "gesv_mixed",
    "getrf",
    "getrs",
    "hemm",
    "her2k",
    "herk",
    "plan",
    "posv",
    "posv_mixed",
    "potrf",
    "potrs",
    "quantize",
    "symm",
    "syr2k",
    "syrk",
    "trmm",
    "trsm",
]
__version__ = _core.version

Activation = Literal["none", "relu", "gelu", "gelu-tanh", "silu"]

COMPLEX = frozenset(("c32", "c64"))


@dataclass(frozen=True)
class Quantized:
    """Codes and scales from `quantize`, on the device of their source. It serves as an operand."""

    _operand: _core.Operand
    _place: Place
    _rank: int
    _memory: object
    _range: _core.NumberRange | None = None  # Of the source, if the format has scales.

    @property
    @outside_graphs
    def format(self) -> str:
        return self._operand.format

    @property
    @outside_graphs
    def shape(self) -> tuple[int, ...]:
        return tuple(self._operand.values.shape[-self._rank :])

    @property
    @outside_graphs
    def T(self) -> Quantized:
        """Swaps the last two axes without moving data."""
        return replace(self, _operand=self._operand.transposed())

    def __repr__(self) -> str:
        return f"Quantized(format={self.format!r}, shape={self.shape}, on {self._place})"


def _operand_of(array: Any, role: str) -> Quantized:
    if isinstance(array, Quantized):
        return array
    view = array if isinstance(array, View) else view_of(array, role)
    operand = _core.Operand(view.matrix(role), view.is_conjugated)
    return Quantized(operand, view.place, len(view.shape), view.owner)


def _result_element(
    queue: _core.Queue,
    a: Quantized,
    b: Quantized,
    settings: _core.Options,
    alpha: complex = 1,
    beta: complex = 0,
    c: View | None = None,
) -> str:
    addend = None if c is None else c.matrix("c")
    return _core.result_element(
        queue, alpha, a._operand, b._operand, beta, addend, settings, a._range, b._range
    )


def _allow_real_operands(a: Quantized, b: Quantized, result: str, settings: _core.Options) -> None:
    """The library wants a complex operand for a complex result, and converts one if asked to."""
    stored = a._operand.values.element, b._operand.values.element
    if result in COMPLEX and COMPLEX.isdisjoint(stored) and settings.a_format is None:
        settings.a_format = "c64" if stored[0] == "f64" else result


def _product_shape(a: Quantized, b: Quantized) -> tuple[int, int, int]:
    a_batch, rows, _ = a._operand.values.shape
    b_batch, _, cols = b._operand.values.shape
    return b_batch if a_batch == 1 else a_batch, rows, cols


def _fixed_element(
    a: Any,
    b: Any,
    c: Any,
    alpha: complex,
    beta: complex | None,
    row_bias: Any,
    col_bias: Any,
    activation: Activation = "none",
    out_dtype: Any = None,
    **options: Unpack[Options],
) -> str:
    """The element of `gemm`'s result for PyTorch's tensors, as far as their types tell it."""
    if out_dtype is not None:
        return element_named(out_dtype, "out_dtype")
    settings = options_of(options)
    rows, cols = (
        None if bias is None else outline_of(bias, role, (1,)).vectors(role)
        for bias, role in ((row_bias, "row_bias"), (col_bias, "col_bias"))
    )
    settings.set_epilogue(rows, cols, activation)
    # Reading K ties a graph to its value, and it matters only to the sums of integers.
    has_floats = any(x.element_size() > 1 and x.is_floating_point() for x in (a, b))
    depth = 1 if has_floats else int(a.shape[-1])
    return _result_element(
        HOST.queue(),
        _operand_of(outline_of(a, "a", (1, depth)), "a"),
        _operand_of(outline_of(b, "b", (depth, 1)), "b"),
        settings,
        complex(alpha),
        complex(c is not None if beta is None else beta),
        None if c is None else outline_of(c, "c", (1, 1)),
    )


@as_operator(_fixed_element)
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: complex = 1,
    beta: complex | None = None,
    row_bias: Any = None,
    col_bias: Any = None,
    activation: Activation = "none",
    out: Any = None,
    out_dtype: Any = None,
    **options: Unpack[Options],
) -> Any:
    """Returns activation(alpha a b + beta c + biases), in `out` or in a new array like `a`.

    Rank 3 is a batch. `beta` is 1 if there is a `c`, which may be `out` itself. `row_bias` has a
    number for each row, and `col_bias` for each column. On PyTorch's GPU tensors, the work is
    ordered on the current stream. Unless `out` or `out_dtype` names the result's type, it is as
    wide as the widest input, a product of integers never wraps, and a result that would overflow
    comes in a wider type. To find that out, a product of f16 on a GPU waits for its stream.
    """
    settings = options_of(options)
    first, second = _operand_of(a, "a"), _operand_of(b, "b")
    places = {"a": first._place, "b": second._place}
    if c is None and beta:
        raise ValueError(f"beta is {beta}, but there is no c")
    alpha = factor_of(alpha, "alpha")
    beta = factor_of(c is not None if beta is None else beta, "beta")
    added = addend_of(c, "c")
    rows, cols = addend_of(row_bias, "row_bias"), addend_of(col_bias, "col_bias")
    addends = {"c": added, "row_bias": rows, "col_bias": cols}
    place = shared_place(**places, **{role: view.place for role, view in addends.items() if view})
    queue = place.queue()
    settings.set_epilogue(
        rows.vectors("row_bias") if rows else None,
        cols.vectors("col_bias") if cols else None,
        activation,
    )

    wanted = None if out_dtype is None else element_named(out_dtype, "out_dtype")
    is_given = out is not None
    if not is_given:
        element = wanted or _result_element(queue, first, second, settings, alpha, beta, added)
        shape = _product_shape(first, second)[-max(first._rank, second._rank) :]
        out = place.empty(shape, element)
    # A new array is ours to fill, even in a library whose arrays are immutable.
    result = view_of(out, "out", is_written=is_given)
    shared_place(a=place, out=result.place)
    if wanted not in (None, result.element):
        raise ValueError(f"out holds {result.element}, but out_dtype is {wanted}")

    _allow_real_operands(first, second, result.element, settings)
    if added and beta and result.element in COMPLEX and added.element not in COMPLEX:
        added = complex_view_of(c, "c")

    def multiply_into(view: View) -> _core.Matrix:
        d = view.matrix("out")
        addend = d if added is None else added.matrix("c")
        _core.gemm(queue, alpha, first._operand, second._operand, beta, addend, d, settings)
        return d

    d = multiply_into(result)
    if is_given:
        _torch.mark_written(out)
    elif wanted is None and (wider := _core.result_element_to_retry(queue, d)):
        wide = place.empty(result.shape, wider)
        settings = _core.options_to_retry(settings, first._operand, wider)
        if _core.retry_has_helped(queue, d, multiply_into(view_of(wide, "out"))):
            out = wide
    place.finish()
    return out


@outside_graphs
def plan(a: Any, b: Any, *, out_dtype: Any = None, **options: Unpack[Options]) -> Plan:
    """Says what `gemm` would do, or raises its refusal. With `target`, for any device."""
    first, second = _operand_of(a, "a"), _operand_of(b, "b")
    place = shared_place(a=first._place, b=second._place)
    queue = place.queue()
    settings = options_of(options)
    element = (
        _result_element(queue, first, second, settings)
        if out_dtype is None
        else element_named(out_dtype, "out_dtype")
    )
    _allow_real_operands(first, second, element, settings)
    batch, rows, cols = _product_shape(first, second)
    d = _core.Matrix(0, element, (batch, rows, cols), (rows * cols, cols, 1))
    return _core.plan(queue, first._operand, second._operand, d, settings)


@outside_graphs
def quantize(
    x: Any,
    format: Any,
    *,
    axis: int = -1,
    saturate: bool = True,
    scale_rule: ScaleRule = "floor",
    stochastic_seed: int | None = None,
) -> Quantized:
    """Rounds `x` to a format such as "mxfp4" or "e4m3:row", or a dtype, in the kernels' layout.

    `axis` is the one that a product will sum over: the last for an `a`, or for weights that are
    passed as `w.T`, and the one before it for a `b`.
    """
    source = _operand_of(x, "x")
    if axis not in (-1, -2, source._rank - 1, source._rank - 2):
        raise ValueError(f"axis is {axis}, but must be one of the last two")
    is_turned = axis in (-2, source._rank - 2)
    if is_turned:
        source = source.T
    place = source._place
    result = _core.preferred_layout(spelling_of(format, "format"), source._operand.values.shape)
    memory = []
    for part in ("values", "scales", "tensor_scale"):
        layout = getattr(result, part)
        if layout.span_bytes > 0:
            memory.append(view_of(place.empty((layout.span_bytes,), "u8"), part))
            setattr(result, part, layout.at(memory[-1].address))
    _core.quantize(place.queue(), source._operand, result, saturate, scale_rule, stochastic_seed)
    place.finish()
    source_range = None
    if result.is_scaled:
        source_range = source._range or _core.number_range(place.queue(), source._operand)
    quantized = Quantized(result, place, source._rank, memory, source_range)
    return quantized.T if is_turned else quantized


@outside_graphs
def dequantize(x: Quantized, dtype: Any = None) -> Any:
    """Returns the numbers that `x` stands for, by default in f32, or in f64 if they need it."""
    if not isinstance(x, Quantized):
        raise TypeError(f"x is a {type(x).__name__}; pass what quantize returned")
    element = (
        _core.dequantized_element(x._operand, x._range)
        if dtype is None
        else element_named(dtype, "dtype")
    )
    out = x._place.empty(x.shape, element)
    view = view_of(out, "the result")
    result = _core.Operand(view.matrix("the result"), False)
    _core.quantize(x._place.queue(), x._operand, result, True, "floor", None)
    x._place.finish()
    return out
