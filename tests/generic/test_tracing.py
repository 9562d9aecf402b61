"""Every operator under PyTorch's checks of a custom operator, its compiler and vmap."""

import numpy as np
import pytest
import torch
from kernel_records import RECORDS
from samples import SMALL_SAMPLES, each_small_sample, first_of_each, small_samples, written
from support import assert_same_bytes, compiled, normal, thorough, to_torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode

import foothill.torch  # noqa: F401
from foothill.core.operator import DECLARED


def with_gradients(sample, function=None):
    leaves = sample.map(lambda a: to_torch(a).requires_grad_(to_torch(a).is_floating_point()))
    results = leaves(function=function)
    tracked = [result for result in results if result.requires_grad]
    pulls = [
        to_torch(normal(result.shape or 1)).reshape(result.shape).to(result) for result in tracked
    ]
    inputs = [leaf for leaf in leaves.arrays.values() if leaf.requires_grad]
    return results, tracked and torch.autograd.grad(tracked, inputs, pulls, allow_unused=True)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "foothill":
            self.seen.append((operator, args))
        return operator(*args, **kwargs or {})


def operator_calls(sample):
    with Recorder() as recorder:
        with_gradients(sample)
    return recorder.seen


FIRST_SAMPLES = list(first_of_each(SMALL_SAMPLES))


# opcheck compares results with arithmetic that PyTorch lacks for 8-bit floats.
@pytest.mark.parametrize("name", [*FIRST_SAMPLES, "normf prefixes"])
def test_opcheck(name):
    for operator, arguments in operator_calls(SMALL_SAMPLES[name]):
        if not any(str(arg).startswith("float8") for arg in arguments if type(arg) is str):
            declared = DECLARED[operator.name().partition("::")[2]]
            inputs = declared.arguments.values()
            fresh = [
                arg.detach().requires_grad_(kind.has_gradient) if torch.is_tensor(arg) else arg
                for arg, kind in zip(arguments, [*inputs, None], strict=True)
            ]
            if any(output.holds_codes for output in declared.outputs.values()):
                # Its check of compiled gradients cannot add a float output to an integer one.
                torch.library.opcheck(operator, fresh, test_utils="test_autograd_registration")
                fresh = [arg.detach() if torch.is_tensor(arg) else arg for arg in fresh]
            torch.library.opcheck(operator, fresh)


def test_the_samples_reach_every_operator():
    reached = {op.name() for sample in SMALL_SAMPLES.values() for op, _ in operator_calls(sample)}
    assert reached == {f"foothill::{name}" for name in DECLARED}
    assert {sample.record.name for sample in SMALL_SAMPLES.values()} == set(RECORDS)


@pytest.mark.parametrize("name", FIRST_SAMPLES)
def test_one_compiled_graph_serves_every_size(name):
    backend = "inductor" if name in FIRST_SAMPLES[:: thorough(1, 6)] else "aot_eager"
    counter = CompileCounterWithBackend(backend)
    function = compiled(SMALL_SAMPLES[name].function, counter, fullgraph=True, dynamic=True)
    compilations = set()
    for size in (8, 11):
        sample = small_samples(size)[name]
        (actual, actual_grads), (expected, grads) = (
            with_gradients(sample, function),
            with_gradients(sample),
        )
        assert_same_bytes(actual, expected)
        assert [result.stride() for result in actual] == [result.stride() for result in expected]
        torch.testing.assert_close(actual_grads, grads, equal_nan=True)
        compilations.add(counter.frame_count)
    assert len(compilations) == 1


@each_small_sample()
def test_vmap_over_any_of_the_tensors(sample):
    """Each mapped tensor gets a last axis, which holds it and a rolled copy of it."""
    for names in (sample.data, sample.data[-1:], list(sample.arrays)):
        rolled = sample.map(lambda array: np.roll(array, 1), names)
        stacked = {
            name: to_torch(np.stack([sample.arrays[name], rolled.arrays[name]], -1))
            for name in names
        }

        def function(mapped):
            return written(
                sample.function(**sample.map(to_torch).arrays | mapped, **sample.options)
            )

        results = torch.vmap(function, in_dims=-1)(stacked)
        assert_same_bytes([result[0] for result in results], sample())
        assert_same_bytes([result[1] for result in results], rolled())
