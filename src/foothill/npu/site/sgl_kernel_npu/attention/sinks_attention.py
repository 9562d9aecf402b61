"""Attention with sinks. It can be imported, but not used."""

from .._steps import not_provided

_PURPOSE = "a model with attention sinks"

attention_sinks_prefill_triton = not_provided("attention_sinks_prefill_triton", _PURPOSE)
attention_sinks_triton = not_provided("attention_sinks_triton", _PURPOSE)
