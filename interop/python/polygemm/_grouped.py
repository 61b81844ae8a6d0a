"""Products of different sizes in one call. Each is a row of a table that the device reads."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _torch
from ._arguments import Options, factor_of, options_of
from ._arrays import ForeignGpu, Place, TorchPlace, View, element_named, shared_place, view_of
from ._compiler import outside_graphs

if TYPE_CHECKING:
    from typing_extensions import Unpack

SCALE_OF_ONE = int(np.float64(1).view(np.int64))


def _group(rows: Any, a: View, b: View, d: View, starts: Sequence[Any] = (0, 0, 0)) -> list[Any]:
    """The words of the library's `Group`. `rows` and `starts` may be vectors, for many at once."""
    words = [rows, b.shape[-1], b.shape[-2]]
    for view, start in zip((a, b, d), starts, strict=True):
        words += [view.address + start * view.element_bytes, *view.strides[-2:]]
    return [*words, SCALE_OF_ONE]


def _input(array: Any, role: str, rank: int) -> View:
    view = view_of(array, role)
    if len(view.shape) != rank:
        raise ValueError(f"{role} has rank {len(view.shape)}, but needs rank {rank}")
    if isinstance(view.place, ForeignGpu):
        raise TypeError(f"{role} is on a GPU, where groups must be PyTorch's; use from_dlpack")
    return view_of(array.resolve_conj(), role) if view.is_conjugated else view


class Groups:
    """What the products of a call share."""

    def __init__(
        self, pairs: Sequence[tuple[View, View]], alpha: complex, out_dtype: Any, options: Options
    ) -> None:
        first = pairs[0][0]
        for a, b in pairs:
            shared_place(**{"the first a": first.place, "an a": a.place, "a b": b.place})
            if a.shape[-1] != b.shape[-2]:
                raise ValueError(
                    f"an a has the shape {tuple(a.shape)} and its b {tuple(b.shape)}; "
                    "the columns of one must be as many as the rows of the other"
                )
            if not a.element == b.element == first.element:
                found = " and ".join(sorted({a.element, b.element, first.element}))
                raise TypeError(f"the groups hold {found}, but need one dtype; convert them")
        self.place, self.input, self.queue = first.place, first.element, first.place.queue()
        self.alpha, self.settings = factor_of(alpha, "alpha"), options_of(options)
        if out_dtype is not None:
            self.output = element_named(out_dtype, "out_dtype")
            return
        deepest = max(pairs, key=lambda pair: pair[0].shape[-1])
        left, right = (_core.Operand(view.matrices(0, 1, 0).at(0), False) for view in deepest)
        element = _core.result_element(
            self.queue, self.alpha, left, right, 0, None, self.settings, None, None
        )
        # These results are not searched for overflow.
        self.output = "f32" if element == "f16" else element

    def run(self, table: Any, typical: Sequence[float]) -> None:
        address = table.data_ptr() if _torch.is_tensor(table) else table.ctypes.data
        sides = [max(round(side), 1) for side in typical]
        _core.gemm_groups(
            self.queue,
            self.alpha,
            address,
            len(table),
            self.input,
            self.output,
            sides,
            self.settings,
        )


def _on_device(numbers: Any, place: Place) -> Any:
    if place.platform == "host":
        return numbers
    torch = sys.modules["torch"]
    if torch.cuda.is_current_stream_capturing():
        raise ValueError("a graph cannot capture a list on the host; pass offsets on the GPU")
    return torch.from_numpy(numbers).to(place.device, non_blocking=True)


def _multiply_lists(a: Sequence[Any], b: Sequence[Any], *shared: Any) -> list[Any]:
    if len(a) != len(b):
        raise ValueError(f"a has {len(a)} matrices and b has {len(b)}; they must be as many")
    pairs = [(_input(a[at], f"a[{at}]", 2), _input(b[at], f"b[{at}]", 2)) for at in range(len(a))]
    if not pairs:
        return []
    groups = Groups(pairs, *shared)
    results = [groups.place.empty((x.shape[0], y.shape[1]), groups.output) for x, y in pairs]
    rows = [
        _group(x.shape[0], x, y, view_of(d, "the result"))
        for (x, y), d in zip(pairs, results, strict=True)
    ]
    table = np.array(rows, np.int64)
    groups.run(_on_device(table, groups.place), table[:, :3].mean(0).tolist())
    return results


def _ends_of(offsets: Any, count: int, rows: int, place: Place) -> Any:
    """The offsets as 64-bit integers where the table is made, ascending and within the rows."""
    is_on_gpu = _torch.is_tensor(offsets) and not offsets.is_cpu
    ends: Any = offsets if is_on_gpu else np.asarray(offsets)
    if tuple(ends.shape) != (count,):
        raise ValueError(f"offsets has the shape {tuple(ends.shape)}, but b has {count} matrices")
    if count > 0 and "int" not in str(ends.dtype):
        raise TypeError(f"offsets has the dtype {ends.dtype}; pass integers")
    if is_on_gpu:
        if place.platform == "host" or offsets.get_device() != place.device:
            raise ValueError(f"a is on {place} and offsets on {offsets.device}; move one of them")
        # The host cannot check them without a wait, and no group may reach outside the arrays.
        return ends.long().clamp(0, rows).cummax(0).values
    ends = ends.astype(np.int64)
    if (np.diff(ends, prepend=0, append=rows) < 0).any():
        raise ValueError(f"offsets must ascend from 0 or more to at most {rows}, the rows of a")
    return sys.modules["torch"].as_tensor(_on_device(ends, place)) if _is_torch(place) else ends


def _is_torch(place: Place) -> bool:
    return isinstance(place, TorchPlace)


def _multiply_rows(a: Any, b: Any, offsets: Any, *shared: Any) -> Any:
    left, right = _input(a, "a", 2), _input(b, "b", 3)
    groups = Groups([(left, right)], *shared)
    (rows, depth), (count, _, cols) = left.shape, right.shape
    ends = _ends_of(offsets, count, rows, groups.place)
    out = groups.place.empty((rows, cols), groups.output)
    out[...] = 0
    if count == 0:
        return out
    result = view_of(out, "the result")
    # NumPy and PyTorch spell all of this alike, and PyTorch does it without the host's help.
    library = sys.modules["torch"] if _is_torch(groups.place) else np
    starts, ones = library.zeros_like(ends), library.ones_like(ends)
    starts[1:] = ends[:-1]
    matrices = (ones.cumsum(0) - 1) * right.strides[0]
    firsts = starts * left.strides[0], matrices, starts * result.strides[0]
    words = _group(ends - starts, left, right, result, firsts)
    groups.run(library.stack([ones * word for word in words], 1), (rows / count, cols, depth))
    return out


@outside_graphs
def grouped_gemm(
    a: Any,
    b: Any,
    offsets: Any = None,
    *,
    alpha: complex = 1,
    out_dtype: Any = None,
    **options: Unpack[Options],
) -> Any:
    """Computes products of different sizes, on a GPU in one launch.

    Without `offsets`, `a` and `b` are sequences of matrices, and the result is the list of
    `alpha a[i] b[i]`. With them, `a` is one matrix and `b` a batch: the rows of `a` from
    `offsets[i - 1]` up to `offsets[i]` are multiplied by `b[i]`, and the result is one matrix.
    """
    if offsets is not None:
        return _multiply_rows(a, b, offsets, alpha, out_dtype, options)
    return _multiply_lists(a, b, alpha, out_dtype, options)
