"""Runs a record's samples: on npu tensors if the device is on, and otherwise on the CPU."""

import functools
import importlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import foothill
from foothill.npu import format_tags
from foothill.npu.calls.overload import OVERLOADS, device_is_on
from foothill.npu.calls.table import CALLS
from records.record import for_reference

DEVICE = "npu" if device_is_on() else "cpu"
if DEVICE == "npu":
    # The device defines its operators at the first look-up, which CALLS would bypass.
    dir(importlib.import_module("torch_npu"))

_all_samples = functools.cache(lambda record: record.samples())


def samples(record, *fates):
    fates = fates or ("computed", "limited", "limited backward")
    return [sample for sample in _all_samples(record) if sample.fate in fates]


def placed(record, sample, device=DEVICE, arrange=None):
    """Copies of the arguments, with the same strides unless `arrange` gives others."""

    @foothill.product("950")  # which can hold tensors of every type
    def copy(device, tensor):
        if arrange and tensor.numel() < 2**20:
            return arrange(tensor.to(device, copy=True))
        if 0 in tensor.stride():
            return tensor.to(device, copy=True)
        options = {"dtype": tensor.dtype, "device": device}
        copied = torch.empty_strided(tensor.shape, tensor.stride(), **options).copy_(tensor)
        return format_tags.carried_over(tensor, copied)

    on_host = CALLS[record.name].overloads[0].on_host
    arguments = {
        name: tree_map_only(
            torch.Tensor, functools.partial(copy, "cpu" if name in on_host else device), value
        )
        for name, value in sample.arguments.items()
    }
    return arguments | ({"device": device} if "device" in arguments else {})


def tensors_of(arguments):
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


def overload_of(record, sample):
    """The overload that the sample is for."""
    overloads = CALLS[record.name].overloads
    if isinstance(sample.arguments.get("group_list"), list):
        return overloads[-1]
    return next(
        overload for overload in overloads if sample.arguments.keys() <= set(overload.names)
    )


def first_of_each_overload(record):
    return {overload_of(record, sample): sample for sample in samples(record)[::-1]}.items()


def forward_and_backward(record, sample):
    arguments = placed(record, sample)
    names = [name for name in record.gradients if name in arguments and "rotate" not in arguments]
    sources = [arguments[name].requires_grad_() for name in names]
    result = record.run(arguments)[0] if names else record.run(arguments)
    if not names:
        return {}, None
    grad = torch.randn(result.shape, generator=torch.Generator("cpu").manual_seed(0)).bfloat16()
    gradients = torch.autograd.grad(result, sources, grad.to(result))
    return dict(zip(names, gradients, strict=True)), for_reference(grad.double())


class LargestResult(TorchDispatchMode):
    """Counts the elements of each tensor that is made, views aside."""

    largest = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if torch.is_tensor(result) and not operator.is_view:
            self.largest = max(self.largest, result.numel())
        return result


def largest_inside(name, *args, **kwargs):
    with LargestResult() as mode:
        results = OVERLOADS[name].run(OVERLOADS[name].bind(args, kwargs))
    return mode.largest, results
