"""The rest of level 3 of the BLAS, and LAPACK's Cholesky and LU, under their own names.

Each returns a new array like `a`, and writes an argument only if its `overwrite_` keyword is true.
In the descriptions, op(a) is a, its transpose or its adjoint, as `trans` is "N", "T" or "C".
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ._arguments import Options, factor_of
from ._compiler import outside_graphs
from ._routine_call import Call

if TYPE_CHECKING:
    from typing_extensions import Unpack

Side = Literal["left", "right"]
Trans = Literal["N", "T", "C"]


class Accumulating(Options, total=False):
    alpha: complex
    beta: complex | None  # It is 1 if there is a `c`.
    lower: bool  # True by default. The other triangle is not read.
    overwrite_c: bool


class Update(Accumulating, total=False):
    trans: Trans


class Symmetric(Accumulating, total=False):
    side: Side  # Where `a` stands.


class Triangular(Options, total=False):
    alpha: complex
    side: Side
    trans: Trans
    unit_diagonal: bool
    overwrite_b: bool


class Solve(Options, total=False):
    overwrite_a: bool  # Lets the factorisation take the place of `a`, which saves a copy.
    overwrite_b: bool


class Refined(NamedTuple):
    """What a mixed solve returns."""

    x: Any
    refinements: int
    fell_back: bool  # Refining did not converge, so `x` comes from a factorisation in FP64.


def _call(
    name: str, keywords: Mapping[str, Any], known: Any, arrays: Mapping[str, Any], **choices: Any
) -> Call:
    """`known` is the class that lists the routine's keywords."""
    for key in keywords.keys() - known.__optional_keys__:
        raise TypeError(f"{name} has no keyword '{key}'; use {', '.join(known.__annotations__)}")
    options = {key: keywords[key] for key in keywords.keys() & Options.__optional_keys__}
    for key in keywords.keys() & {"side", "lower", "trans", "unit_diagonal"}:
        choices[key] = keywords[key]
    return Call(name, options, arrays, **choices)


def _accumulate(name: str, keywords: Mapping[str, Any], c: Any, **arrays: Any) -> Any:
    is_update = name not in ("symm", "hemm")
    beta, is_in_place = keywords.get("beta"), keywords.get("overwrite_c", False)
    if c is None and (beta or is_in_place):
        given = f"beta is {beta}" if beta else "overwrite_c is set"
        raise ValueError(f"{given}, but there is no c")
    alpha = factor_of(keywords.get("alpha", 1), "alpha")
    beta = factor_of(c is not None if beta is None else beta, "beta")
    if c is not None:
        arrays["c"] = c
    call = _call(name, keywords, Update if is_update else Symmetric, arrays)
    if c is not None:
        c = call.write("c", is_in_place)
    elif is_update:
        order = call.views["a"].shape[0 if keywords.get("trans", "N") == "N" else 1]
        c = call.create("c", (order, order), is_zeroed=True)
    else:
        c = call.create("c", call.views["b"].shape)
    call.run(alpha, beta)
    return c


def _replace_b(call: Call, keywords: Mapping[str, Any]) -> Any:
    alpha = factor_of(keywords.get("alpha", 1), "alpha")
    b = call.write("b", keywords.get("overwrite_b", False))
    call.run(alpha)
    return b


def _prepare_to_factorise(call: Call, is_in_place: bool) -> tuple[Any, Any]:
    """Returns the arrays that will hold the factors, and the pivots of an LU."""
    is_lu = call.name.startswith("ge")
    pivots = call.create("pivots", (min(call.views["a"].shape),)) if is_lu else None
    return call.write("a", is_in_place), pivots


def _solve(name: str, a: Any, b: Any, keywords: Mapping[str, Any], lower: bool = True) -> Any:
    call = _call(name, keywords, Solve, {"a": a, "b": b}, lower=lower)
    _prepare_to_factorise(call, keywords.get("overwrite_a", False))
    return _replace_b(call, keywords)


def _refine(call: Call, overwrite_a: bool) -> Refined:
    _prepare_to_factorise(call, overwrite_a)
    x = call.create("c", call.views["b"].shape)
    return Refined(x, *call.run())


@outside_graphs
def syrk(a: Any, c: Any = None, **keywords: Unpack[Update]) -> Any:
    """One triangle of alpha op(a) op(a)^T + beta c. The other is that of `c`, or else zero."""
    return _accumulate("syrk", keywords, c, a=a)


@outside_graphs
def herk(a: Any, c: Any = None, **keywords: Unpack[Update]) -> Any:
    """One triangle of alpha op(a) op(a)^H + beta c, as in `syrk`."""
    return _accumulate("herk", keywords, c, a=a)


@outside_graphs
def syr2k(a: Any, b: Any, c: Any = None, **keywords: Unpack[Update]) -> Any:
    """One triangle of alpha op(a) op(b)^T + alpha op(b) op(a)^T + beta c, as in `syrk`."""
    return _accumulate("syr2k", keywords, c, a=a, b=b)


@outside_graphs
def her2k(a: Any, b: Any, c: Any = None, **keywords: Unpack[Update]) -> Any:
    """One triangle of alpha op(a) op(b)^H + conj(alpha) op(b) op(a)^H + beta c, as in `syrk`."""
    return _accumulate("her2k", keywords, c, a=a, b=b)


@outside_graphs
def symm(a: Any, b: Any, c: Any = None, **keywords: Unpack[Symmetric]) -> Any:
    """alpha a b + beta c, or alpha b a + beta c, given one triangle of a symmetric `a`."""
    return _accumulate("symm", keywords, c, a=a, b=b)


@outside_graphs
def hemm(a: Any, b: Any, c: Any = None, **keywords: Unpack[Symmetric]) -> Any:
    """alpha a b + beta c, or alpha b a + beta c, given one triangle of a Hermitian `a`."""
    return _accumulate("hemm", keywords, c, a=a, b=b)


@outside_graphs
def trmm(a: Any, b: Any, *, lower: bool, **keywords: Unpack[Triangular]) -> Any:
    """alpha op(a) b, or alpha b op(a), for a triangular `a`."""
    return _replace_b(_call("trmm", keywords, Triangular, {"a": a, "b": b}, lower=lower), keywords)


@outside_graphs
def trsm(a: Any, b: Any, *, lower: bool, **keywords: Unpack[Triangular]) -> Any:
    """The x of op(a) x = alpha b, or of x op(a) = alpha b, for a triangular `a`."""
    return _replace_b(_call("trsm", keywords, Triangular, {"a": a, "b": b}, lower=lower), keywords)


@outside_graphs
def potrf(
    a: Any, *, lower: bool = True, overwrite_a: bool = False, **options: Unpack[Options]
) -> Any:
    """The Cholesky factor of `a`, or `PivotError` if that is not positive definite.

    The other triangle of a new array is zero, and that of an overwritten `a` stays as it is.
    """
    call = Call("potrf", options, {"a": a}, lower=lower)
    factor = call.write("a", overwrite_a)
    call.run()
    if not overwrite_a:
        call.clear_other_triangle("a")
    return factor


@outside_graphs
def potrs(
    a: Any, b: Any, *, lower: bool = True, overwrite_b: bool = False, **options: Unpack[Options]
) -> Any:
    """Solves a system whose Cholesky factor, from `potrf`, is `a`."""
    call = Call("potrs", options, {"a": a, "b": b}, lower=lower)
    return _replace_b(call, {"overwrite_b": overwrite_b})


@outside_graphs
def posv(a: Any, b: Any, *, lower: bool = True, **keywords: Unpack[Solve]) -> Any:
    """The x of a x = b, or `PivotError` if `a` is not positive definite."""
    return _solve("posv", a, b, keywords, lower)


@outside_graphs
def getrf(a: Any, *, overwrite_a: bool = False, **options: Unpack[Options]) -> tuple[Any, Any]:
    """L and U in one array, and the pivots, or `PivotError` if `a` is singular.

    The pivots count the rows from 1, as in LAPACK and PyTorch. SciPy's count them from 0.
    """
    call = Call("getrf", options, {"a": a})
    factors_and_pivots = _prepare_to_factorise(call, overwrite_a)
    call.run()
    return factors_and_pivots


@outside_graphs
def getrs(
    a: Any,
    pivots: Any,
    b: Any,
    *,
    trans: Trans = "N",
    overwrite_b: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Solves a system, or its transpose or adjoint, given the two arrays from `getrf`."""
    call = Call("getrs", options, {"a": a, "b": b, "pivots": pivots}, trans=trans)
    return _replace_b(call, {"overwrite_b": overwrite_b})


@outside_graphs
def gesv(a: Any, b: Any, **keywords: Unpack[Solve]) -> Any:
    """The x of a x = b, or `PivotError` if `a` is singular."""
    return _solve("gesv", a, b, keywords)


@outside_graphs
def posv_mixed(
    a: Any, b: Any, *, lower: bool = True, overwrite_a: bool = False, **options: Unpack[Options]
) -> Refined:
    """As `posv` in FP64, by refining from a factorisation in FP32, or in `operands`.

    Only a fall back to FP64 writes to `a`, but without `overwrite_a` it is always copied first.
    """
    return _refine(Call("posv_mixed", options, {"a": a, "b": b}, lower=lower), overwrite_a)


@outside_graphs
def gesv_mixed(a: Any, b: Any, *, overwrite_a: bool = False, **options: Unpack[Options]) -> Refined:
    """As `gesv` in FP64, in the way of `posv_mixed`."""
    return _refine(Call("gesv_mixed", options, {"a": a, "b": b}), overwrite_a)
