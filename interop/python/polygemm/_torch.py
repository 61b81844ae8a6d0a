"""Keeps PyTorch's autograd and tracers right about work that they cannot see.

The library reads and writes tensors through their addresses. Nothing here imports PyTorch: a
program that has tensors has imported it already, whether before polygemm or after.
"""

import sys
from typing import Any


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def require_untracked(tensor: Any, role: str) -> None:
    """Refuses a tensor whose derivative the call would silently drop."""
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{role} requires a gradient, which this call cannot give; "
            "detach it, or call under torch.no_grad()"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{role} has a tangent, which polygemm does not carry forward; detach it")


def is_in_make_fx() -> bool:
    """That is also how `torch.export` traces."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    get_proxy_mode = getattr(proxies, "get_proxy_mode", None)
    return get_proxy_mode is not None and get_proxy_mode() is not None


def require_no_trace() -> None:
    """A trace would record that the result was allocated, and nothing of how it was filled."""
    if is_in_make_fx() or sys.modules["torch"].jit.is_tracing():
        raise ValueError("a trace cannot record this call of polygemm; use torch.compile")


def require_plain(tensor: Any, role: str) -> None:
    """Refuses a tensor whose numbers do not simply lie at its address."""
    torch = sys.modules["torch"]
    is_dense = tensor.layout is torch.strided and not tensor.is_nested
    if not is_dense or not (tensor.is_cuda or tensor.is_cpu):
        raise TypeError(f"{role} must be a dense tensor on the CPU or a GPU")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"{role} is a {type(tensor).__name__}, which defines its own operations; "
            "pass the plain tensor that holds its numbers"
        )
    # The address of a view is then only its offset, which is not null.
    if tensor.data_ptr() == tensor.storage_offset() * tensor.element_size() and tensor.numel():
        raise ValueError(f"{role} has no memory of its own, or its storage was freed")


def require_writable(tensor: Any, role: str) -> None:
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"{role} is a conjugated or negated view, which cannot be written")
    if tensor.is_inference() and not sys.modules["torch"].is_inference_mode_enabled():
        raise ValueError(
            f"{role} is an inference tensor, which PyTorch lets nothing write outside "
            "torch.inference_mode(); clone it first"
        )


def mark_written(array: object) -> None:
    """A backward pass that saved the tensor's old numbers then fails, as after any `out=`."""
    if is_tensor(array):
        sys.modules["torch"].autograd.graph.increment_version(array)
