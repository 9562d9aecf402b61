"""sglang's server generates from a small random model, beside transformers on the CPU in float32.

The arguments are the kind of model, and then sglang's flags.
"""

import sys
import tempfile

import requests
import torch
import transformers
from sglang_server import serve

VOCABULARY, PAGE = 512, 128
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "tie_word_embeddings": False,
}
GROUPED_HEADS = {"num_key_value_heads": 2, "head_dim": 128}
EXPERTS = {"moe_intermediate_size": 128, "num_experts_per_tok": 2, "norm_topk_prob": True}
KINDS = {
    "llama": GROUPED_HEADS,
    "qwen3": GROUPED_HEADS,
    "qwen3_moe": GROUPED_HEADS | EXPERTS | {"num_experts": 8},
    "deepseek_v3": EXPERTS
    | {
        "num_key_value_heads": 4,
        "q_lora_rank": 128,
        "first_k_dense_replace": 1,
        "moe_layer_freq": 1,
        "n_routed_experts": 16,
        "n_group": 4,
        "topk_group": 2,
        "topk_method": "noaux_tc",
        "scoring_func": "sigmoid",
    },
}
# bfloat16's rounding would send some tokens to other experts.
DTYPE = torch.float16
TOLERANCE = 0.03  # of a log-probability


def save_model(kind, folder):
    """Returns the model in float32."""
    config = transformers.AutoConfig.for_model(kind, **SIZES, **KINDS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPE)
    # The usual weights are so small that attention would hardly change the result.
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight.uniform_(0.5, 1.5)
        else:
            weight.normal_(std=1 if "embed" in name else weight.shape[-1] ** -0.5)
    model.save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def generate_and_compare(server, model, prompts):
    """Returns how many of each prompt's tokens came from the prefix cache."""
    # The requests end at different steps, so the batch shrinks.
    counts = range(8, 8 + len(prompts))
    sampling = [{"temperature": 0, "ignore_eos": True, "max_new_tokens": n} for n in counts]
    request = {"input_ids": prompts, "sampling_params": sampling, "return_logprob": True}
    replies = requests.post(f"{server.url}/generate", json=request, timeout=600).json()
    for prompt, count, reply in zip(prompts, counts, replies, strict=True):
        reported, tokens, _ = zip(*reply["meta_info"]["output_token_logprobs"], strict=True)
        assert len(tokens) == count
        # The CPU reads sglang's tokens, so that a near tie cannot send the two apart.
        logits = model(torch.tensor([[*prompt, *tokens[:-1]]])).logits[0, -count:]
        expected = logits.log_softmax(-1)
        for truth in (expected[range(count), tokens], expected.amax(-1)):
            error = (torch.tensor(reported) - truth).abs().max()
            print(f"after {len(prompt)} tokens, the error is {error:.4f}")
            assert error < TOLERANCE
    return [reply["meta_info"]["cached_tokens"] for reply in replies]


@torch.no_grad()
def main(kind, *flags):
    torch.manual_seed(0)
    short, within_a_page, past_a_page, ending = (
        torch.randint(VOCABULARY, (length,)).tolist() for length in (3, PAGE - 2, PAGE + 30, 11)
    )
    with tempfile.TemporaryDirectory() as folder:
        model = save_model(kind, folder)
        with serve(folder, "--skip-tokenizer-init", "--decode-log-interval", 1, *flags) as server:
            generate_and_compare(server, model, [short, within_a_page, past_a_page])
            assert generate_and_compare(server, model, [past_a_page[:PAGE] + ending]) == [PAGE]


if __name__ == "__main__":
    main(*sys.argv[1:])
