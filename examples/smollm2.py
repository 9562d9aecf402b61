"""What the SmolLM2 examples share: the model and a passage to read."""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_UNAVAILABLE = 77  # the exit status

# Abraham Lincoln's address at Gettysburg, 1863. Public domain.
GETTYSBURG = """\
Four score and seven years ago our fathers brought forth on this continent, a new nation, \
conceived in Liberty, and dedicated to the proposition that all men are created equal. Now we are \
engaged in a great civil war, testing whether that nation, or any nation so conceived and so \
dedicated, can long endure. We are met on a great battle-field of that war. We have come to \
dedicate a portion of that field, as a final resting place for those who here gave their lives \
that that nation might live. It is altogether fitting and proper that we should do this. But, in a \
larger sense, we can not dedicate, we can not consecrate, we can not hallow this ground. The brave \
men, living and dead, who struggled here, have consecrated it, far above our poor power to add or \
detract. The world will little note, nor long remember what we say here, but it can never forget \
what they did here."""


def load(dtype=torch.bfloat16):
    """The model, and a function from text to its tokens."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype).eval()
    except OSError as failure:
        print(f"{MODEL} could not be downloaded: {failure}", file=sys.stderr)
        sys.exit(MODEL_UNAVAILABLE)
    return model, lambda text: tokenizer(text, return_tensors="pt").input_ids
