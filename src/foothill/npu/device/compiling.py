"""Inductor generates no code for the device, so torch.compile gives npu graphs to aot_eager."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves


def _uses_the_device(graph: torch.fx.GraphModule, inputs: list[Any]) -> bool:
    computed = [node.meta.get("example_value") for node in graph.graph.nodes]
    return any(
        isinstance(value, torch.Tensor) and value.device.type == "npu"
        for value in tree_leaves([inputs, computed])
    )


def register() -> None:
    # Patching Inductor itself would import it, which takes seconds.
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    @functools.wraps(inductor)
    def compile_graph(self: Any, graph: Any, inputs: list[Any], **options: Any) -> Any:
        if _uses_the_device(graph, inputs):
            return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
        return inductor(self, graph, inputs, **options)

    wrapper.__call__ = compile_graph
