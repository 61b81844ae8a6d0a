"""Operands that are rounded once and kept."""

from __future__ import annotations

import functools
import importlib
import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _core, _torch
from ._arguments import ScaleRule
from ._arrays import Place, View, element_named, spelling_of, view_of
from ._compiler import outside_graphs, run_while_tracing
from ._shapes import Part, Shape, calls_for, dense_strides

PARTS = ("values", "scales", "tensor_scale")
ALIGNMENT_BYTES = 256


class Layout(NamedTuple):
    """All that there is to know about an operand, but for its memory."""

    format: str
    shape: Shape  # With K last.
    source: str = "f32"  # The numbers are within the range of this element.
    rotation: tuple[int, int] = (0, 0)  # Its size and its seed.


@functools.lru_cache(maxsize=1024)
def layout_spelt(spelling: str) -> Layout:
    format, shape, source, rotation = json.loads(spelling)
    return Layout(format, tuple(shape), source, tuple(rotation))


@functools.lru_cache(maxsize=1024)
def _arranged(layout: Layout) -> tuple[_core.Operand, int]:
    """The operand with offsets into one array in place of addresses, and that array's bytes."""
    *batch, rows, depth = layout.shape
    operand = _core.preferred_layout(layout.format, (math.prod(batch), rows, depth))
    operand.rotation = layout.rotation
    end = 0
    for name in PARTS:
        matrix = getattr(operand, name)
        if matrix.span_bytes > 0:
            start = -(-end // ALIGNMENT_BYTES) * ALIGNMENT_BYTES
            setattr(operand, name, matrix.at(start))
            end = start + matrix.span_bytes
    return operand, end


@run_while_tracing
def _format_in(layout: str) -> str:
    return layout_spelt(layout).format


@run_while_tracing
def _shape_in(layout: str, is_turned: bool) -> Shape:
    *batch, rows, depth = layout_spelt(layout).shape
    return (*batch, depth, rows) if is_turned else (*batch, rows, depth)


@dataclass(frozen=True, eq=False)
class Quantized:
    """Codes and scales in the layout that kernels read. It serves as an operand."""

    # One array of bytes and one string are what an operator of PyTorch's can be given.
    _memory: Any
    _layout: str
    _is_turned: bool = False  # Whether K is the axis before the last.
    _range: _core.NumberRange | None = None  # Of the source, if the format has scales.

    @property
    def format(self) -> str:
        return _format_in(self._layout)

    @property
    def shape(self) -> Shape:
        return _shape_in(self._layout, self._is_turned)

    @property
    def T(self) -> Quantized:
        """Swaps the last two axes without moving data."""
        return Quantized(self._memory, self._layout, not self._is_turned, self._range)

    @outside_graphs
    def to(self, device: Any) -> Quantized:
        """The same operand in PyTorch's memory on that device, such as "cuda"."""
        torch = importlib.import_module("torch")
        memory = self._memory if _torch.is_tensor(self._memory) else torch.from_dlpack(self._memory)
        return Quantized(
            memory.to(torch.device(device)), self._layout, self._is_turned, self._range
        )

    def __repr__(self) -> str:
        place = view_of(self._memory, "x").place
        return f"Quantized(format={self.format!r}, shape={self.shape}, on {place})"


class Stack(NamedTuple):
    """The matrices of a plain array or of a `Quantized`, in a batch of any rank."""

    view: View  # With `codes`, the batch's strides count matrices.
    codes: _core.Operand | None = None
    range: _core.NumberRange | None = None

    def operand(self, part: Part) -> _core.Operand:
        if self.codes is not None:
            return self.codes.part(*part)
        return _core.Operand(self.view.matrices(*part), self.view.is_conjugated)

    def whole(self) -> _core.Operand:
        """For a batch whose matrices follow each other."""
        shape, strides = self.view.shape, self.view.strides
        return self.operand(Part(0, math.prod(shape[:-2]), strides[-3] if len(shape) > 2 else 0))


def stack_of(x: Any, role: str) -> Stack:
    if not isinstance(x, Quantized):
        return Stack(x if isinstance(x, View) else view_of(x, role))
    memory, layout = view_of(x._memory, role), layout_spelt(x._layout)
    operand, size = _arranged(layout)
    if (memory.element, *memory.shape) != ("u8", size) or (size > 1 and memory.strides[0] != 1):
        raise ValueError(f"{role} is in {layout.format}, whose memory must be {size} dense bytes")
    codes = operand.shifted(memory.address)
    codes = codes.transposed() if x._is_turned else codes
    batch = layout.shape[:-2]
    view = memory._replace(
        element=codes.values.element,
        shape=(*batch, *codes.values.shape[1:]),
        strides=(*dense_strides(batch), 0, 0),
    )
    return Stack(view, codes, x._range or _range_of(layout, codes))


def outline_of_codes(x: Quantized) -> tuple[_core.Operand, _core.NumberRange | None]:
    """Its operand with no memory, and its range as far as its source's type tells it."""
    layout = layout_spelt(x._layout)
    codes = _arranged(layout)[0]
    return codes.transposed() if x._is_turned else codes, _range_of(layout, codes)


def _range_of(layout: Layout, codes: _core.Operand) -> _core.NumberRange | None:
    return _core.NumberRange(layout.source) if codes.is_scaled else None


def allocated(place: Place, layout: Layout, range: _core.NumberRange | None) -> Quantized:
    operand, size = _arranged(layout)
    range = range if operand.is_scaled else None
    layout = layout._replace(format=operand.format, source=range.element if range else "f32")
    return Quantized(place.empty((size,), "u8"), json.dumps(layout), False, range)


def copied(source: _core.Operand, layout: Layout, place: Place) -> Quantized:
    """`source` has the layout's format and rotation already, so its bits are kept."""
    queue = place.queue()
    result = allocated(
        place, layout, _core.number_range(queue, source) if source.is_scaled else None
    )
    _core.quantize(queue, source, stack_of(result, "the result").whole(), True, "floor", None)
    place.finish()
    return result


def require_k_last(x: object, role: str = "x") -> None:
    if not isinstance(x, Quantized):
        raise TypeError(f"{role} is a {type(x).__name__}; pass what quantize returned")
    if x._is_turned:
        raise ValueError(f"K must be the last axis of {role}, but is the one before; pass {role}.T")


def _with_k_last(x: Any, axis: int) -> tuple[Stack, bool]:
    """Also returns whether that swapped the last two axes."""
    source = stack_of(x, "x")
    view, rank = source.view, len(source.view.shape)
    if rank < 2:
        raise ValueError(f"x has rank {rank}; pass a matrix, or a batch of them")
    if axis not in (-1, -2, rank - 1, rank - 2):
        raise ValueError(f"axis is {axis}, but must be one of the last two")
    if axis in (-1, rank - 1):
        return source, False
    return stack_of(x.T if isinstance(x, Quantized) else view.transposed(), "x"), True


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
    source, is_turned = _with_k_last(x, axis)
    view = source.view
    place, batch = view.place, tuple(view.shape[:-2])
    queue, layout = place.queue(), Layout(spelling_of(format, "format"), tuple(view.shape))
    calls = calls_for(batch, {"x": [*view.strides[:-2]], "out": dense_strides(batch)})
    # Each matrix of the result needs one of the source, even if they are all the same.
    parts = [source.operand(call["x"]._replace(length=call["out"].length)) for call in calls]
    range = source.range
    if range is None and _arranged(layout)[0].is_scaled:
        range = max((_core.number_range(queue, part) for part in parts), key=lambda r: r.largest)
    result = allocated(place, layout, range)
    target = stack_of(result, "the result")
    for index, (call, part) in enumerate(zip(calls, parts, strict=True)):
        seed = None if stochastic_seed is None else stochastic_seed ^ index << 32
        _core.quantize(queue, part, target.operand(call["out"]), saturate, scale_rule, seed)
    place.finish()
    return result.T if is_turned else result


@outside_graphs
def dequantize(x: Quantized, dtype: Any = None) -> Any:
    """Returns the numbers that `x` stands for, by default in f32, or in f64 if they need it."""
    if not isinstance(x, Quantized):
        raise TypeError(f"x is a {type(x).__name__}; pass what quantize returned")
    source = stack_of(x, "x")
    codes, place = source.whole(), source.view.place
    element = (
        _core.dequantized_element(codes, source.range)
        if dtype is None
        else element_named(dtype, "dtype")
    )
    out = place.empty(source.view.shape, element)
    _core.quantize(place.queue(), codes, stack_of(out, "the result").whole(), True, "floor", None)
    place.finish()
    return out
