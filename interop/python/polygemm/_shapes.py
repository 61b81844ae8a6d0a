"""The shapes of `matmul`, and how a batch of any rank becomes the library's batches of one axis."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ._arrays import View

Shape = tuple[int, ...]


class Part(NamedTuple):
    """The matrices that one call takes from an array, in the units of the array's strides."""

    first: int
    length: int
    step: int


ONE_MATRIX = Part(0, 1, 0)


def product_shape(a: Sequence[int], b: Sequence[int]) -> Shape:
    """It also serves the symbolic extents of PyTorch's compiler."""
    if len(a) == 2 and len(b) == 2:
        return a[0], b[1]
    for role, shape in (("a", a), ("b", b)):
        if len(shape) == 0:
            raise ValueError(f"{role} has rank 0; pass a vector, a matrix or a batch")
    batch: list[int] = []
    for left, right in itertools.zip_longest(a[:-2][::-1], b[:-2][::-1], fillvalue=1):
        if left != right and left != 1 and right != 1:
            raise ValueError(
                f"a has the shape {tuple(a)} and b {tuple(b)}, so their batches do not broadcast"
            )
        batch.insert(0, right if left == 1 else left)
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def as_matrices(view: View, lacks_rows: bool, lacks_cols: bool) -> View:
    """Gives a vector, or a product with one, the axes of one element that `matmul` leaves out."""
    if len(view.shape) > 1 and not lacks_rows and not lacks_cols:
        return view
    shape, strides = [*view.shape], [*view.strides]
    if lacks_cols:
        shape, strides = [*shape, 1], [*strides, 1]
    if not shape:
        shape, strides = [1], [1]
    if lacks_rows or len(shape) == 1:
        shape.insert(-1, 1)
        strides.insert(-1, max(shape[-1] * strides[-1], 1))
    return view._replace(shape=shape, strides=strides)


def stretched(view: View, rows: int, cols: int) -> View:
    """Broadcasts the last two axes. The library reports any other difference."""
    shape, strides = [*view.shape], [*view.strides]
    for axis, extent in ((-2, rows), (-1, cols)):
        if shape[axis] == 1 and extent != 1:
            shape[axis], strides[axis] = extent, 0
    return view._replace(shape=shape, strides=strides)


def strides_in(batch: Shape, shape: Sequence[int], strides: Sequence[int], role: str) -> list[int]:
    """Of an array whose own batch has this shape and these strides, when it is broadcast."""
    result = [0] * len(batch)
    for axis in range(-len(shape), 0):
        if shape[axis] == 1:
            continue
        if -axis > len(batch) or shape[axis] != batch[axis]:
            raise ValueError(
                f"{role} has a batch of {tuple(shape)}, "
                f"which does not broadcast to the result's batch of {batch}"
            )
        result[axis] = strides[axis]
    return result


def dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides


def calls_for(batch: Shape, strides: dict[str, list[int]]) -> list[dict[str, Part]]:
    """Merges the axes that every array lets merge. Each call then takes the longest that is left.

    An input that is broadcast along that axis gives one matrix, so that it is converted only once.
    """
    if 0 in batch:
        return [{role: Part(0, 0, 0) for role in strides}]
    axes: list[tuple[int, list[int]]] = []
    for extent, *steps in zip(batch, *strides.values(), strict=True):
        if axes and axes[-1][1] == [extent * step for step in steps]:
            axes[-1] = (axes[-1][0] * extent, steps)
        elif extent > 1:
            axes.append((extent, steps))
    *outer, (length, steps) = sorted(axes) or [(1, [0] * len(strides))]
    return [
        {
            role: Part(
                sum(at * axis[1][index] for at, axis in zip(position, outer, strict=True)),
                length if steps[index] or role == "out" else 1,
                steps[index],
            )
            for index, role in enumerate(strides)
        }
        for position in itertools.product(*(range(extent) for extent, _ in outer))
    ]
