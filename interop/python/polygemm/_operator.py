"""The PyTorch operator `polygemm::gemm`, which autograd, the compiler and the tracers record.

An operator takes tensors, numbers and strings. So a `Quantized` is passed as its memory, and its
layout goes with the other keywords into one string of JSON.
"""

import functools
import json
import sys
from typing import Any

from . import _torch
from ._arguments import factor_of
from ._arrays import DTYPE_OF, spelling_of
from ._compiler import outside_graphs, run_while_tracing
from ._gradients import gradients_of, through_activation
from ._product import Arguments, fixed_element, multiply
from ._quantized import Quantized, dequantize
from ._recent import repeat
from ._shapes import product_shape

ROLES = ("a", "b", "c", "alpha", "beta", "row_bias", "col_bias", "keywords")
SCHEMA = (
    "(Tensor a, Tensor b, Tensor? c=None, Scalar alpha=1, Scalar? beta=None, "
    "Tensor? row_bias=None, Tensor? col_bias=None, str keywords='{}') -> Tensor"
)
DEQUANTIZE_SCHEMA = "(Tensor memory, str layout, bool is_turned, ScalarType dtype) -> Tensor"
FORMAT_KEYWORDS = ("out_dtype", "operands", "a_format", "b_format")

_parsed = functools.lru_cache(maxsize=1024)(json.loads)


def _unpacked(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: Any = 1,
    beta: Any = None,
    row_bias: Any = None,
    col_bias: Any = None,
    keywords: str = "{}",
) -> tuple[Arguments, bool]:
    """Also returns whether the result's type is free to follow its numbers, as outside a graph."""
    options: Any = dict(_parsed(keywords))
    if "a_layout" in options:
        a = Quantized(a, *options.pop("a_layout"))
    if "b_layout" in options:
        b = Quantized(b, *options.pop("b_layout"))
    is_eager = options.pop("is_eager", False)
    activation, dtype = options.pop("activation", "none"), options.pop("out_dtype", None)
    given = Arguments(a, b, c, row_bias, col_bias, None, alpha, beta, activation, dtype, options)
    return given, is_eager


def _fixed_dtype(given: Arguments, is_on_gpu: bool) -> Any:
    element = fixed_element(given)
    # A graph does not wait for the GPU, so nothing could notice that an f16 had overflowed.
    if element == "f16" and is_on_gpu and given.out_dtype is None:
        element = "f32"
    return getattr(sys.modules["torch"], DTYPE_OF[element])


def _describe(*inputs: Any) -> Any:
    given, _ = _unpacked(*inputs)
    try:
        dtype = _fixed_dtype(given, inputs[0].is_cuda)
    except (TypeError, ValueError):
        # The run raises the same error, which the compiler would bury in one of its own.
        dtype = inputs[0].dtype
    return inputs[0].new_empty(product_shape(given.a.shape, given.b.shape), dtype=dtype)


def _multiply(given: Arguments) -> Any:
    d = repeat(given)
    return multiply(given) if d is None else d


def _run(*inputs: Any) -> Any:
    given, is_eager = _unpacked(*inputs)
    if is_eager or given.out_dtype is not None:
        return _multiply(given)
    dtype = _fixed_dtype(given, inputs[0].is_cuda)
    if inputs[0].is_cuda:
        return _multiply(given._replace(out_dtype=dtype))
    d = _multiply(given)
    if d.dtype != dtype and sys.modules["torch"].promote_types(d.dtype, dtype) != dtype:
        raise ValueError(
            f"the result may not fit {dtype}, and a compiled graph cannot change its type; "
            f"pass out_dtype={d.dtype}"
        )
    return d.to(dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    a, b, c, alpha, beta, row_bias, col_bias, keywords = inputs
    ctx.constants = alpha, beta, keywords
    ctx.save_for_backward(a, b, c, row_bias, col_bias)


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    (a, b, c, row_bias, col_bias), (alpha, beta, keywords) = ctx.saved_tensors, ctx.constants
    inputs = a, b, c, alpha, beta, row_bias, col_bias
    given, _ = _unpacked(*inputs, keywords)
    if gradient.element_size() == 1:
        gradient = gradient.float()
    if given.activation != "none":
        # The forward pass never stored the sum, so it is computed again.
        wide = torch.promote_types(gradient.dtype, torch.float32)
        plain = _parsed(keywords) | {"activation": "none", "out_dtype": str(wide)}
        x = torch.ops.polygemm.gemm(*inputs, json.dumps(plain))
        gradient = through_activation(given.activation, x, gradient.to(wide)).to(gradient.dtype)
    # PyTorch leaves out the last arguments if they have their defaults.
    needs = dict(zip(ROLES, ctx.needs_input_grad, strict=False))
    found = gradients_of(given, gradient, {role for role in needs if needs[role]})
    return tuple(found.get(role) for role in needs)


def has_operators() -> bool:
    """Whether PyTorch has been imported, in version 2.4 or later."""
    return hasattr(getattr(sys.modules.get("torch"), "library", None), "custom_op")


@functools.cache
def register() -> None:
    define = functools.partial(sys.modules["torch"].library.custom_op, mutates_args=())
    gemm = define("polygemm::gemm", _run, schema=SCHEMA)
    gemm.register_fake(_describe)
    gemm.register_autograd(_backward, setup_context=_save)

    def numbers(memory: Any, layout: str, is_turned: bool, dtype: Any) -> Any:
        return dequantize(Quantized(memory, layout, is_turned), dtype)

    def outline(memory: Any, layout: str, is_turned: bool, dtype: Any) -> Any:
        return memory.new_empty(Quantized(memory, layout, is_turned).shape, dtype=dtype)

    define("polygemm::dequantize", numbers, schema=DEQUANTIZE_SCHEMA).register_fake(outline)


@run_while_tracing
def _spelt(keywords: dict[str, Any]) -> str:
    register()
    formats = [role for role in FORMAT_KEYWORDS if keywords.get(role) is not None]
    spellings = {role: spelling_of(keywords[role], role) for role in formats}
    return json.dumps(keywords | spellings, default=str)


def _tensors_of(given: Arguments) -> list[Any]:
    a, b = (x._memory if isinstance(x, Quantized) else x for x in (given.a, given.b))
    return [a, b] + [
        x for x in (given.c, given.row_bias, given.col_bias, given.out) if x is not None
    ]


def _call_operator(given: Arguments, is_eager: bool) -> Any:
    keywords: dict[str, Any] = {**given.options, "activation": given.activation}
    keywords["out_dtype"] = given.out_dtype if given.out is None else given.out.dtype
    keywords["is_eager"] = is_eager
    for key, x in (("a_layout", given.a), ("b_layout", given.b)):
        if isinstance(x, Quantized):
            keywords[key] = (x._layout, x._is_turned)
    a, b = _tensors_of(given)[:2]
    spelt = _spelt(keywords)
    d = sys.modules["torch"].ops.polygemm.gemm(
        a, b, given.c, given.alpha, given.beta, given.row_bias, given.col_bias, spelt
    )
    return d if given.out is None else given.out.copy_(d)


def _needs_gradient(tensors: list[Any]) -> bool:
    return sys.modules["torch"].is_grad_enabled() and any([x.requires_grad for x in tensors])


def _fits_operator(given: Arguments, tensors: list[Any]) -> bool:
    """If not, the call itself runs, or says what is wrong."""
    for factor in (given.alpha, 0 if given.beta is None else given.beta):
        if not isinstance(factor, (int, float, complex)):
            return False
    if given.out is None:
        return True
    is_beside = given.out.device == tensors[0].device
    if given.out_dtype is not None or _needs_gradient(tensors) or not is_beside:
        return False
    return bool(given.out.shape == product_shape(given.a.shape, given.b.shape))


def record(given: Arguments) -> Any:
    """Under the compiler, puts the call in its graph, or else returns None."""
    torch, tensors = sys.modules["torch"], _tensors_of(given)
    are_plain = all([type(x) in (torch.Tensor, torch.nn.Parameter) for x in tensors])
    return _call_operator(given, False) if are_plain and _fits_operator(given, tensors) else None


def _plain_factor(factor: Any, role: str) -> complex | None:
    number = None if factor is None else factor_of(factor, role)
    return number.real if number is not None and number.imag == 0 else number


@outside_graphs
def multiply_or_record(given: Arguments) -> Any:
    """The operator costs time, so it takes only the calls that autograd or a tracer must see."""
    tensors = _tensors_of(given)
    if has_operators() and all(map(_torch.is_tensor, tensors)):
        is_traced = _torch.is_in_make_fx()
        if is_traced or _needs_gradient(tensors):
            alpha, beta = _plain_factor(given.alpha, "alpha"), _plain_factor(given.beta, "beta")
            given = given._replace(alpha=alpha, beta=beta)
            if _fits_operator(given, tensors):
                return _call_operator(given, not is_traced)
    return multiply(given)
