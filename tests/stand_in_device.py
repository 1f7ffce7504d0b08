"""A device that computes on the CPU, but refuses what CUDA refuses: mixing its tensors with the CPU's, and NumPy.
It has cuDNN's rules for recurrent layers too. Like MPS, it refuses uneven adaptive pooling and use from other threads.

`waits` lists the operations at which a program would wait for CUDA to finish its queue.
Importing this registers the device for the whole process, as its accelerator, so give it a process of its own.
"""

import threading

import torch
from torch import Tensor
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.bfloat16]  # `torch.autocast` asks even when it is disabled.
torch.autograd.set_multithreading_enabled(False)
DEVICE, CPU = torch.device("standin:0"), torch.device("cpu")

aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}  # their indices may be the CPU's
TAKE_A_NUMBER = {
    aten.fill_,
    aten.masked_fill,
    aten.masked_fill_,
    aten.index_put,
    aten.index_put_,
    aten._index_put_impl_,
}
READ_VALUES = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2}

waits = []


class Held(Tensor):
    @staticmethod
    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        held = Tensor._make_wrapper_subclass(cls, host.shape, device=DEVICE, **layout)
        held.host = host
        return held

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        options = options or {}
        check(operation, arguments, options)
        if would_wait(operation.overloadpacket, arguments, options):
            waits.append(str(operation))
        given, named = tree_map_only(Held, lambda held: held.host, (arguments, options))
        target = named.get("device") or DEVICE
        result = operation(*given, **(named | {"device": CPU} if "device" in named else named))
        if target == CPU or (operation is aten.copy_.default and not isinstance(arguments[0], Held)):
            return result
        return return_and_correct_aliasing(operation, arguments, options, tree_map_only(Tensor, Held, result))

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        is_parameter = isinstance(self, torch.nn.Parameter)
        return memo.setdefault(id(self), torch.nn.Parameter(twin, self.requires_grad) if is_parameter else twin)

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __repr__(self):
        return f"Held({self.host})"


def check(operation, arguments, options):
    kind = operation.overloadpacket
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError(f"{operation} ran in another thread, where MPS would abort and CUDA would use device 0")
    if kind is aten._adaptive_avg_pool2d:
        sizes = zip(arguments[0].shape[-2:], arguments[1], strict=True)
        if any(max(pair) % min(pair) for pair in sizes):
            raise RuntimeError("MPS pools only where one size divides the other")
    if kind is aten.copy_:
        return
    if kind in INDEXING:
        arguments = arguments[:1] + arguments[2:]
    strays = [one for one in tree_leaves((arguments, options)) if isinstance(one, Tensor) and not isinstance(one, Held)]
    numbers_pass = torch.Tag.pointwise in operation.tags or kind in TAKE_A_NUMBER
    written = (operation._schema.is_mutable or kind in INDEXING) and any(one is arguments[0] for one in strays)
    if written or any(one.dim() or not numbers_pass for one in strays):
        raise RuntimeError(f"{operation} was given tensors of two devices")


def would_wait(kind, arguments, options):
    if kind is aten.copy_:
        target, source, *non_blocking = arguments
        return target.device != source.device and not any(non_blocking)
    if kind in INDEXING:
        return any(index is not None and (index.dtype == torch.bool or index.device == CPU) for index in arguments[1])
    return kind in READ_VALUES or options.get("device") == CPU


def made_on_the_cpu(operation):
    return lambda *arguments, **options: Held(operation(*arguments, **options | {"device": CPU}))


def copy_from(source, target, non_blocking=False):
    """How `torch.tensor` fills a tensor."""
    waits.append("tensor")
    getattr(target, "host", target).copy_(getattr(source, "host", source))
    return target


def lstm_cell(from_input, from_hidden, cell, input_bias, hidden_bias):
    admit, keep, new, show = (from_input + from_hidden + input_bias + hidden_bias).chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell, cell


def gru_cell(from_input, from_hidden, hidden, input_bias, hidden_bias):
    first, second = (from_input + input_bias).chunk(3, 1), (from_hidden + hidden_bias).chunk(3, 1)
    reset, keep = (first[0] + second[0]).sigmoid(), (first[1] + second[1]).sigmoid()
    return torch.lerp((first[2] + reset * second[2]).tanh(), hidden, keep), hidden


def flatten_parameters(layer):
    layer.flattened = id(layer)  # which a copy inherits, and does not match


def check_recurrence(layer, _, outputs):
    if isinstance(layer, torch.nn.RNNBase) and layer.weight_hh_l0.device == DEVICE and torch.backends.cudnn.enabled:
        if layer.flattened != id(layer):
            raise RuntimeError("cuDNN would warn that a copied layer's weights are scattered")
        if not layer.training and tree_leaves(outputs)[0].requires_grad:
            raise RuntimeError("cuDNN's recurrent layers have a gradient only in training mode")


torch.nn.RNNBase.flatten_parameters = flatten_parameters
torch.nn.modules.module.register_module_forward_hook(check_recurrence)
library = torch.library.Library("aten", "IMPL")
for maker in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.eye.default,
):
    library.impl(maker, made_on_the_cpu(maker), "PrivateUse1")
library.impl("_copy_from", copy_from, "PrivateUse1")
library.impl("_thnn_fused_lstm_cell", lstm_cell, "AutogradPrivateUse1")
library.impl("_thnn_fused_gru_cell", gru_cell, "AutogradPrivateUse1")
