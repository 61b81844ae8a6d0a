"""Describes each library's arrays without copying them, and makes new ones of the same kind."""

import functools
import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _core, _torch


class Element(NamedTuple):
    name: str
    dtype: str  # As NumPy, ml_dtypes and PyTorch all spell it.
    dlpack: tuple[int, int]  # Its code and its bits.


ELEMENTS = (
    Element("f64", "float64", (2, 64)),
    Element("f32", "float32", (2, 32)),
    Element("f16", "float16", (2, 16)),
    Element("bf16", "bfloat16", (4, 16)),
    Element("e4m3", "float8_e4m3fn", (10, 8)),
    Element("e4m3fnuz", "float8_e4m3fnuz", (11, 8)),
    Element("e5m2", "float8_e5m2", (12, 8)),
    Element("e5m2fnuz", "float8_e5m2fnuz", (13, 8)),
    Element("i32", "int32", (0, 32)),
    Element("i8", "int8", (0, 8)),
    Element("u8", "uint8", (1, 8)),
    Element("c32", "complex64", (5, 64)),
    Element("c64", "complex128", (5, 128)),
)
DTYPE_OF = {element.name: element.dtype for element in ELEMENTS}
BYTES_OF = {element.name: element.dlpack[1] // 8 for element in ELEMENTS}
BY_DTYPE = {element.dtype: element.name for element in ELEMENTS}
BY_DLPACK = {(*element.dlpack, 1): element.name for element in ELEMENTS}

# ml_dtypes gives each of these a whole byte, so they are copied to a type that holds them exactly.
WIDER = {
    "float6_e3m2fn": "float8_e4m3fn",
    "float6_e2m3fn": "float8_e4m3fn",
    "float4_e2m1fn": "float8_e4m3fn",
    "int4": "int8",
    "uint4": "uint8",
}

# By DLPack's types of device, each with its number for the default stream.
GPUS = {2: ("cuda", 1), 13: ("cuda", 1), 10: ("hip", 0)}
HOSTS = (1, 3, 11)


@dataclass(frozen=True)
class Place:
    """Where NumPy's arrays are, and those that any other library has on the host."""

    platform: str = "host"
    device: int = -1

    def __str__(self) -> str:
        return self.platform if self.platform == "host" else f"{self.platform}:{self.device}"

    def queue(self) -> _core.Queue:
        return _core.Queue(self.platform, 0, self.device)

    def finish(self) -> None:
        """Makes the work so far safe to use from the arrays' own library."""

    def empty(self, shape: Sequence[int], element: str) -> Any:
        dtype = DTYPE_OF[element]
        if hasattr(np, dtype):
            return np.empty(shape, dtype)
        return np.empty(shape, getattr(importlib.import_module("ml_dtypes"), dtype))


@dataclass(frozen=True)
class TorchPlace(Place):
    def queue(self) -> _core.Queue:
        _torch.require_no_trace()
        if self.platform == "host":
            return super().queue()
        stream = sys.modules["torch"].cuda.current_stream(self.device).cuda_stream
        return _core.Queue(self.platform, stream, self.device)

    def empty(self, shape: Sequence[int], element: str) -> Any:
        torch = sys.modules["torch"]
        device = "cpu" if self.platform == "host" else self.device
        return torch.empty(shape, dtype=getattr(torch, DTYPE_OF[element]), device=device)


@dataclass(frozen=True)
class ForeignGpu(Place):
    """DLPack cannot tell a library's stream, so calls take the default one and wait for it."""

    library: Any = None
    handle: Any = None  # The library's own name for the device.

    def finish(self) -> None:
        _core.wait(self.queue())

    def empty(self, shape: Sequence[int], element: str) -> Any:
        dtype = getattr(self.library, DTYPE_OF[element], None)
        if dtype is None or not hasattr(self.library, "empty"):
            raise TypeError(f"{self.library.__name__} cannot make an array of {element}; pass out")
        # CuPy takes its device from the context instead.
        if hasattr(self.handle, "__enter__"):
            with self.handle:
                return self.library.empty(tuple(shape), dtype=dtype)
        array = self.library.empty(tuple(shape), dtype=dtype, device=self.handle)
        # Unless its 64-bit types are enabled, JAX hands over 32 bits in their place.
        if array.dtype != dtype:
            raise TypeError(
                f"the result needs {DTYPE_OF[element]}, but {self.library.__name__} made "
                f"{array.dtype}; enable that type there, or name a narrower one"
            )
        return array


HOST = Place()


class View(NamedTuple):
    address: int
    element: str
    shape: Sequence[int]
    strides: Sequence[int]  # In elements.
    place: Place
    owner: object
    is_conjugated: bool = False

    @property
    def element_bytes(self) -> int:
        return BYTES_OF[self.element]

    def transposed(self) -> "View":
        shape, strides = ((*x[:-2], x[-1], x[-2]) for x in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def has_elements_of(self, other: "View") -> bool:
        own, others = ((x.address, x.element, *x.shape, *x.strides) for x in (self, other))
        return own == others

    def overlaps(self, other: "View") -> bool:
        """Whether the ranges from their first bytes to their last ones do."""
        return max(self.address, other.address) < min(self._end(), other._end())

    def _end(self) -> int:
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self.address + (0 if 0 in self.shape else last + 1) * self.element_bytes

    def vectors(self, first: int, count: int, step: int) -> _core.Matrix:
        """Along the last axis, as the rows of a matrix. `first` and `step` are in elements."""
        shape, strides = (1, count, self.shape[-1]), (0, step, self.strides[-1])
        return _core.Matrix(self.address + first * self.element_bytes, self.element, shape, strides)

    def matrices(self, first: int, count: int, step: int) -> _core.Matrix:
        """The same for the last two axes."""
        shape = count, self.shape[-2], self.shape[-1]
        strides = step, self.strides[-2], self.strides[-1]
        return _core.Matrix(self.address + first * self.element_bytes, self.element, shape, strides)


def spelling_of(format: Any, role: str) -> str:
    """What the library's parser takes for a format's name, or for a dtype of any library."""
    if isinstance(format, str):
        return format
    if type(format).__module__ == "torch":
        return str(format)
    if not isinstance(format, type | np.dtype):
        raise TypeError(f"{role} is a {type(format).__name__}; pass a format's name or a dtype")
    return str(np.dtype(format).name)


def element_named(dtype: object, role: str) -> str:
    """For a new array."""
    spelling = spelling_of(dtype, role)
    # As a dtype's name, these are Python's own types.
    spelling = {"float": "float64", "complex": "complex128"}.get(spelling, spelling)
    try:
        element = _core.format_named(spelling)
    except ValueError:
        element = None
    if element not in DTYPE_OF:
        raise TypeError(f"{role} is {spelling}; use one of {', '.join(BY_DTYPE)}")
    return element


def _stored_element(dtype: str, role: str) -> str:
    """Of an array that is read in place. A format of the same name may be packed differently."""
    if dtype not in BY_DTYPE:
        raise TypeError(f"{role} has the dtype {dtype}; use one of {', '.join(BY_DTYPE)}")
    return BY_DTYPE[dtype]


@functools.lru_cache(maxsize=64)
def _name_of(dtype: Any) -> str:
    """NumPy builds this anew each time, which takes about as long as a tiny product."""
    return str(dtype.name)


def _numpy_view(array: Any, role: str, is_written: bool) -> View:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{role} is a masked array; fill it first")
    is_usable = (
        array.dtype.isnative
        and array.flags.aligned
        and all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    )
    if is_written and not (is_usable and array.flags.writeable):
        raise ValueError(f"{role} must be writable, aligned, in native byte order and not reversed")
    if _name_of(array.dtype) in WIDER and not is_written:
        array = array.astype(np.float32).astype(WIDER[array.dtype.name])
    elif not is_usable:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    strides = [stride // array.itemsize for stride in array.strides]
    element = _stored_element(_name_of(array.dtype), role)
    return View(array.ctypes.data, element, array.shape, strides, HOST, array)


def _torch_view(tensor: Any, role: str, is_written: bool) -> View:
    torch = sys.modules["torch"]
    _torch.require_untracked(tensor, role)
    _torch.require_plain(tensor, role)
    if is_written:
        _torch.require_writable(tensor, role)
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    place = TorchPlace()
    if tensor.is_cuda:
        place = TorchPlace("hip" if torch.version.hip else "cuda", tensor.get_device())
    element = _stored_element(str(tensor.dtype).removeprefix("torch."), role)
    shape, strides = tensor.shape, tensor.stride()
    return View(tensor.data_ptr(), element, shape, strides, place, tensor, tensor.is_conj())


def outline_of(tensor: Any, role: str, shape: Sequence[int]) -> View:
    """A view with a tensor's element, and no numbers."""
    element = _stored_element(str(tensor.dtype).removeprefix("torch."), role)
    return View(0, element, shape, [1] * len(shape), HOST, None)


def _dlpack_view(array: Any, role: str, is_written: bool) -> View:
    kind, device = array.__dlpack_device__()
    if kind in HOSTS:
        place, stream = HOST, None
    elif kind in GPUS:
        platform, stream = GPUS[kind]
        if hasattr(array, "__array_namespace__"):
            library = array.__array_namespace__()
        else:
            library = sys.modules[type(array).__module__.partition(".")[0]]
        place = ForeignGpu(platform, device, library, getattr(array, "device", None))
    else:
        raise TypeError(f"{role} is on a device of DLPack's type {int(kind)}, which has no backend")
    # Unless it is forbidden to, a producer may hand over a copy, and the result would be lost.
    in_place = {"copy": False} if is_written else {}
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1), **in_place)
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    except BufferError as error:
        raise ValueError(f"{role} cannot be shared through DLPack: {error}") from None
    try:
        read = _core.write_dlpack if is_written else _core.read_dlpack
        address, dtype, shape, strides, owner = read(capsule)
    except TypeError:
        needed = "writable" if is_written else "valid"
        raise ValueError(f"{role} must be a {needed} DLPack array") from None
    if dtype not in BY_DLPACK:
        raise TypeError(f"{role} has the DLPack type {dtype}; use one of {', '.join(BY_DTYPE)}")
    return View(address, BY_DLPACK[dtype], shape, strides, place, owner)


def view_of(array: Any, role: str, is_written: bool = False) -> View:
    if isinstance(array, np.ndarray):
        return _numpy_view(array, role, is_written)
    if _torch.is_tensor(array):
        return _torch_view(array, role, is_written)
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{role} is a {type(array).__name__}; pass a NumPy or DLPack array")
    return _dlpack_view(array, role, is_written)


def complex_view_of(array: Any, role: str) -> View:
    """A copy of a real array with imaginary parts of zero, in double so that nothing is rounded."""
    if _torch.is_tensor(array):
        return view_of(array.to(sys.modules["torch"].complex128), role)
    if not hasattr(array, "astype"):
        raise TypeError(f"{role} is real, but the result is complex; convert it")
    return view_of(array.astype(np.complex128), role)


def shared_place(**places: Place) -> Place:
    """That of the first. The others must be on its device."""
    (first_role, first), *others = places.items()
    for role, place in others:
        if (place.platform, place.device) != (first.platform, first.device):
            raise ValueError(f"{first_role} is on {first} and {role} on {place}; move one of them")
        if place.platform != "host" and type(place) is not type(first):
            raise ValueError(
                f"{first_role} and {role} come from libraries with streams of their own; "
                "convert one with from_dlpack"
            )
    return first
