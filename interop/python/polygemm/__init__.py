"""One GEMM call for matrix cores, in any number format.

It takes NumPy and ml_dtypes arrays, PyTorch tensors and any other DLPack array, without copying.
Bad input raises ValueError or TypeError, and a product that no kernel can compute as it was asked
raises NotImplementedError.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _core
from ._arrays import Place, View, element_of, shared_place, view_of
from ._core import Plan

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Options", "Plan", "Quantized", "dequantize", "gemm", "plan", "quantize"]
__version__ = _core.version

ScaleRule = Literal["floor", "up"]
Activation = Literal["none", "relu", "gelu", "gelu-tanh", "silu"]


class Options(TypedDict, total=False):
    """The keywords that `gemm` and `plan` share. Each is spelt as on the command line."""

    operands: str  # Rounds both operands to this format on the way in.
    a_format: str
    b_format: str
    accuracy: str | float
    emulation: str
    saturate: bool
    scale_rule: ScaleRule
    backend: str  # With arrays on the host, "cuda" or "hip" stages them through a GPU.
    target: str
    kernel: str
    workspace_limit: int  # In bytes.


@dataclass(frozen=True)
class Quantized:
    """Codes and scales from `quantize`, on the device of their source. It serves as an operand."""

    _operand: _core.Operand
    _place: Place
    _rank: int
    _memory: object

    @property
    def format(self) -> str:
        return self._operand.format

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._operand.values.shape[-self._rank :])

    @property
    def T(self) -> Quantized:
        """Swaps the last two axes without moving data."""
        return replace(self, _operand=self._operand.transposed())

    def __repr__(self) -> str:
        return f"Quantized(format={self.format!r}, shape={self.shape}, on {self._place})"


def _operand_of(array: Any, role: str) -> Quantized:
    if isinstance(array, Quantized):
        return array
    view = view_of(array, role)
    operand = _core.Operand(view.matrix(role), view.is_conjugated)
    return Quantized(operand, view.place, len(view.shape), view.owner)


def _addend_of(array: Any, role: str) -> View | None:
    if array is None:
        return None
    view = view_of(array, role)
    return view_of(array.resolve_conj(), role) if view.is_conjugated else view


def _options_of(given: Options) -> _core.Options:
    for name in given.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option '{name}'; use {', '.join(Options.__annotations__)}")
    accuracy = given.get("accuracy")
    return _core.Options(
        given.get("a_format") or given.get("operands"),
        given.get("b_format") or given.get("operands"),
        None if accuracy is None else str(accuracy),
        given.get("emulation"),
        given.get("saturate", True),
        given.get("scale_rule", "floor"),
        given.get("backend"),
        given.get("target"),
        given.get("kernel"),
        given.get("workspace_limit"),
    )


def _usual_output(a: Quantized, b: Quantized, options: Options, c: View | None = None) -> str:
    """The widest of the inputs as stored, and at least f32 unless 16 bits of one kind are."""
    stored = {a._operand.values.element, b._operand.values.element}
    if c is not None:
        stored.add(c.element)
    # With their scales, 16-bit codes stand for numbers beyond their own range.
    if any(
        name in ("f16", "bf16") and scaled
        for name, scaled in map(_core.describe_format, (a.format, b.format))
    ):
        stored.add("f32")
    if stored & {"c32", "c64"}:
        return "c64" if stored & {"f64", "c64"} else "c32"
    floats = stored & {"f64", "f32", "tf32", "f16", "bf16"}
    if "f64" in floats or floats in ({"f16"}, {"bf16"}):
        return "f64" if "f64" in floats else floats.pop()
    named = options.get("a_format"), options.get("b_format")
    used = [
        _core.describe_format(name or options.get("operands") or operand.format)
        for name, operand in zip(named, (a, b), strict=True)
    ]
    is_exact = all(
        element[0] in "iub" and element != "bf16" and not scaled for element, scaled in used
    )
    return "i32" if is_exact and not floats else "f32"


def _product_shape(a: Quantized, b: Quantized) -> tuple[int, int, int]:
    a_batch, rows, _ = a._operand.values.shape
    b_batch, _, cols = b._operand.values.shape
    return b_batch if a_batch == 1 else a_batch, rows, cols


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
    ordered on the current stream.
    """
    settings = _options_of(options)
    first, second = _operand_of(a, "a"), _operand_of(b, "b")
    places = {"a": first._place, "b": second._place}
    if c is None and beta:
        raise ValueError(f"beta is {beta}, but there is no c")
    added = _addend_of(c, "c")
    rows, cols = _addend_of(row_bias, "row_bias"), _addend_of(col_bias, "col_bias")
    addends = {"c": added, "row_bias": rows, "col_bias": cols}
    place = shared_place(**places, **{role: view.place for role, view in addends.items() if view})
    settings.set_epilogue(
        rows.vectors("row_bias") if rows else None,
        cols.vectors("col_bias") if cols else None,
        activation,
    )

    wanted = None if out_dtype is None else element_of(out_dtype, "out_dtype")
    is_given = out is not None
    if not is_given:
        element = wanted or _usual_output(first, second, options, added)
        shape = _product_shape(first, second)[-max(first._rank, second._rank) :]
        out = place.empty(shape, element)
    # A new array is ours to fill, even in a library whose arrays are immutable.
    result = view_of(out, "out", is_written=is_given)
    shared_place(a=place, out=result.place)
    if wanted not in (None, result.element):
        raise ValueError(f"out holds {result.element}, but out_dtype is {wanted}")

    if beta is None:
        beta = 0 if c is None else 1
    d = result.matrix("out")
    addend = d if added is None else added.matrix("c")
    _core.gemm(place.queue(), alpha, first._operand, second._operand, beta, addend, d, settings)
    place.finish()
    return out


def plan(a: Any, b: Any, *, out_dtype: Any = None, **options: Unpack[Options]) -> Plan:
    """Says what `gemm` would do, or raises its refusal. With `target`, for any device."""
    first, second = _operand_of(a, "a"), _operand_of(b, "b")
    place = shared_place(a=first._place, b=second._place)
    element = (
        _usual_output(first, second, options)
        if out_dtype is None
        else element_of(out_dtype, "out_dtype")
    )
    batch, rows, cols = _product_shape(first, second)
    d = _core.Matrix(0, element, (batch, rows, cols), (rows * cols, cols, 1))
    return _core.plan(place.queue(), first._operand, second._operand, d, _options_of(options))


def quantize(
    x: Any,
    format: str,
    *,
    axis: int = -1,
    saturate: bool = True,
    scale_rule: ScaleRule = "floor",
    stochastic_seed: int | None = None,
) -> Quantized:
    """Rounds `x` to a format such as "mxfp4" or "e4m3:row", in the layout that kernels read.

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
    result = _core.preferred_layout(format, source._operand.values.shape)
    memory = []
    for part in ("values", "scales", "tensor_scale"):
        layout = getattr(result, part)
        if layout.span_bytes > 0:
            memory.append(view_of(place.empty((layout.span_bytes,), "u8"), part))
            setattr(result, part, layout.at(memory[-1].address))
    _core.quantize(place.queue(), source._operand, result, saturate, scale_rule, stochastic_seed)
    place.finish()
    quantized = Quantized(result, place, source._rank, memory)
    return quantized.T if is_turned else quantized


def dequantize(x: Quantized, dtype: Any = "f32") -> Any:
    """Returns the numbers that `x` stands for."""
    if not isinstance(x, Quantized):
        raise TypeError(f"x is a {type(x).__name__}; pass what quantize returned")
    out = x._place.empty(x.shape, element_of(dtype, "dtype"))
    view = view_of(out, "the result")
    result = _core.Operand(view.matrix("the result"), False)
    _core.quantize(x._place.queue(), x._operand, result, True, "floor", None)
    x._place.finish()
    return out
