"""Other ways to be right: orders of addition for the wrong kernels, and PyTorch's own kernels."""

import numpy as np
import torch
from support import to_numpy, to_torch

from foothill.core import dtypes
from foothill.reference.rounding import to_type


def one_by_one(terms):
    return np.cumsum(terms, -1)[..., -1] if terms.shape[-1] else terms.sum(-1)


def _in_rows_of(width, terms):
    padded = np.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % width)])
    return padded.reshape(*terms.shape[:-1], padded.shape[-1] // width, width)


def _shuffled(terms):
    """As atomic additions would."""
    return one_by_one(terms[..., np.random.default_rng(0).permutation(terms.shape[-1])])


# Each adds along the last axis, in the terms' own type.
ORDERS = {
    "one by one": one_by_one,
    "backwards": lambda terms: one_by_one(terms[..., ::-1]),
    "pairwise": lambda terms: np.ascontiguousarray(terms).sum(-1),
    "blocks": lambda terms: one_by_one(one_by_one(_in_rows_of(64, terms))),
    "lanes": lambda terms: one_by_one(one_by_one(_in_rows_of(16, terms).swapaxes(-1, -2))),
    "shuffled": _shuffled,
}


def _codes(q, dtype):
    return to_type(q.double().numpy(), dtype)


def _rms_norm(x, gamma, epsilon):
    rstd = (x.float().square().mean(-1, keepdim=True) + epsilon).rsqrt()
    return {"y": torch.nn.functional.rms_norm(x, gamma.shape, gamma, epsilon), "rstd": rstd}


def _rms_norm_backward(grad_y, x, gamma, rstd):
    x_hat, grad = x.float() * rstd, grad_y.float()
    scaled = grad * gamma.float() * rstd
    grad_x = scaled - x_hat * (scaled * x_hat).mean(-1, keepdim=True)
    return {"grad_x": grad_x.to(x.dtype), "grad_gamma": (grad * x_hat).sum(0).to(gamma.dtype)}


def _add_rms_norm_quant(x1, x2, gamma, scales1, zero_points1, epsilon, div_mode, dtype, rounding):
    x = x1 + x2 if rounding == "stepwise" else x1.float() + x2.float()
    y = torch.nn.functional.rms_norm(x.float(), gamma.shape, None, epsilon).to(x.dtype) * gamma
    factors = scales1.reciprocal() if div_mode else scales1
    return {
        "y1": _codes(torch.addcmul(zero_points1.float(), y.float(), factors), dtype),
        "x": x1 + x2,
    }


def _dynamic_quant(x, dtype):
    peaks, largest = x.float().abs().amax(-1), dtypes.LARGEST[dtype]
    return {"y": _codes(x.float() * (largest / peaks[..., None]), dtype), "scales": peaks / largest}


def _add_rms_norm_dynamic_quant(x1, x2, gamma, epsilon, dtype, beta=None):
    y = _rms_norm(x1.float() + x2.float(), gamma.float(), epsilon)["y"]
    return {**_dynamic_quant(y if beta is None else y + beta, dtype), "x": x1 + x2}


def _swiglu(x, axis):
    a, b = x.float().chunk(2, axis)
    return {"y": (torch.nn.functional.silu(a) * b).to(x.dtype)}


def _swiglu_backward(grad_y, x, axis):
    wide = x.float().requires_grad_()
    _swiglu(wide, axis)["y"].backward(grad_y.float())
    return {"grad_x": wide.grad.to(x.dtype)}


def _rotary(x, cos, sin, mode):
    assert mode == "half"
    a, b = x.float().chunk(2, -1)
    return {"y": torch.addcmul(x.float() * cos, torch.cat([-b, a], -1), sin.float()).to(x.dtype)}


def _rotary_backward(grad_y, cos, sin, mode):
    x = torch.zeros(grad_y.shape, requires_grad=True)
    _rotary(x, cos, sin, mode)["y"].backward(grad_y.float())
    return {"grad_x": x.grad.to(grad_y.dtype)}


def _upsample_nearest3d_backward(grad_out, input_size, layout):
    assert layout == "NCDHW"
    sizes = grad_out.shape[2:], (*grad_out.shape[:2], *input_size)
    return {"grad_input": torch.ops.aten.upsample_nearest3d_backward(grad_out, *sizes)}


def _exp_segsum(x):
    ones = torch.ones(x.shape[-1], x.shape[-1])
    sums = (x.float()[..., None] * ones.tril(-1)).cumsum(-2)
    return {"out": (sums.exp() * ones.tril()).to(x.dtype)}


def _exp_segsum_backward(grad_output, output):
    sums = (grad_output.float() * output.float()).tril(-1).flip(-2).cumsum(-2).flip(-2)
    return {"grad_input": sums.tril(-1).sum(-1).to(output.dtype)}


def by_pytorch(operator, arguments):
    """In float32, with one rounding at the end."""
    given = {k: to_torch(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
    results = globals()[f"_{operator}"](**given)
    return {k: to_numpy(v.contiguous()) if torch.is_tensor(v) else v for k, v in results.items()}


def the_page_s_steps(grad_output, output, total=one_by_one):
    """ExpSegsumBackward with every running sum in float32, which PyTorch's cumsum is not."""
    products = np.tril(grad_output.astype(np.float32) * output.astype(np.float32), -1)
    sums = np.flip(np.flip(products, -2).cumsum(-2), -2)
    return total(np.tril(sums, -1)).astype(output.dtype)


def in_one_running_total(grad_output, output):
    """ExpSegsumBackward as three plain loops."""
    products = grad_output.astype(np.float32) * output.astype(np.float32)
    *batch, length, _ = output.shape
    sums = [one_by_one(products[..., k:, :k].reshape(*batch, -1)) for k in range(length)]
    return np.stack(sums, -1).astype(output.dtype)
