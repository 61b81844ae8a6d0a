"""Turns the arrays of a product into calls of the library, and finds the result's type."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from . import _core, _torch
from ._arguments import Options, addend_of, factor_of, options_of
from ._arrays import HOST, View, complex_view_of, element_named, outline_of, shared_place, view_of
from ._quantized import Quantized, Stack, outline_of_codes, stack_of
from ._shapes import (
    Part,
    as_matrices,
    calls_for,
    dense_strides,
    product_shape,
    stretched,
    strides_in,
)

COMPLEX = frozenset(("c32", "c64"))
BIASES = ("row_bias", "col_bias")


class Arguments(NamedTuple):
    """Those of `gemm`, with the arrays first."""

    a: Any
    b: Any
    c: Any = None
    row_bias: Any = None
    col_bias: Any = None
    out: Any = None
    alpha: Any = 1
    beta: Any = None
    activation: str = "none"
    out_dtype: Any = None
    options: Options = {}


class Product:
    """The inputs as batches of matrices."""

    def __init__(self, given: Arguments) -> None:
        self.settings, self.activation = options_of(given.options), given.activation
        a, b = stack_of(given.a, "a"), stack_of(given.b, "b")
        if given.c is None and given.beta:
            raise ValueError(f"beta is {given.beta}, but there is no c")
        self.alpha = factor_of(given.alpha, "alpha")
        self.beta = factor_of(given.c is not None if given.beta is None else given.beta, "beta")
        self.shape = product_shape(a.view.shape, b.view.shape)
        self.lacks = len(a.view.shape) == 1, len(b.view.shape) == 1
        self.a = a._replace(view=as_matrices(a.view, True, False)) if self.lacks[0] else a
        self.b = b._replace(view=as_matrices(b.view, False, True)) if self.lacks[1] else b
        self.rows, self.cols = self.a.view.shape[-2], self.b.view.shape[-1]
        self.views = {"a": self.a.view, "b": self.b.view}
        for role in ("c", *BIASES):
            self.set_addend(role, addend_of(getattr(given, role), role))
        self.place = shared_place(**{role: view.place for role, view in self.views.items()})
        self.queue = self.place.queue()

    def set_addend(self, role: str, view: View | None) -> None:
        if view is None:
            return
        if role == "c":
            view = stretched(as_matrices(view, *self.lacks), self.rows, self.cols)
        elif not view.shape:
            raise ValueError(f"{role} has rank 0; pass a vector, or a batch of them")
        self.views[role] = view

    def outline(self, element: str = "f32") -> View:
        """A dense result that has no memory."""
        return View(0, element, self.shape, dense_strides(self.shape), self.place, None)

    def calls_into(self, out: View) -> tuple[View, list[dict[str, Part]]]:
        """Also returns `out` as a batch of matrices."""
        if len(out.shape) < 2 - sum(self.lacks):
            raise ValueError(f"out has the shape {tuple(out.shape)}, but the result {self.shape}")
        out = as_matrices(out, *self.lacks)
        batch, strides = tuple(out.shape[:-2]), {}
        for role, view in (self.views | {"out": out}).items():
            end = -1 if role in BIASES else -2
            strides[role] = strides_in(batch, view.shape[:end], view.strides[:end], role)
        return out, calls_for(batch, strides)

    def inputs_of(
        self, call: dict[str, Part]
    ) -> tuple[_core.Operand, _core.Operand, _core.Matrix | None]:
        """A, B and C. It also points the settings at the call's biases."""
        rows, cols = (self.views[r].vectors(*call[r]) if r in call else None for r in BIASES)
        self.settings.set_epilogue(rows, cols, self.activation)
        c = self.views["c"].matrices(*call["c"]) if "c" in call else None
        return self.a.operand(call["a"]), self.b.operand(call["b"]), c

    def result_element(self) -> str:
        elements = set()
        for call in self.calls_into(self.outline())[1]:
            a, b, c = self.inputs_of(call)
            ranges = self.a.range, self.b.range
            elements.add(
                _core.result_element(
                    self.queue, self.alpha, a, b, self.beta, c, self.settings, *ranges
                )
            )
        return max(elements, key=_core.size_bits)

    def allow_real_operands(self, result: str) -> None:
        """The library wants a complex operand for a complex result, and converts one if asked."""
        stored = self.a.view.element, self.b.view.element
        if result in COMPLEX and COMPLEX.isdisjoint(stored) and self.settings.a_format is None:
            self.settings.a_format = "c64" if stored[0] == "f64" else result

    def run(self, out: View) -> None:
        out, calls = self.calls_into(out)
        if len(calls) > 1:
            self._require_apart(out)
        for call in calls:
            a, b, c = self.inputs_of(call)
            d = out.matrices(*call["out"])
            _core.gemm(self.queue, self.alpha, a, b, self.beta, c or d, d, self.settings)

    def _require_apart(self, out: View) -> None:
        """The library checks each call, but cannot see that one writes what another uses."""
        reach = 0
        for stride, extent in sorted(zip(out.strides, out.shape, strict=True)):
            if extent > 1 and stride <= reach and 0 not in out.shape:
                raise ValueError("the elements of out may overlap; give it storage of its own")
            reach += max(extent - 1, 0) * stride
        for role, view in self.views.items():
            is_out = role == "c" and view[:4] == out[:4]
            is_plain = {"a": self.a.codes, "b": self.b.codes}.get(role) is None
            if is_plain and not is_out and view.overlaps(out):
                raise ValueError(f"out overlaps {role} in memory; give it storage of its own")

    def widened(self, out: Any, result: View) -> Any:
        """`out`, or the same product in a wider type if that mends an overflow."""
        d = _flat(result)
        wider = _core.result_element_to_retry(self.queue, d)
        if wider is None:
            return out
        wide = self.place.empty(self.shape, wider)
        view = view_of(wide, "out")
        self.settings = _core.options_to_retry(self.settings, self.a.operand(Part(0, 1, 0)), wider)
        self.run(view)
        return wide if _core.retry_has_helped(self.queue, d, _flat(view)) else out


def _flat(dense: View) -> _core.Matrix:
    *rows, cols = dense.shape or (1,)
    return _core.Matrix(dense.address, dense.element, (1, math.prod(rows), cols), (0, cols, 1))


def multiply(given: Arguments) -> Any:
    product, out = Product(given), given.out
    wanted = None if given.out_dtype is None else element_named(given.out_dtype, "out_dtype")
    if out is None:
        out = product.place.empty(product.shape, wanted or product.result_element())
    # A new array is ours to fill, even in a library whose arrays are immutable.
    result = view_of(out, "out", is_written=given.out is not None)
    shared_place(a=product.place, out=result.place)
    if wanted not in (None, result.element):
        raise ValueError(f"out holds {result.element}, but out_dtype is {wanted}")

    product.allow_real_operands(result.element)
    c = product.views.get("c")
    if c and product.beta and result.element in COMPLEX and c.element not in COMPLEX:
        product.set_addend("c", complex_view_of(given.c, "c"))
    product.run(result)
    if given.out is not None:
        _torch.mark_written(out)
    elif wanted is None:
        out = product.widened(out, result)
    product.place.finish()
    return out


def plan_of(given: Arguments) -> _core.Plan:
    product = Product(given)
    is_named = given.out_dtype is not None
    element = element_named(given.out_dtype, "out_dtype") if is_named else product.result_element()
    product.allow_real_operands(element)
    out, (call, *_) = product.calls_into(product.outline(element))
    a, b, _c = product.inputs_of(call)
    return _core.plan(product.queue, a, b, out.matrices(*call["out"]), product.settings)


def _known(factor: Any) -> complex:
    """Asking for a symbolic number's value makes the compiler keep to it."""
    return factor if isinstance(factor, complex) else float(factor)


def fixed_element(given: Arguments) -> str:
    """The element of the result for PyTorch's tensors, as far as their types tell it."""
    if given.out_dtype is not None:
        return element_named(given.out_dtype, "out_dtype")
    settings = options_of(given.options)
    rows, cols = (
        None if bias is None else outline_of(bias, role, (1,)).vectors(0, 1, 0)
        for bias, role in ((given.row_bias, "row_bias"), (given.col_bias, "col_bias"))
    )
    settings.set_epilogue(rows, cols, given.activation)
    # Reading K ties a graph to its value, and it matters only to the sums of integers.
    plain = [x for x in (given.a, given.b) if not isinstance(x, Quantized)]
    has_floats = any(x.element_size() > 1 and x.is_floating_point() for x in plain)
    depth = 1 if has_floats else int(given.a.shape[-1])
    (a, a_range), (b, b_range) = (
        outline_of_codes(x)
        if isinstance(x, Quantized)
        else (Stack(outline_of(x, role, shape)).whole(), None)
        for x, role, shape in ((given.a, "a", (1, depth)), (given.b, "b", (depth, 1)))
    )
    return _core.result_element(
        HOST.queue(),
        _known(given.alpha),
        a,
        b,
        _known(given.c is not None if given.beta is None else given.beta),
        None if given.c is None else outline_of(given.c, "c", (1, 1)).matrices(0, 1, 0),
        settings,
        a_range,
        b_range,
    )
