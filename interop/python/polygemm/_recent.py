"""Decides which calls on PyTorch's tensors may be repeated without describing them again.

`recent_calls.hpp` has the design. The quickest ways to ask PyTorch some things are not public. With
a version that lacks one, nothing is remembered, and every call is described in full.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from . import _core
from ._arrays import View
from ._quantized import Quantized

_calls = _core.RecentCalls()
repeat = _calls.repeat


@functools.cache
def _is_connected() -> bool:
    torch = sys.modules["torch"]
    try:
        hooks = {
            # Only these very types are known to keep their numbers at their address.
            "tensor": torch.Tensor,
            "parameter": torch.nn.Parameter,
            "quantized": Quantized,
            "dtype": torch.dtype,
            # These tell whether autograd, a tracer or a mode would have to see the call.
            "is_grad_enabled": torch.is_grad_enabled,
            "is_inference_mode": torch.is_inference_mode_enabled,
            "is_in_jit_trace": torch._C._is_tracing,
            "is_in_dispatch_mode": torch.utils._python_dispatch.is_in_torch_dispatch_mode,
            "forward_ad": torch.autograd.forward_ad,
            "mark_written": torch.autograd.graph.increment_version,
        }
    except AttributeError:
        return False
    if not hasattr(torch.autograd.forward_ad, "_current_level"):
        return False
    _calls.connect(hooks)
    return True


def remember(
    given: Sequence[Any], description: _core.Description, result: View, is_named: bool
) -> None:
    """The description must read each tensor in place, and must not depend on their numbers."""
    torch, place = sys.modules["torch"], result.place
    stream, is_capturing = None, None
    if place.platform != "host":
        # A capture turns an f16 that was not named into an f32.
        if not is_named and torch.cuda.is_current_stream_capturing():
            return
        if not is_named and result.element == "f16":
            is_capturing = torch.cuda.is_current_stream_capturing
        if not hasattr(torch._C, "_cuda_getCurrentRawStream"):
            return
        stream = functools.partial(torch._C._cuda_getCurrentRawStream, place.device)
    if _is_connected():
        like: Any = result.owner
        # This reads its arguments in under half the time that `torch.empty` takes.
        allocate = functools.partial(
            torch.empty_strided,
            tuple(like.shape),
            like.stride(),
            dtype=like.dtype,
            device=like.device,
        )
        _calls.remember(tuple(given), description, allocate, stream, is_capturing)
