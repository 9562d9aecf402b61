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


def _would_waste_memory(graph: torch.fx.GraphModule) -> bool:
    """Whether the graph that aot_eager has just made needs much more memory than the original.

    It copies each input that is written, such as a whole cache for one token. It also breaks a
    torch_npu call's backward into its steps, each of which is then charged.
    """
    traced = torch._guards.TracingContext.get().fw_metadata
    if traced is None or any(given.mutates_data for given in traced.input_info):
        return True
    return any(str(node.target).startswith("npu.") for node in graph.graph.nodes)


def register() -> None:
    # Patching Inductor itself would import it, which takes seconds.
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    @functools.wraps(inductor)
    def compile_graph(self: Any, graph: Any, inputs: list[Any], **options: Any) -> Any:
        if _uses_the_device(graph, inputs):
            compiled = torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
            return graph.forward if _would_waste_memory(graph) else compiled
        return inductor(self, graph, inputs, **options)

    wrapper.__call__ = compile_graph
