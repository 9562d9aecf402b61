"""Linear attention, a token at a time."""

import numpy as np

from records.references.values import Array, Value, wide


def npu_chunk_gated_delta_rule(
    query: Array,
    key: Array,
    value: Array,
    beta: Array,
    initial_state: Array,
    actual_seq_lengths: Array,
    scale: float,
    g: Array | None = None,
) -> list[Value]:
    out, states = np.zeros(value.shape), wide(initial_state)
    decay = np.broadcast_to(np.exp(wide(g)), beta.shape)
    sequences = np.repeat(np.arange(len(states)), actual_seq_lengths)
    for t, head in np.ndindex(beta.shape):
        state, key_head = states[sequences[t], head], head * key.shape[1] // value.shape[1]
        k = wide(key[t, key_head])
        state *= decay[t, head]
        state += wide(beta[t, head]) * np.outer(wide(value[t, head]) - state @ k, k)
        out[t, head] = scale * state @ wide(query[t, key_head])
    return [Value(out, value.dtype.name), Value(states, initial_state.dtype.name)]
