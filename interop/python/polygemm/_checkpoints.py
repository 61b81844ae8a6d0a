"""Safetensors files, through the reader and the writer of the `polygemm` command."""

import os
from typing import Any

from . import _core, _torch
from ._arrays import HOST
from ._compiler import outside_graphs
from ._quantized import Layout, Quantized, copied, require_k_last, stack_of


def _require_files() -> None:
    if not hasattr(_core, "read_checkpoint"):
        raise NotImplementedError(
            "polygemm was built without safetensors; install the C++ packages fmt and "
            "nlohmann-json, and then polygemm again"
        )


@outside_graphs
def load(
    path: str | os.PathLike[str], name: str = "", *, device: Any = None, unscaled: bool = False
) -> Quantized:
    """Reads one weight, with its scales, from a safetensors file or the index of a sharded model.

    `name` may be left out if there is only one. The result is in NumPy's memory, or in PyTorch's on
    `device`. `unscaled` is your word that codes without any scales stand for themselves.
    """
    _require_files()
    os.stat(path)  # Raises Python's own error for a file that is missing.
    try:
        stored = _core.read_checkpoint(os.fspath(path), name, unscaled)
    except ValueError as error:
        raise ValueError(str(error).replace("give --unscaled", "pass unscaled=True")) from None
    source = stored.operand.transposed() if stored.is_turned else stored.operand
    shape = (*stored.shape[:-2], *source.values.shape[1:])
    result = copied(source, Layout(source.format, shape, rotation=source.rotation), HOST)
    result = result if device is None else result.to(device)
    return result.T if stored.is_turned else result


@outside_graphs
def save(path: str | os.PathLike[str], x: Quantized, name: str = "weight") -> None:
    """Writes a safetensors file as `polygemm quantize` does. It is replaced whole or not at all."""
    _require_files()
    require_k_last(x)
    if len(x.shape) > 3:
        raise ValueError(f"x has rank {len(x.shape)}, but a file holds rank 2 or 3")
    if name in ("", "__metadata__"):
        raise ValueError(f"a tensor cannot be called '{name}'; give another name")
    source = stack_of(x.to("cpu") if _torch.is_tensor(x._memory) else x, "x")
    if source.view.place.platform != "host":
        raise TypeError(f"x is on {source.view.place}; save x.to('cpu')")
    _core.write_checkpoint(os.fspath(path), name, source.whole(), len(x.shape) == 3)
