"""What the SmolLM2 examples share: the model and passages to read."""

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

# From the Declaration of Independence of the United States, 1776. Public domain.
DECLARATION = """\
When in the Course of human events, it becomes necessary for one people to dissolve the political \
bands which have connected them with another, and to assume among the powers of the earth, the \
separate and equal station to which the Laws of Nature and of Nature's God entitle them, a decent \
respect to the opinions of mankind requires that they should declare the causes which impel them \
to the separation. We hold these truths to be self-evident, that all men are created equal, that \
they are endowed by their Creator with certain unalienable Rights, that among these are Life, \
Liberty and the pursuit of Happiness. That to secure these rights, Governments are instituted \
among Men, deriving their just powers from the consent of the governed, That whenever any Form of \
Government becomes destructive of these ends, it is the Right of the People to alter or to abolish \
it, and to institute new Government, laying its foundation on such principles and organizing its \
powers in such form, as to them shall seem most likely to effect their Safety and Happiness."""

# Where each type's scales put a channel's largest value. HiFloat8 is most precise below 16.
TARGETS = {"int8": 127, "hifloat8": 15, "float8_e5m2": 57344, "float8_e4m3fn": 448}


def norms_of(model):
    """The RMSNorms in the order that they run. Each but the first follows a residual add."""
    pairs = [
        (layer.input_layernorm, layer.post_attention_layernorm) for layer in model.model.layers
    ]
    return [norm for pair in pairs for norm in pair] + [model.model.norm]


def perplexity(logits, tokens):
    return torch.nn.functional.cross_entropy(logits[0, :-1], tokens[0, 1:]).exp().item()


def load(dtype=torch.bfloat16):
    """The model, and a function from text to its tokens."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype).eval()
    except OSError as failure:
        print(f"{MODEL} could not be downloaded: {failure}", file=sys.stderr)
        sys.exit(MODEL_UNAVAILABLE)
    return model, lambda text: tokenizer(text, return_tensors="pt").input_ids
