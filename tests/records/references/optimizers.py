"""Optimisers."""

import numpy as np

from records.references.values import Array, Value, wide


def npu_apply_adam_w(
    beta1_power: float,
    beta2_power: float,
    lr: float,
    weight_decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    grad: Array,
    max_grad_norm: Array | None,
    amsgrad: bool | None,
    maximize: bool | None,
    var: Array,
    m: Array,
    v: Array,
) -> list[Value]:
    g = wide(grad) * (-1 if maximize else 1)
    new_m = wide(m) + (1 - beta1) * (g - wide(m))
    new_v = wide(v) + (1 - beta2) * (g**2 - wide(v))
    m_hat = new_m / (1 - beta1_power * beta1)
    v_hat = np.maximum(new_v, wide(max_grad_norm) if amsgrad else 0) / (1 - beta2_power * beta2)
    new_var = wide(var) - lr * (weight_decay * wide(var) + m_hat / (np.sqrt(v_hat) + epsilon))
    pairs = (new_var, var), (new_m, m), (new_v, v)
    return [Value(np.asarray(new), old.dtype.name) for new, old in pairs]


def npu_apply_adam(
    beta1_power: float,
    beta2_power: float,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    grad: Array,
    use_locking: bool | None,
    use_nesterov: bool | None,
    var: Array,
    m: Array,
    v: Array,
) -> list[Value]:
    g = wide(grad)
    new_m = wide(m) + (1 - beta1) * (g - wide(m))
    new_v = wide(v) + (1 - beta2) * (g**2 - wide(v))
    ahead = new_m + (1 - beta1) * (g - new_m) if use_nesterov else new_m
    step = ahead / (1 - beta1_power) * np.sqrt(1 - beta2_power) / (np.sqrt(new_v) + epsilon)
    pairs = (wide(var) - lr * step, var), (new_m, m), (new_v, v)
    return [Value(np.asarray(new), old.dtype.name) for new, old in pairs]
