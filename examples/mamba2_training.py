"""Trains transformers' Mamba-2 with and without foothill's segment sum. Pass --small to hurry."""

import copy
import sys
from unittest import mock

import smollm2
import torch
import training
from transformers import Mamba2Config, Mamba2ForCausalLM
from transformers.models.mamba2 import modeling_mamba2

import foothill


class PendingSegmentSum:
    """The chunk scan calls torch.exp(segment_sum(x)). This makes the pair one foothill call."""

    def __init__(self, x):
        self.x = x

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return foothill.exp_segsum(args[0].x) if function is torch.exp else NotImplemented


def loss_of(model, tokens):
    return model(tokens, labels=tokens, use_cache=False).loss


def loss_with_foothill(model, tokens):
    with mock.patch.object(modeling_mamba2, "segment_sum", PendingSegmentSum):
        return loss_of(model, tokens)


def main(small):
    torch.manual_seed(0)
    # At full size, two layers of Mamba-2 130M on 2,048 bytes of text.
    width, chunk, length = (64, 32, 100) if small else (768, 256, 2048)
    config = Mamba2Config(
        vocab_size=256,
        hidden_size=width,
        num_heads=width // 32,
        head_dim=64,
        n_groups=1,
        chunk_size=chunk,
        num_hidden_layers=2,
    )
    model, text = Mamba2ForCausalLM(config), torch.tensor(list(smollm2.GETTYSBURG.encode() * 4))

    def next_batch():
        return text[None, torch.randint(len(text) - length, ()) :][:, :length]

    patched = training.Trainer(copy.deepcopy(model), loss_with_foothill)
    return training.compare(training.Trainer(model, loss_of), patched, next_batch)


if __name__ == "__main__":
    sys.exit(main("--small" in sys.argv))
