"""A stand-in for Apple's MPS: a device whose tensors wrap the CPU's, and which refuses float64 and CPU operands.

It can be registered only once, and for good, so import it in a process of its own. Its name is "single".
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("single")
torch.single.get_rng_state = lambda _: torch.get_rng_state()
torch.single.set_rng_state = lambda state, _: torch.set_rng_state(state)
torch.single.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
DEVICE, CPU, aten = torch.device("single", 0), torch.device("cpu"), torch.ops.aten
CROSSING = (aten.copy_, aten._to_copy, aten.to, aten.index, aten.index_put_, aten._index_put_impl_)


class Single(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        if inner.dtype == torch.float64:
            raise TypeError("Cannot convert a tensor to float64: this device does not support it.")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        wrapper = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=DEVICE, **layout)
        wrapper.inner = inner
        return wrapper

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.inner.tolist()

    def __deepcopy__(self, _):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    @classmethod
    def __torch_dispatch__(cls, function, _, arguments=(), options=None):
        return run(function, *arguments, **(options or {}))


def run(function, *arguments, **options):
    tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
    strangers = [each for each in tensors if not isinstance(each, Single) and each.ndim]
    if strangers and function.overloadpacket not in CROSSING:
        raise RuntimeError(f"{function}: expected all tensors to be on the same device.")
    if function.overloadpacket is aten.copy_ and torch.float64 in (each.dtype for each in tensors):
        raise TypeError("Cannot copy float64 to or from this device.")
    leaves = options.get("device") == CPU
    if leaves and options.get("dtype") == torch.float64:
        raise TypeError("Cannot convert to float64 while copying from this device.")

    def unwrapped(each):
        return each.inner if isinstance(each, Single) else CPU if isinstance(each, torch.device) else each

    result = function(*tree_map(unwrapped, arguments), **tree_map(unwrapped, options))
    if function._schema.is_mutable and result is not None:
        return options.get("out", arguments[0])
    with torch.inference_mode(
        tensors[0].is_inference() if function.is_view else torch.is_inference_mode_enabled()
    ):
        return (
            result if leaves else tree_map(lambda x: Single(x) if isinstance(x, torch.Tensor) else x, result)
        )


_library = torch.library.Library("aten", "IMPL")
for _name, _function in {
    "empty.memory_format": aten.empty.memory_format,
    "empty_strided": aten.empty_strided.default,
    "arange.start_out": aten.arange.start_out,
}.items():
    _library.impl(_name, lambda *a, function=_function, **k: run(function, *a, **k), "PrivateUse1")
_library.impl("_copy_from", lambda source, target, *_: run(aten.copy_.default, target, source), "PrivateUse1")
