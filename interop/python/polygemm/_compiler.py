"""Tells `torch.compile` what to make of a function, without importing PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def outside_graphs(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Ends the compiler's graph at a call of `function`, whose work it could not see."""
    hidden: list[Callable[Arguments, Result]] = []

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # Asking `is_compiling` would not do: the compiler may skip this frame and enter the next.
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if not hidden:
            hidden.append(sys.modules["torch"].compiler.disable(function))
        # A graph break in a `try` block makes the compiler leave this frame alone for good. It
        # would otherwise compile it anew for each kind of call, and warn when it reached its limit.
        try:
            return hidden[0](*arguments, **keywords)
        finally:
            pass

    return call


def run_while_tracing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Leaves the mark of `torch.compiler.assume_constant_result`, without importing PyTorch."""
    vars(function)["_dynamo_marked_constant"] = True
    return function
