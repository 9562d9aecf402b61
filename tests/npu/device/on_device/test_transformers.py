import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.name())
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("padding", [0, 3])
def test_flash_attention_takes_the_ascend_path(padding):
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
    )
    ids, mask = torch.randint(50, (2, 9), device="npu"), torch.ones(2, 9, device="npu").long()
    mask[0, :padding] = 0

    def run(attention, dtype):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            config, attn_implementation=attention, dtype=torch.float16
        ).to("npu", dtype)
        with Recorder() as recorder:
            logits = model(ids, attention_mask=mask).logits[mask.bool()].float()
        logits.logsumexp(-1).sum().backward()
        gradient = model.model.layers[0].self_attn.k_proj.weight.grad.float()
        return logits, gradient / gradient.abs().max(), recorder.names

    *expected, names = run("eager", torch.float32)
    assert not any("fusion_attention" in name for name in names)
    *actual, names = run("flash_attention_2", torch.float16)
    assert any("fusion_attention" in name for name in names)
    # About ten of float16's roundings, on values of about 1.
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-2)


def test_a_mixture_of_experts_generates():
    """Its layers count tokens with histc of int32, on any device but the CPU."""
    config = transformers.Qwen3MoeConfig(
        vocab_size=50,
        hidden_size=32,
        moe_intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        num_experts=4,
        num_experts_per_tok=2,
        initializer_range=0.5,
    )
    model, ids = transformers.AutoModelForCausalLM.from_config(config), torch.randint(50, (2, 5))
    expected = model.generate(ids, max_new_tokens=4)
    assert torch.equal(model.npu().generate(ids.npu(), max_new_tokens=4).cpu(), expected)
