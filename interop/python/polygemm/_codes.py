"""Codes and scales as other libraries keep them: in plain arrays, with K along the last axis."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from . import _core, _torch
from ._arrays import DTYPE_OF, View, shared_place, spelling_of, view_of
from ._compiler import outside_graphs
from ._quantized import Layout, Quantized, copied, layout_spelt, require_k_last, stack_of
from ._shapes import Shape

# ml_dtypes gives each of these codes a whole byte.
UNPACKED = {"float6_e3m2fn": "e3m2", "float6_e2m3fn": "e2m3", "float4_e2m1fn": "e2m1", "int4": "i4"}
SCALE_DTYPES = {
    "f32": ("float32", "float16", "bfloat16"),
    "e8m0": ("float8_e8m0fnu", "uint8"),
    "ue4m3": ("float8_e4m3fn", "uint8"),
    "ue5m3": ("uint8",),
}


class Codes(NamedTuple):
    """What `to_codes` returns. A part that the format lacks is None."""

    codes: Any
    scales: Any
    tensor_scale: Any


def _carrier_of(element: str) -> str:
    """The element of an array that holds such codes."""
    return element if element in DTYPE_OF else "f32" if element == "tf32" else "u8"


def _padded(depth: int, element: str) -> int:
    """The codes of a row that ends with a byte."""
    group = 8 // math.gcd(_core.size_bits(element), 8)
    return -(-depth // group) * group


def _dtype_of(array: Any, role: str, allowed: tuple[str, ...], format: str) -> str:
    if not hasattr(array, "dtype"):
        raise TypeError(f"{role} is a {type(array).__name__}, but {format} needs an array there")
    dtype = str(array.dtype).removeprefix("torch.")
    if dtype not in allowed:
        raise TypeError(f"{role} has the dtype {dtype}, but {format} needs {' or '.join(allowed)}")
    return dtype


def _as_bytes(array: Any) -> Any:
    return array.view(sys.modules["torch"].uint8 if _torch.is_tensor(array) else np.uint8)


def _packed(codes: Any, element: str) -> Any:
    padding = [(0, 0)] * (codes.ndim - 1) + [
        (0, _padded(codes.shape[-1], element) - codes.shape[-1])
    ]
    padded, size = np.pad(_as_bytes(codes), padding), _core.size_bits(element)
    bits = np.unpackbits(padded[..., None], -1, size, "little")
    return np.packbits(bits.reshape(*codes.shape[:-1], padded.shape[-1] * size), -1, "little")


def _dense(array: Any, role: str) -> View:
    """Its elements in order, one after another. They are copied only if they lie otherwise."""
    flat = array.reshape(-1)
    view = view_of(flat, role)
    if view.shape[0] > 1 and view.strides[0] != 1:
        view = view_of(flat.clone() if _torch.is_tensor(flat) else flat.copy(), role)
    return view


def _matrix(view: View, element: str, shape: Shape, row_stride: int) -> _core.Matrix:
    return _core.Matrix(view.address, element, shape, (shape[1] * row_stride, row_stride, 1))


def _values_of(codes: Any, format: str, element: str, depth: int | None) -> tuple[View, Shape]:
    bits, carrier = _core.size_bits(element), _carrier_of(element)
    allowed = [DTYPE_OF[carrier], *(dtype for dtype in UNPACKED if UNPACKED[dtype] == element)]
    allowed += ["float4_e2m1fn_x2"] if element == "e2m1" else []
    allowed += ["uint8"] if DTYPE_OF[carrier].startswith("float8") else []
    dtype = _dtype_of(codes, "codes", tuple(allowed), format)
    if len(codes.shape) < 2:
        raise ValueError(f"codes has rank {len(codes.shape)}; pass a matrix, or a batch of them")
    if dtype in UNPACKED:
        depth = codes.shape[-1] if depth is None else depth
        codes = _packed(codes, element)
    elif bits <= 8:
        codes = _as_bytes(codes)
    row_bits = codes.shape[-1] * max(bits, 8)
    depth = row_bits // bits if depth is None else depth
    if _padded(depth, element) * bits != row_bits:
        raise ValueError(f"a row of codes has {row_bits} bits, which is not {depth} of {element}")
    return _dense(codes, "codes"), (*codes.shape[:-1], depth)


def _scales_of(
    array: Any, role: str, encoding: str, format: str, batch: Shape, needed: _core.Matrix
) -> tuple[View, _core.Matrix]:
    dtype = _dtype_of(array, role, SCALE_DTYPES[encoding], format)
    array = np.asarray(array) if isinstance(array, np.generic) else array
    count, rows, cols = needed.shape
    grids = [(rows, cols), *([(rows,)] if cols == 1 else []), *([()] if rows == cols == 1 else [])]
    if tuple(array.shape) not in [(*batch, *grid) for grid in grids]:
        if tuple(array.shape) not in grids:
            raise ValueError(
                f"{role} has the shape {tuple(array.shape)}, "
                f"but these codes need {(*batch, rows, cols)} in {format}"
            )
        count = 1
    if encoding != "f32":
        array = _as_bytes(array)
    elif dtype != "float32":
        array = array.float() if _torch.is_tensor(array) else array.astype(np.float32)
    view = _dense(array, role)
    return view, _matrix(view, needed.element, (count, rows, cols), cols)


def assembled(given: Codes, format: str, depth: int | None, rotation: tuple[int, int]) -> Quantized:
    element = _core.preferred_layout(format, (1, 1, 1)).values.element
    values, shape = _values_of(given.codes, format, element, depth)
    extents = (math.prod(shape[:-2]), *shape[-2:])
    source = _core.preferred_layout(format, extents)
    source.rotation = rotation
    source.values = _matrix(values, element, extents, _padded(shape[-1], element))
    views = {"codes": values}
    for role, encoding in source.scale_encodings.items():
        array = getattr(given, role)
        if encoding is not None:
            needed = getattr(source, role)
            views[role], matrix = _scales_of(array, role, encoding, format, shape[:-2], needed)
            setattr(source, role, matrix)
        elif array is not None:
            raise ValueError(f"{format} has no {role}; name a format that has, or pass None")
    place = shared_place(**{role: view.place for role, view in views.items()})
    return copied(source, Layout(format, shape, rotation=rotation), place)


@outside_graphs
def from_codes(
    codes: Any, scales: Any, format: Any, *, tensor_scale: Any = None, depth: int | None = None
) -> Quantized:
    """Copies existing codes and scales, bit for bit, into the layout that kernels read.

    K is the last axis of both. Codes narrower than a byte are packed from the lowest bit up, as in
    `torch.float4_e2m1fn_x2`, or have a type of ml_dtypes. `depth` is K, if rows end in padding.
    """
    return assembled(
        Codes(codes, scales, tensor_scale), spelling_of(format, "format"), depth, (0, 0)
    )


def disassembled(x: Quantized) -> Codes:
    stack, layout = stack_of(x, "x"), layout_spelt(x._layout)
    source, target, place = stack.whole(), stack.whole(), stack.view.place
    *batch, rows, depth = layout.shape
    element = source.values.element
    padded, bits = _padded(depth, element), _core.size_bits(element)
    codes = place.empty((*batch, rows, padded * bits // max(bits, 8)), _carrier_of(element))
    if padded != depth:
        codes[..., depth * bits // 8 :] = 0
    target.values = _matrix(view_of(codes, "codes"), element, (*source.values.shape,), padded)
    parts = {}
    for role, encoding in source.scale_encodings.items():
        if encoding is not None:
            stored = getattr(source, role)
            grid = stored.shape[1:] if role == "scales" else ()
            parts[role] = place.empty((*batch, *grid), stored.element)
            view = view_of(parts[role], role)
            setattr(target, role, _matrix(view, stored.element, stored.shape, stored.shape[2]))
    _core.quantize(place.queue(), source, target, True, "floor", None)
    place.finish()
    return Codes(codes, parts.get("scales"), parts.get("tensor_scale"))


@outside_graphs
def to_codes(x: Quantized) -> Codes:
    """Returns what `from_codes` takes, in new arrays. Packed codes and byte scales are `uint8`."""
    require_k_last(x)
    if layout_spelt(x._layout).rotation[0] > 0:
        raise ValueError("x was rotated, which its codes alone do not say; save or dequantize it")
    return disassembled(x)
