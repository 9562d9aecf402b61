"""transformers' Trainer fine-tunes SmolLM2 on the device, with no mention of it in the program.

Its argument is a folder for checkpoints. With FULL_TESTS, the model has all its layers.
"""

import os
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_UNAVAILABLE = 77
DEPTH = {} if os.environ.get("FULL_TESTS") else {"num_hidden_layers": 2}


def load(**options):
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32, **DEPTH, **options)


def train(resume_from=None):
    ids = tokenizer("The foothills lie below the mountains.").input_ids
    arguments = TrainingArguments(
        sys.argv[1],
        max_steps=3,
        save_steps=2,
        logging_steps=1,
        per_device_train_batch_size=1,
        learning_rate=1e-4,
        bf16=True,
        gradient_checkpointing=True,
        disable_tqdm=True,
    )
    samples = [{"input_ids": ids, "labels": ids}] * 3
    trainer = Trainer(load(attention_dropout=0.1), arguments, train_dataset=samples)
    trainer.train(resume_from)
    return trainer.model, [entry["loss"] for entry in trainer.state.log_history[:3]]


try:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    load()
except OSError as failure:
    print(failure, file=sys.stderr)
    sys.exit(MODEL_UNAVAILABLE)

model, losses = train()
assert model.device.type == "npu"
assert losses[2] < losses[0], losses
resumed, _ = train(f"{sys.argv[1]}/checkpoint-2")
torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)

# The trainer's own model would still run under autocast.
tuned = AutoModelForCausalLM.from_pretrained(f"{sys.argv[1]}/checkpoint-3", device_map="npu")
prompt = tokenizer("The foothills", return_tensors="pt")
on_device = tuned.generate(**prompt.to("npu"), max_new_tokens=4, do_sample=False)
on_cpu = tuned.cpu().generate(**prompt.to("cpu"), max_new_tokens=4, do_sample=False)
assert on_device.is_npu
assert on_device.tolist() == on_cpu.tolist()
print(losses, tokenizer.decode(on_device[0]))
