"""The dispatcher's path: custom operators, tracing, compilation and tensor subclasses."""

import enum

import numpy as np
import pytest
import torch
from samples import SAMPLES
from support import assert_same_bytes, compiled, normal, refused, run_python, thorough, to_torch
from torch.fx.experimental.proxy_tensor import make_fx

import foothill


def leaf(*shape, dtype=torch.float32):
    return to_torch(normal(shape, seed=len(shape))).to(dtype).requires_grad_()


@pytest.mark.parametrize("imports", ["foothill, torch", *thorough(["torch, foothill"], [])])
def test_compiling_is_the_first_use(imports):
    source = f"""
        import {imports}
        x = torch.zeros(3, requires_grad=True)
        torch.compile(foothill.exp_segsum, fullgraph=True, backend="aot_eager")(x).sum().backward()
        print(x.grad.tolist())
    """
    assert run_python(source) == "[0.0, 2.0, 2.0]"


def test_a_compiled_graph_obeys_the_product_and_writes_out():
    def function(x, out):
        return foothill.add_rms_norm_quant(x, x + 1, x[0] * 2, 0.1, out=(out, None, x))

    fast = compiled(function, fullgraph=True)
    pairs = [(to_torch(normal((3, 8))), torch.zeros(3, 8, dtype=torch.uint8)) for _ in range(2)]
    function(*pairs[0])
    fast(*pairs[1])
    assert_same_bytes(*pairs)
    with foothill.product("a2"), refused("product a2"):
        fast(*pairs[1])


def test_numpy_inside_a_compiled_function():
    x = normal(4)
    assert_same_bytes(
        torch.compile(foothill.exp_segsum, backend="eager")(x), foothill.exp_segsum(x)
    )


class Subclass(torch.Tensor):
    pass


def test_numpy_arguments_beside_a_tracked_tensor():
    sample = SAMPLES["add_rms_norm_quant hifloat8"]
    mixed = sample.map(lambda array: to_torch(array).requires_grad_(), ["x1"])
    assert_same_bytes(mixed(), sample())
    volume = leaf(1, 1, 2, 2, 2)
    assert foothill.upsample_nearest3d(volume, np.array([2, 3, 4])).shape == (1, 1, 2, 3, 4)
    assert foothill.normf(np.int64(2), leaf(3)).requires_grad


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "transform",
    [
        lambda function, x: torch.vmap(function),
        lambda function, x: torch.jit.trace(function, x),
        lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
        lambda function, x: torch.func.functionalize(function),
    ],
)
def test_other_tracers_see_the_call(transform):
    def function(x):
        return foothill.exp_segsum(x)

    x = to_torch(normal((3, 5)))
    function(x)
    assert_same_bytes(transform(function, x + 1)(x), function(x))


def test_export():
    module, x = foothill.torch.UpsampleNearest3d(scale_factor=2), leaf(2, 2, 3, 3, 3).detach()
    exported = torch.export.export(module, (x,), dynamic_shapes=[{4: torch.export.Dim.DYNAMIC}])
    wider = leaf(2, 2, 3, 3, 5).detach()
    assert_same_bytes(exported.module()(wider), module(wider))


def test_forward_mode_is_refused_on_every_path():
    x = torch.tensor([3.0, 4.0])
    for function in (
        compiled(torch.func.jacfwd(foothill.norm)),
        torch.func.jacfwd(lambda x: torch.ops.foothill.exp_segsum(x, True)),
    ):
        with refused("forward-mode"):
            function(x)


def test_meta_beside_real_tensors_is_refused():
    x = torch.ones(3, 3)
    with refused("cpu", "meta"):
        foothill.exp_segsum_backward(x, x.to("meta"))
    with refused("cpu", "meta"):
        foothill.add_rms_norm_quant(x, x, x.to("meta"), 1)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda x, y: foothill.add_rms_norm_quant(x, x, x, 1, div_mode="no"), "div_mode"),
        (lambda x, y: foothill.add_rms_norm_quant(x, x, x, "0.1"), "scales1"),
        (
            lambda x, y: foothill.add_rms_norm_quant(x, x, x, 1, scales2=1, out=(y, y, None)),
            "overlaps",
        ),
        (
            lambda x, y: foothill.add_rms_norm_quant(
                x, x, x, 1, out=(y, None, torch.zeros(1).expand(4))
            ),
            "overlaps",
        ),
        (lambda x, y: foothill.norm(x, 0.5), "axis"),
        (lambda x, y: foothill.normf(2.7, x), "n is"),
    ],
)
@pytest.mark.slow
def test_the_dispatchers_path_refuses_the_same(call, word):
    x, y = torch.ones(4), torch.zeros(4, dtype=torch.int8)
    for function, source in [(compiled(call), x), (call, x.as_subclass(Subclass))]:
        with refused(word):
            function(source, y)
    assert not y.any()


def test_a_new_scale_needs_no_new_graph():
    def function(x, scale):
        return foothill.add_rms_norm_quant(x, x, x[0], scale)

    fast, x = compiled(function, fullgraph=True, dynamic=True), leaf(3, 8).detach()
    for scale in [*np.linspace(0.01, 0.1, 12).tolist(), np.float64(0.3)]:
        assert_same_bytes(fast(x, scale), function(x, scale))


def test_attributes_in_tensors_and_a_weight_beside_out():
    assert foothill.upsample_nearest3d(leaf(1, 1, 2, 2, 2), torch.tensor([3, 3, 3])).numel() == 27
    assert foothill.normf([], leaf(3)).shape == (0,)
    x = torch.ones(4)
    foothill.add_rms_norm_quant(x, x, leaf(4), 0.1, out=(None, None, x))
    assert x.tolist() == [2] * 4


def test_the_fake_kernel_is_the_rule():
    x = torch.ones(2, 8, device="meta")
    with refused("gamma has shape (4,)"):
        torch.ops.foothill.rms_norm(x, x[0, :4], 1e-6, True)


def quantise_into(x, gamma, y1, y2, residual):
    return foothill.add_rms_norm_quant(x, x, gamma, 0.1, scales2=0.2, out=(y1, y2, residual))


@pytest.mark.parametrize("backend", ["inductor", "eager"])
def test_a_warm_graph_refuses_outputs_that_have_come_to_overlap(backend):
    fast, x = compiled(quantise_into, backend, fullgraph=True), leaf(8).detach()
    codes, gamma = torch.zeros(16, dtype=torch.int8), torch.ones(8)
    results = fast(x, gamma, codes[:8].clone(), codes[:8].clone(), torch.zeros(8))
    assert_same_bytes(results, quantise_into(x, gamma, None, None, None))
    with refused("out's y2 overlaps out's y1"):
        fast(x, gamma, codes[:8].detach(), codes[4:12].detach(), torch.zeros(8))
    with refused("out's x overlaps gamma"):
        fast(x, gamma, codes[:8].clone(), codes[:8].clone(), gamma.detach())
    assert (gamma == 1).all()
    assert not codes.any()


def test_a_graph_s_own_copies_are_not_taken_for_overlaps():
    def function(x):
        y1 = torch.zeros(3, 8, dtype=torch.int8)
        return quantise_into(x, x[0], y1, y1.clone(), x.clone())

    x = leaf(3, 8).detach()
    assert_same_bytes(compiled(function, "inductor", fullgraph=True)(x), function(x))


def test_a_parameter_is_not_overwritten():
    gamma = torch.nn.Parameter(torch.ones(8))
    with refused("out's x overlaps gamma"):
        quantise_into(torch.ones(8), gamma, None, None, gamma.detach())
    assert (gamma == 1).all()


def test_an_exported_program_loads_in_a_new_process(tmp_path):
    module, x = foothill.torch.UpsampleNearest3d(scale_factor=2), torch.ones(1, 1, 1, 1, 2)
    torch.export.save(torch.export.export(module, (x,)), path := tmp_path / "model.pt2")
    source = f"""
        import torch, foothill.torch
        print(torch.export.load("{path}").module()(torch.ones(1, 1, 1, 1, 2)).sum().item())
    """
    assert run_python(source) == "16.0"


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_autocast(wrap, mode):
    linear, fused, x = torch.nn.Linear(8, 8), foothill.torch.AddRmsNormQuant(8), leaf(3, 8).detach()

    def function(x):
        hidden = linear(x)
        return hidden, foothill.norm(hidden), foothill.normf(5, hidden[0]), *fused(hidden, x)

    with torch.autocast("cpu", torch.bfloat16), mode():
        hidden, *results = wrap(function)(x)
    wide = hidden.float()
    assert hidden.dtype == torch.bfloat16
    assert_same_bytes(results, [foothill.norm(wide), foothill.normf(5, wide[0]), *fused(wide, x)])
    with refused("a is bfloat16"):
        foothill.norm(hidden)


def test_a_compiled_call_takes_a_member_of_an_enumeration_as_an_integer():
    length = enum.IntEnum("Length", {"TWO": 2}).TWO
    compiled = torch.compile(lambda n, a: foothill.normf(n, a), backend="eager")
    assert compiled(length, torch.tensor([3.0, 4, 12])) == 5
