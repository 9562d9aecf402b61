"""diffusers' Ascend attention, RMSNorm and GEGLU, beside its defaults on the CPU."""

import json

import torch
from counting import CallCounter
from diffusers.models import activations, normalization
from diffusers.models.attention_dispatch import dispatch_attention_fn

torch.manual_seed(0)
query, key, value = torch.randn(3, 2, 10, 4, 16)
visible = (torch.arange(10) < torch.tensor([[10], [6]]))[:, None, None]
x, norm, gate = torch.randn(2, 5, 32), normalization.RMSNorm(32, 1e-6), activations.GEGLU(32, 24)

a, b = gate.proj(x).chunk(2, -1)
expected = [
    *(dispatch_attention_fn(query, key, value, mask, backend="native") for mask in (None, visible)),
    torch.nn.functional.rms_norm(x, [32], eps=1e-6),
    a
    * torch.nn.functional.gelu(b, approximate="tanh"),  # the form that diffusers asks a device for
]
with CallCounter() as counter:
    inputs = query.npu(), key.npu(), value.npu()
    actual = [
        *(dispatch_attention_fn(*inputs, m, backend="_native_npu") for m in (None, visible.npu())),
        norm.npu()(x.npu()),
        gate.npu()(x.npu()),
    ]
torch.testing.assert_close(actual, expected, check_device=False)
print(json.dumps(counter.counts))
