"""What `torch.compile` sees of a call: one operator, or else the end of its graph.

A product of plain tensors becomes the operator `polygemm::gemm`. Any other call holds objects that
a graph cannot, so it runs between two graphs. As in `_torch`, nothing here imports PyTorch.
"""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ._arrays import DTYPE_OF, spelling_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SCHEMA = (
    "(Tensor a, Tensor b, Tensor? c, Scalar alpha, Scalar? beta, Tensor? row_bias, "
    "Tensor? col_bias, str keywords) -> Tensor"
)
FORMAT_KEYWORDS = ("out_dtype", "operands", "a_format", "b_format")


def outside_graphs(
    function: Callable[Arguments, Result], record: Callable[..., Result | None] | None = None
) -> Callable[Arguments, Result]:
    """Ends the compiler's graph at a call of `function`, unless `record` puts it in the graph."""
    hidden: list[Callable[Arguments, Result]] = []

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # Asking `is_compiling` would not do: the compiler may skip this frame and enter the next.
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        torch = sys.modules["torch"]
        has_operators = hasattr(torch.library, "custom_op")
        if record is not None and has_operators and torch.compiler.is_dynamo_compiling():
            recorded = record(*arguments, **keywords)
            if recorded is not None:
                return recorded
        if not hidden:
            hidden.append(torch.compiler.disable(function))
        # A graph break in a `try` block makes the compiler leave this frame alone for good. It
        # would otherwise compile it anew for each kind of call, and warn when it reached its limit.
        try:
            return hidden[0](*arguments, **keywords)
        finally:
            pass

    return call


def _run_while_tracing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Leaves the mark of `torch.compiler.assume_constant_result`, without importing PyTorch."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def _product_shape(a: Any, b: Any) -> tuple[int, ...]:
    batch = b.shape[:-2] if a.dim() == 2 or (b.dim() == 3 and a.shape[0] == 1) else a.shape[:-2]
    return (*batch, a.shape[-2], b.shape[-1])


def _define_operator(gemm: Callable[..., Any], fixed_element: Callable[..., str]) -> None:
    torch = sys.modules["torch"]

    def unpacked(arguments: tuple[Any, ...]) -> dict[str, Any]:
        *values, keywords = arguments
        names = ("a", "b", "c", "alpha", "beta", "row_bias", "col_bias")
        return dict(zip(names, values, strict=True), **json.loads(keywords))

    def dtype_of(arguments: tuple[Any, ...]) -> Any:
        return getattr(torch, DTYPE_OF[fixed_element(**unpacked(arguments))])

    def describe(*arguments: Any) -> Any:
        a, b = arguments[:2]
        try:
            dtype = dtype_of(arguments)
        except (TypeError, ValueError):
            # The run raises the same error, which the compiler would bury in one of its own.
            dtype = a.dtype
        return a.new_empty(_product_shape(a, b), dtype=dtype)

    def run(*arguments: Any) -> Any:
        d, dtype = gemm(**unpacked(arguments)), dtype_of(arguments)
        if d.dtype != dtype and torch.promote_types(d.dtype, dtype) != dtype:
            raise ValueError(
                f"the result may not fit {dtype}, and a compiled graph cannot change its type; "
                f"pass out_dtype={d.dtype}"
            )
        return d.to(dtype)

    operator = torch.library.custom_op("polygemm::gemm", run, mutates_args=(), schema=SCHEMA)
    operator.register_fake(describe)


def as_operator(
    fixed_element: Callable[..., str],
) -> Callable[[Callable[Arguments, Any]], Callable[Arguments, Any]]:
    """For `gemm`. `fixed_element` takes the same arguments, and must not read their numbers."""

    def decorate(gemm: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
        define_once = functools.cache(lambda: _define_operator(gemm, fixed_element))

        @_run_while_tracing
        def prepare(keywords: dict[str, Any]) -> str:
            define_once()
            formats = [role for role in FORMAT_KEYWORDS if keywords.get(role) is not None]
            return json.dumps(keywords | {key: spelling_of(keywords[key], key) for key in formats})

        def record(
            a: Any,
            b: Any,
            c: Any = None,
            *,
            alpha: Any = 1,
            beta: Any = None,
            row_bias: Any = None,
            col_bias: Any = None,
            out: Any = None,
            **keywords: Any,
        ) -> Any:
            """None for any other call, so that `gemm` itself runs it or says what is wrong."""
            torch = sys.modules["torch"]
            for array in [a, b] + [x for x in (c, row_bias, col_bias, out) if x is not None]:
                if type(array) not in (torch.Tensor, torch.nn.Parameter):
                    return None
                if array.device != a.device or (array.requires_grad and torch.is_grad_enabled()):
                    return None
            for factor in (alpha, 0 if beta is None else beta):
                if not isinstance(factor, (int, float, complex)):
                    return None
            if a.dim() not in (2, 3) or b.dim() not in (2, 3):
                return None
            if out is not None:
                if keywords.get("out_dtype") is not None or out.shape != _product_shape(a, b):
                    return None
                keywords["out_dtype"] = out.dtype
            spelt = prepare(keywords)
            d = torch.ops.polygemm.gemm(a, b, c, alpha, beta, row_bias, col_bias, spelt)
            return d if out is None else out.copy_(d)

        return outside_graphs(gemm, record)

    return decorate
