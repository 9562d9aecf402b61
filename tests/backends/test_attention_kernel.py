"""The CPU's attention kernel, against the formula in float64."""

import ml_dtypes
import numpy as np
import pytest
from support import LAYOUTS, assert_same_bytes, laid_out, normal

import foothill
from foothill.backends import cpu
from foothill.backends.cpu import settings
from foothill.core import tensor


def launch(sequences, scale, block_table=None, **arrays):
    operands = [arrays.get(name) for name in cpu.ATTENTION_OPERANDS] + [block_table]
    views = [None if array is None else tensor.read("operand", array) for array in operands]
    *specs, table = [view and view.spec for view in views]
    cpu.attention(specs, table, sequences, scale).run(*[v.address if v else 0 for v in views])


def formula(query, key, value, grad_out, scale, lowest, highest, bias=0):
    q, k, v, grad = (array.astype("f8") for array in (query, key, value, grad_out))
    group = q.shape[1] // k.shape[1]
    k, v = k.repeat(group, 1), v.repeat(group, 1)
    distance = np.arange(k.shape[2]) - np.arange(q.shape[2])[:, None]
    is_seen = (lowest <= distance) & (distance <= highest)
    scores = np.where(is_seen, scale * q @ k.swapaxes(2, 3) + bias, -np.inf)
    maximum = np.nan_to_num(scores.max(-1, keepdims=True), neginf=0)
    total = np.exp(scores - maximum).sum(-1, keepdims=True)
    weights = np.exp(scores - maximum) / np.maximum(total, 1)
    out = weights @ v
    grad_scores = weights * (grad @ v.swapaxes(2, 3) - (grad * out).sum(-1, keepdims=True))

    def by_key_head(array):
        return array.reshape(len(array), -1, group, *array.shape[2:]).sum(2)

    return {
        **{"out": out, "maximum": maximum, "total": total, "grad_query": scale * grad_scores @ k},
        "grad_key": by_key_head(scale * grad_scores.swapaxes(2, 3) @ q),
        "grad_value": by_key_head(weights.swapaxes(2, 3) @ grad),
    }


def computed(inputs, expected, scale, window, layout="before a fence"):
    """Both passes. Results are float32, so that no rounding hides an error."""
    (batch, _, queries, _), keys = inputs["query"].shape, inputs["key"].shape[2]
    sequences = [(b, 0, queries, 0, keys, *window) for b in range(batch)]
    results = {name: LAYOUTS[layout](x.shape, np.dtype("f4")) for name, x in expected.items()}
    arrays = {name: laid_out(array, layout) for name, array in inputs.items()} | results
    launch(sequences, scale, **{name: x for name, x in arrays.items() if "grad" not in name})
    launch(sequences, scale, **arrays)
    return results


def assert_close(actual, expected):
    for name, exact in expected.items():
        bound = 4e-6 * max(np.abs(exact).max(), 1)
        np.testing.assert_allclose(actual[name], exact, rtol=0, atol=bound, err_msg=name)


def random_inputs(group, queries, keys, width, value_width, dtype="f4"):
    shapes = {
        "query": (2, 2 * group, queries, width),
        "key": (2, 2, keys, width),
        "value": (2, 2, keys, value_width),
        "grad_out": (2, 2 * group, queries, value_width),
    }
    return {name: normal(shape, dtype, seed) for seed, (name, shape) in enumerate(shapes.items())}


@pytest.mark.parametrize(
    ("sizes", "window"),
    [
        ((1, 1, 1, 1, 1), (-2, 2)),
        ((4, 1, 101, 64, 64, ml_dtypes.bfloat16), (-2, 102)),
        ((2, 4, 53, 20, 37, "f2"), (40, 49)),
        ((3, 45, 45, 17, 5), (-46, 0)),
        ((1, 133, 100, 8, 33), (-134, -33)),  # the first queries see nothing
        ((2, 70, 150, 16, 16), (-9, 60)),
        ((1, 20, 20, 4, 4), (3, 2)),  # nothing is visible
    ],
)
def test_both_passes_stay_within_their_operands(sizes, window, isa):
    inputs = random_inputs(*sizes)
    expected = formula(*inputs.values(), 0.3, *window)
    foothill.set_num_threads(1)
    assert_close(first := computed(inputs, expected, 0.3, window), expected)
    foothill.set_num_threads(3)
    for layout in ("after a fence", "transposed"):
        other = computed(inputs, expected, 0.3, window, layout)
        assert_same_bytes(list(other.values()), list(first.values()))


def test_the_widest_vectors():
    """Under `make test-arm`, this is the test that runs NEON's fused multiply-adds."""
    settings.set_isa([isa for isa in settings.supported_isas() if isa != "avx512"][-1])
    for queries in (2, 50):
        inputs = random_inputs(3, queries, 70, 24, 19)
        expected = formula(*inputs.values(), 0.3, -51, 20)
        assert_close(computed(inputs, expected, 0.3, (-51, 20)), expected)


@pytest.mark.parametrize("queries", [1, 40])
def test_sums_that_would_overflow_on_the_way(queries, isa):
    inputs = random_inputs(1, queries, 60, 8, 8)
    inputs["value"] = np.float32(3e38) - np.abs(inputs["value"]) * np.float32(5e37)
    inputs["query"] *= np.float32(0.01)
    inputs["key"] *= np.float32(0.01)
    inputs["grad_out"] = np.abs(inputs["grad_out"]) * np.float32(20)
    expected = formula(*inputs.values(), 1, -99, 99)
    actual = computed(inputs, expected, 1, (-99, 99))
    for name, exact in expected.items():  # the gradients are differences of much larger terms
        np.testing.assert_allclose(actual[name], exact, atol=1e-4 * np.abs(exact).max())


@pytest.mark.parametrize("index_type", ["i4", "i8"])
@pytest.mark.parametrize("queries", [1, 30])
def test_a_paged_cache_with_ropes_is_read_only_where_it_is_needed(queries, index_type, isa):
    inputs, window = random_inputs(2, queries, 70, 24, 9), (21, 40)
    expected = formula(*inputs.values(), 0.2, *window)["out"]
    table = np.random.default_rng(0).permutation(20).reshape(2, 10).astype(index_type)

    def in_blocks(array):
        cache = np.empty((20, 2, 7, array.shape[3]), "f4")
        cache[table] = array.reshape(2, 2, 10, 7, -1).swapaxes(1, 2)
        cache[table[:, :3]] = np.nan
        return cache

    query, key, out = inputs["query"], in_blocks(inputs["key"]), np.zeros(expected.shape, "f4")
    arrays = {"query": query[..., :19], "query_rope": query[..., 19:], "out": out}
    arrays |= {"key": key[..., :19], "key_rope": key[..., 19:], "value": in_blocks(inputs["value"])}
    sequences = [(b, 0, queries, 0, 70, *window) for b in range(2)]
    table[:, :3], needed, table[1, 3] = -1, table[1, 3], 20
    with pytest.raises(foothill.AclError, match="out of range"):
        launch(sequences, 0.2, table, **arrays)
    assert not out.any()
    table[1, 3] = needed
    launch(sequences, 0.2, table, **arrays)
    assert_close({"out": out}, {"out": expected})


@pytest.mark.parametrize("layout", ["before a fence", "after a fence", "transposed"])
@pytest.mark.parametrize("queries", [1, 30])
def test_keys_and_values_may_be_int8(queries, layout, isa):
    inputs = random_inputs(2, queries, 70, 37, 19)
    for name in ("key", "value"):
        inputs[name] = np.clip(60 * inputs[name], -128, 127).astype("i1")
    expected = formula(*inputs.values(), 0.004, -99, 99)["out"]
    arrays = {name: laid_out(inputs[name], layout) for name in ("query", "key", "value")}
    out = np.zeros(expected.shape, "f4")
    launch([(b, 0, queries, 0, 70, -99, 99) for b in range(2)], 0.004, out=out, **arrays)
    assert_close({"out": out}, {"out": expected})


def with_bias(inputs, bias, window, layout="before a fence"):
    (batch, heads, queries, _), (*_, keys, width) = inputs["query"].shape, inputs["value"].shape
    arrays = {name: laid_out(inputs[name], layout) for name in ("query", "key", "value")}
    arrays["bias"] = np.broadcast_to(laid_out(bias, layout), (batch, heads, queries, keys))
    out = LAYOUTS[layout]((batch, heads, queries, width), np.dtype("f4"))
    launch([(b, 0, queries, 0, keys, *window) for b in range(batch)], 0.3, out=out, **arrays)
    return {"out": out}


@pytest.mark.parametrize("layout", ["before a fence", "after a fence", "transposed"])
@pytest.mark.parametrize(
    ("queries", "keys", "window"), [(1, 1, (-9, 9)), (1, 101, (7, 99)), (50, 70, (-20, 30))]
)
def test_a_bias_is_added_after_the_scale(queries, keys, window, layout, isa):
    inputs, bias = random_inputs(3, queries, keys, 20, 9), normal((2, 6, queries, keys), "f2", 9)
    bias[bias < -1] = -np.inf
    expected = formula(*inputs.values(), 0.3, *window, bias)["out"]
    assert_close(with_bias(inputs, bias, window, layout), {"out": expected})


@pytest.mark.parametrize("queries", [2, 50])
def test_what_the_bias_hides_may_hold_nan(queries, isa):
    """Whole tiles of keys are hidden, and parts of others. The first query sees nothing."""
    inputs, bias = random_inputs(3, queries, 256, 16, 16), np.zeros((1, 1, queries, 256), "f2")
    unused = np.r_[0:50, 60, 96:150, 170:256]
    bias[..., unused] = bias[:, :, 0] = -np.inf
    expected = formula(*inputs.values(), 0.3, -999, 999, bias)["out"]
    inputs["key"][:, :, unused] = inputs["value"][:, :, unused] = inputs["query"][:, :, 0] = np.nan
    assert_close(actual := with_bias(inputs, bias, (-999, 999)), {"out": expected})
    assert not actual["out"][:, :, 0].any()
    bias[..., 1, 200] = np.nan
    assert np.isnan(with_bias(inputs, bias, (-999, 999))["out"][:, :, 1]).all()
