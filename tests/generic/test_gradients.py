"""Every operator's gradients, against autograd of its record's formula in float64."""

import pytest
import torch
from samples import each_small_sample
from support import F32, F64, to_torch
from torch.func import grad, jacrev, vmap

each_differentiable = each_small_sample(
    lambda sample: sample.record.formula and sample.arrays[sample.data[0]].dtype in (F32, F64)
)


def functions_and_inputs(sample):
    """The operator and its formula, each as a function of the inputs that have gradients."""
    names = [n for n in sample.arrays if sample.record.operator.inputs[n].has_gradient]
    tensors = sample.map(to_torch).arrays

    def of(function):
        def results(*inputs):
            found = function(**tensors | dict(zip(names, inputs, strict=True)), **sample.options)
            found = found if isinstance(found, tuple) else [found]
            outputs = sample.record.operator.outputs.values()
            return tuple(
                tensor for tensor, kind in zip(found, outputs, strict=True) if kind.has_gradient
            )

        return results

    inputs = [tensors[name] / 3 for name in names]
    return (of(sample.function), inputs), (
        of(sample.record.formula),
        [tensor.double() for tensor in inputs],
    )


def loss_of(function):
    return lambda *inputs: sum(tensor.sin().sum() for tensor in function(*inputs))


def first_and_second(function, inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    first = torch.autograd.grad(loss_of(function)(*inputs), inputs, create_graph=True)
    return *first, *torch.autograd.grad(sum(tensor.square().sum() for tensor in first), inputs)


def func_grad(function, inputs):
    return grad(loss_of(function), tuple(range(len(inputs))))(*inputs)


def func_grad_of_grad(function, inputs):
    return [grad(lambda *inputs: grad(loss_of(function))(*inputs).square().sum())(*inputs)]


def vmap_of_grad(function, inputs):
    return [
        vmap(grad(loss_of(function)))(*(torch.stack([tensor, tensor / 2]) for tensor in inputs))
    ]


def some_results(function):
    return lambda *inputs: function(*inputs)[0].reshape(-1)[-3:]


def func_jacrev(function, inputs):
    return [jacrev(some_results(function))(*inputs)]


def vectorised_jacobian(function, inputs):
    return torch.autograd.functional.jacobian(some_results(function), tuple(inputs), vectorize=True)


@each_differentiable
@pytest.mark.parametrize(
    "derivatives",
    [
        first_and_second,
        func_grad,
        func_grad_of_grad,
        vmap_of_grad,
        func_jacrev,
        vectorised_jacobian,
    ],
)
def test_derivatives(sample, derivatives):
    actual, expected = (derivatives(*pair) for pair in functions_and_inputs(sample))
    for one, exact in zip(actual, expected, strict=True):
        assert (one - exact).abs().max() <= 1e-5 * exact.abs().max()
