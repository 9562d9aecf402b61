"""Declares the four calls of released.py, which take more than their schemas allow.

On host tensors they take Python numbers, arrays and DTensors, and have derivatives of any order.
All of that comes from running their plain functions. So the opaque operator steps in only while
something is tracing, or on the virtual device, where the rules of every other call bind them too.
"""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import Library
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from foothill.npu.calls import a2, released, type_numbers
from foothill.npu.calls.by_name import Arguments, ByName
from foothill.npu.calls.declaration import Call, Function, Gradients, device_is_on
from foothill.npu.calls.operators import Operator, renamed_input
from foothill.torch.tracing import refusals_break_the_graph

# The Python types that fit each type of a schema.
_FITTING: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor,),
    "Optional[Tensor]": (Tensor, type(None)),
    "int": (int, torch.dtype),
    "Optional[int]": (int, torch.dtype, type(None)),
    "float": (int, float),
    "bool": (bool,),
}


def _is_sharded(value: object) -> bool:
    return isinstance(value, Tensor) and hasattr(value, "device_mesh")


class ReleasedCall(Call):
    """Its function makes its own checks, and serves as its own fake.

    Args:
        differentiable: the results that have a gradient on host tensors.
        trains: whether a device has a backward, which then serves the first result only.
    """

    def __init__(
        self,
        schema: str,
        function: Function,
        *,
        limits: Sequence[a2.Need],
        differentiable: Sequence[int],
        trains: bool = False,
    ) -> None:
        super().__init__(schema, function, rule=lambda: None, limits=limits)
        self.plain, self.differentiable, self.trains = function, differentiable, trains
        self.backward = ByName(self._by_recomputing, "grads", "wanted", *self.names)

    def run(self, arguments: Arguments) -> Any:
        device = self.device(arguments) if device_is_on() else None
        results = self.function(arguments)
        if device and device.type == "npu":
            self.meet_limits(self.limits, arguments, device)
        return results

    fake = run

    def _by_recomputing(self, grads: Sequence[Tensor], wanted: set[str], *values: Any) -> Gradients:
        """The backward of the opaque operator is that of the plain function."""
        if values[0].device.type == "npu" and not self.trains:
            return {}
        arguments, nests = dict(zip(self.names, values, strict=True)), torch.is_grad_enabled()
        with torch.enable_grad():
            # Each is a view of its own, in case one tensor is given twice.
            sources = {name: arguments[name].view_as(arguments[name]) for name in sorted(wanted)}
            results = self.function({**arguments, **sources})
        used = [index for index in self.differentiable if grads[index] is not None]
        tracked = [index for index in used if results[index].requires_grad]
        if not tracked:
            return dict.fromkeys(sources)
        gradients = torch.autograd.grad(
            [results[index] for index in tracked],
            list(sources.values()),
            [grads[index] for index in tracked],
            create_graph=nests,
            allow_unused=True,
        )
        return dict(zip(sources, gradients, strict=True))


class ReleasedOperator(Operator):
    call: ReleasedCall

    def computes(self) -> bool:
        """False if a suite has defined the operator itself, or has given it a stub."""
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        stubs = (has_kernel(self.qualified_name, key) for key in ("CPU", "CUDA"))
        return self.library is not None and not any(stubs)

    def look_up(self) -> None:
        super().look_up()
        self.is_computing = self.computes()
        if not self.is_computing:
            vars(self.function).update(default=self.function, overloads=lambda: ["default"])

    def implement(self, library: Library, call: Call) -> None:
        super().implement(library, call)
        library.impl(call.name, self.call.plain, "FuncTorchBatchedDecomposition")
        self._knows_dtensor = False
        self._learn_dtensor()

    def _learn_dtensor(self) -> None:
        """Inference mode skips the autograd kernel, so there a DTensor needs a rule of its own."""
        dtensor = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)
        if dtensor and not self._knows_dtensor:
            self._knows_dtensor = True

            def rule(_class: Any, _operator: Any, _types: Any, args: Any, kwargs: Any) -> Any:
                return self.call.plain(*args, **kwargs)

            torch.library.register_torch_dispatch(
                self.qualified_name, dtensor, rule, lib=self.library
            )

    def run_with_autograd(self, call: Call, overload: Any, args: Any, kwargs: Arguments) -> Any:
        is_on_device = isinstance(args[0], Tensor) and args[0].device.type == "npu"
        if any(map(_is_sharded, args)):
            self._learn_dtensor()
            stays_whole = False
        elif is_on_device and not self.call.trains:
            stays_whole = True
        else:
            stays_whole = is_in_torch_dispatch_mode() and not _is_under_torch_func()
        if stays_whole:
            results = super().run_with_autograd(call, overload, args, kwargs)
        else:
            results = refusals_break_the_graph()(call.run)(call.bind(args, kwargs))
        if is_on_device and self.call.trains and results[1].requires_grad:
            return results[0], results[1].detach()
        return results

    def make_function(self) -> Function:
        through_operator, plain = super().make_function(), self.call.plain
        names, takes_self = self.call.names, self.call.names[0] == "self"
        fitting = {each.name: _FITTING[str(each.type)] for each in self.call.schema.arguments}

        def fits_the_schema(args: Any, kwargs: Any) -> bool:
            # PyTorch 2.7 cannot trace a zip of unequal lengths.
            for name, value in [*zip(names[: len(args)], args, strict=False), *kwargs.items()]:
                if not isinstance(value, fitting.get(name, ())) or _is_sharded(value):
                    return False
            return True

        def function(*args: Any, **kwargs: Any) -> Any:
            if takes_self:
                args = renamed_input(args, kwargs)
            is_traced = torch.compiler.is_compiling() or is_in_torch_dispatch_mode()
            if device_is_on() or (
                is_traced and self.is_computing and fits_the_schema(args, kwargs)
            ):
                return through_operator(*args, **kwargs)
            return plain(*args, **kwargs)

        vars(function)["__signature__"] = inspect.signature(plain)
        return function


def _is_under_torch_func() -> bool:
    return torch._C._functorch.maybe_current_level() is not None


ReleasedCall(
    "npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    released.npu_rms_norm,
    limits=[
        a2.ranks("self", 2, 8),
        a2.needs(
            "gamma must have the type of self, or float32",
            lambda self, gamma: gamma.dtype in (self.dtype, torch.float32),
        ),
        a2.needs(
            "gamma's shape must be the end of the shape of self",
            lambda self, gamma: gamma.shape == self.shape[-gamma.ndim :],
        ),
        a2.needs(
            "a row of self, which has as many elements as gamma, must fill at least 32 bytes",
            lambda self, gamma: gamma.numel() * self.element_size() >= 32,
        ).on("inference"),
    ],
    differentiable=(0, 1),
    trains=True,
)

ReleasedCall(
    "npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
    "-> (Tensor, Tensor, Tensor)",
    released.npu_add_rms_norm,
    limits=[
        a2.one_type("x1 gamma"),
        a2.not_empty("x1"),
        a2.types("x1 gamma", torch.float16, torch.float32).on("inference"),
    ],
    differentiable=(0, 1, 2),
)

ReleasedCall(
    "npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, "
    "Tensor? zero_points1, Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, "
    "int axis=-1, float epsilon=1e-06, bool div_mode=True, int? dst_type=None) "
    "-> (Tensor, Tensor, Tensor)",
    released.npu_add_rms_norm_quant,
    limits=[a2.one_type("gamma beta"), a2.needs("axis must be -1", lambda axis: axis == -1)],
    differentiable=(2,),
)


def _quantize_types_fit(
    self: Tensor, scales: Tensor, zero_points: Tensor | None, div_mode: bool
) -> bool:
    zeros = None if zero_points is None else zero_points.dtype
    if not div_mode:
        return scales.dtype == self.dtype and zeros in (None, self.dtype)
    is_listed = zeros in (None, torch.int8, torch.uint8, torch.int32, torch.bfloat16)
    return is_listed and scales.dtype != torch.float16


def _quantize_output_fits(dtype: int, div_mode: bool) -> bool:
    accepted = ("int8", "uint8", "int32") if div_mode else ("int8", "int4")
    return any(dtype in type_numbers.SPELLINGS[each] for each in accepted)


def _lies_along_the_last(self: Tensor, scales: Tensor, axis: int, div_mode: bool) -> bool:
    if div_mode or axis == -2 or scales.numel() == 1:
        return True
    return axis > -2 and scales.shape[-1] == self.shape[-1]


ReleasedCall(
    "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, "
    "bool div_mode=True) -> Tensor",
    released.npu_quantize,
    limits=[
        a2.needs(
            "with div_mode, scales must be float32 or bfloat16, and zero_points int8, uint8, int32 "
            "or bfloat16; without, both must have the type of self",
            _quantize_types_fit,
        ),
        a2.needs(
            "dtype must be int8, uint8 or int32 with div_mode, and int8 or quint4x2 without",
            _quantize_output_fits,
        ),
        a2.needs(
            "without div_mode, scales must lie along the last dimension, or the one before it if "
            "axis is -2",
            _lies_along_the_last,
        ),
    ],
    differentiable=(),
)
