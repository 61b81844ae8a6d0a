"""The one path of every routine other than GEMM: it copies what is to be written, and runs."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from . import _core, _torch
from ._arguments import Options, addend_of, options_of
from ._arrays import DTYPE_OF, View, shared_place, view_of

ELEMENTS = ("f32", "f64", "c32", "c64")


class PivotError(np.linalg.LinAlgError):
    """A factorisation found its matrix singular, or not positive definite."""

    info: int  # As in LAPACK: the column of the bad pivot, counted from 1.


class Call:
    """Its arrays are read in place, until `write` or `create` says otherwise of one."""

    def __init__(
        self,
        name: str,
        options: Mapping[str, Any],
        arrays: Mapping[str, Any],
        side: str = "left",
        lower: bool = True,
        trans: str = "N",
        unit_diagonal: bool = False,
    ) -> None:
        if side not in ("left", "right"):
            raise ValueError(f"side is {side!r}; use 'left' or 'right'")
        if trans not in ("N", "T", "C"):
            raise ValueError(f"trans is {trans!r}; use 'N', 'T' or 'C'")
        if isinstance(lower, str):
            raise TypeError(f"lower is {lower!r}; pass True or False")
        self.name, self.arrays = name, dict(arrays)
        self.letters = side[0] + ("L" if lower else "U") + trans + ("U" if unit_diagonal else "N")
        self.options = options_of(cast(Options, options))
        self.views = {role: _checked_view(array, role) for role, array in arrays.items()}
        self.element = self.views["a"].element
        for role, view in self.views.items():
            if role != "pivots" and view.element != self.element:
                raise TypeError(
                    f"a is {DTYPE_OF[self.element]} and {role} is {DTYPE_OF[view.element]}, "
                    f"but {name} needs one dtype for all; convert one of them"
                )
        self.place = shared_place(**{role: view.place for role, view in self.views.items()})
        self.queue = self.place.queue()
        self.overwritten: list[Any] = []

    def matrix(self, role: str) -> _core.Matrix | None:
        return self._matrix_of(self.views[role]) if role in self.views else None

    def create(self, role: str, shape: Sequence[int], is_zeroed: bool = False) -> Any:
        array = self.place.empty(shape, "i32" if role == "pivots" else self.element)
        self.views[role] = view_of(array, role)
        if is_zeroed:
            self._fill(self.views[role], None)
        return array

    def write(self, role: str, is_in_place: bool) -> Any:
        """Returns the array that the routine will write: the caller's own, or a copy of it."""
        if is_in_place:
            self.views[role] = view_of(self.arrays[role], role, is_written=True)
            self.overwritten.append(self.arrays[role])
            return self.arrays[role]
        source = self.views[role]
        array = self.create(role, source.shape)
        self._fill(self.views[role], source)
        self.arrays[role] = source.owner  # A GPU may still be reading it.
        return array

    def clear_other_triangle(self, role: str) -> None:
        """It is a triangle of a smaller square, which an update of rank 0 sets to zero."""
        view = self.views[role]
        order, is_lower = view.shape[0] - 1, self.letters[1] == "L"
        if order < 1:
            return
        address = view.address + view.strides[1 if is_lower else 0] * view.element_bytes
        c = view._replace(address=address, shape=(order, order)).matrices(0, 1, 0)
        a, letters = self._nothing(order, 0), "LUNN" if is_lower else "LLNN"
        _core.run_routine(self.queue, "syrk", letters, 0, a, None, 0, c, None, options_of({}))
        self.place.finish()

    def run(self, alpha: complex = 1, beta: complex = 0) -> tuple[int, bool]:
        """Returns the refinements of a mixed solve, and whether it fell back."""
        a = self._matrix_of(self.views["a"])
        b, c, pivots = map(self.matrix, ("b", "c", "pivots"))
        info, refinements, fell_back = _core.run_routine(
            self.queue, self.name, self.letters, alpha, a, b, beta, c, pivots, self.options
        )
        for array in self.overwritten:
            _torch.mark_written(array)
        self.place.finish()
        if info != 0:
            error = PivotError(_core.describe_bad_pivot(self.name, info))
            error.info = info
            raise error
        return refinements, fell_back

    def _matrix_of(self, view: View) -> _core.Matrix:
        """A vector is a column, or a row where it stands to the left of A."""
        shape, strides = view.shape, view.strides
        if len(shape) == 1:
            order = -1 if self.letters[0] == "r" else 1
            shape, strides = (shape[0], 1)[::order], (strides[0], 1)[::order]
        return _core.Matrix(view.address, view.element, (1, *shape), (0, *strides))

    def _nothing(self, rows: int, cols: int) -> _core.Matrix:
        return _core.Matrix(0, self.element, (1, rows, cols), (0, 1, 1))

    def _fill(self, view: View, source: View | None) -> None:
        """A product of depth 0 copies or zeroes on the call's queue, in any library's arrays."""
        d = self._matrix_of(view)
        _, rows, cols = d.shape
        a, b = (_core.Operand(self._nothing(*shape), False) for shape in ((rows, 0), (0, cols)))
        beta, c = (0, d) if source is None else (1, self._matrix_of(source))
        _core.gemm(self.queue, 0, a, b, beta, c, d, options_of({}))


def _checked_view(array: Any, role: str) -> View:
    if role == "pivots":
        has_type = str(getattr(array, "dtype", "int32")).endswith("int32")
        view = view_of(array, role) if has_type else None
        if view is None or view.element != "i32" or len(view.shape) != 1:
            raise TypeError("pivots must be a vector of int32, as getrf returns them")
        if view.shape[0] > 1 and view.strides[0] != 1:
            raise ValueError("pivots has gaps; pass a contiguous copy")
        return view
    if array is None:
        raise TypeError(f"{role} is None; pass a NumPy or DLPack array")
    view = addend_of(array, role)
    if view.element not in ELEMENTS:
        dtypes = ", ".join(DTYPE_OF[element] for element in ELEMENTS)
        raise TypeError(f"{role} has the dtype {DTYPE_OF[view.element]}; use one of {dtypes}")
    if len(view.shape) not in ((2,) if role == "a" else (1, 2)):
        raise ValueError(f"{role} has rank {len(view.shape)}, but must be a single matrix")
    return view
