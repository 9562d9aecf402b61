"""Gives a custom operator a backward that works under torch.func as well as under autograd.

torch.library.register_autograd does not: the function that it makes spans every level of a nested
transform, which torch.func refuses. PyTorch's own operators record one level at a time, and so
does this.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from foothill.core.errors import AclError
from foothill.torch.tracing import refusals_break_the_graph

# A registration lasts only as long as its library does.
_libraries: list[torch.library.Library] = []


def refuse_forward_mode() -> None:
    """PyTorch would take a custom operator's tangent to be zero."""
    if forward_ad._current_level >= 0:
        with refusals_break_the_graph():
            raise AclError(
                "an argument may have a forward-mode tangent; only reverse mode is supported"
            )


def register_backward(
    op: Any, backward: Callable[..., tuple[Any, ...]], setup_context: Callable[..., None]
) -> None:
    """As torch.library.register_autograd, for an overload whose tracked tensors are positional.

    `setup_context(ctx, inputs, output)` gets the positional arguments, defaults included, and the
    keyword-only ones as `keyword_only_inputs` if the schema has any. `backward(ctx, *grads)` gives
    a gradient or None for each positional argument, and may leave out the last ones.
    """
    schema = op._schema

    def forward(ctx: Any, compute: Callable[..., Any], kwargs: Any, *args: Any) -> Any:
        # A transform further out needs grad mode, which a function's forward turns off.
        with torch.enable_grad():
            output = compute(*args)
        inputs, keywords = torch._library.utils.fill_defaults(schema, args, kwargs)
        setup_context(
            ctx, inputs, output, **({"keyword_only_inputs": keywords} if keywords else {})
        )
        ctx.argument_count = len(args)
        return output

    def padded_backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        results = (*backward(ctx, *grads), *[None] * ctx.argument_count)
        return None, None, *results[: ctx.argument_count]

    methods = {"forward": staticmethod(forward), "backward": staticmethod(padded_backward)}
    function: Any = type(schema.name.replace("::", "_"), (_SingleLevelFunction,), methods)

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        def compute(*inputs: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return op.redispatch(keys & torch._C._after_autograd_keyset, *inputs, **kwargs)

        refuse_forward_mode()
        if torch.is_grad_enabled() and any(isinstance(a, Tensor) and a.requires_grad for a in args):
            with enable_single_level_autograd_function():
                return function.apply(compute, kwargs, *args)
        return compute(*args)

    _libraries.append(library := torch.library.Library(op.namespace, "FRAGMENT"))
    library.impl(op, kernel, "Autograd", with_keyset=True)
