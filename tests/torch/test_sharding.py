"""DTensor, on two gloo processes over loopback. Each runs this file as a script."""

import os
import subprocess
import sys

import torch
from support import ROOT, assert_same_bytes, normal, refused, to_torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import foothill
from foothill.npu import npu_calls as npu


def test_two_ranks(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = str(ROOT / "tests/helpers")
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "store"], env=environment)
        for rank in range(2)
    ]
    try:
        assert [each.wait(timeout=300) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()


def tensor(*shape, seed=0):
    return to_torch(normal(shape, seed=seed))


# Each operator, its data's shapes, and the dimensions that may stay sharded. Sizes of 1 leave one
# rank empty, and odd ones are uneven.
GAMMA, ROWS = tensor(6), (1, 5, 4, 6)
CASES = [
    (lambda a, b: foothill.add_rms_norm_quant(a, b, GAMMA, 0.05, 1), [ROWS] * 2, [0, 1, 2]),
    (
        lambda a, b: foothill.add_rms_norm_quant(a, b, tensor(4, 6), 0.1, scales2=GAMMA),
        [ROWS] * 2,
        [0, 1],
    ),
    (lambda a, b: npu.npu_add_rms_norm(a, b, GAMMA), [ROWS] * 2, [0, 1, 2]),
    (lambda a: npu.npu_rms_norm(a, GAMMA), [ROWS], [0, 1, 2]),
    (lambda a: npu.npu_quantize(a, tensor(5), None, torch.int8), [ROWS], [0, 2, 3]),
    (lambda a: foothill.upsample_nearest3d(a, scales=1.5), [(3, 1, 2, 3, 4)], [0, 1]),
    (lambda a: foothill.upsample_nearest3d(a, 5, layout="NDHWC"), [(1, 2, 3, 4, 3)], [0, 4]),
    (lambda a: foothill.upsample_nearest3d_backward(a, (1, 3, 1, 2, 2)), [(1, 3, 2, 3, 4)], [0, 1]),
    (foothill.exp_segsum, [ROWS], [0, 1, 2]),
    (foothill.exp_segsum_backward, [(1, 3, 5, 5)] * 2, [0, 1]),
    (lambda a: foothill.norm(a, 1), [ROWS], [0, 2, 3]),
    (lambda a: foothill.normf(5, a), [(7,)], []),
    (foothill.hifloat8.encode, [ROWS], [0, 1, 2, 3]),
]


def listed(results):
    return [r for r in results if r is not None] if isinstance(results, tuple) else [results]


def gradients(results, leaves):
    tracked = [each.square().sum() for each in results if each.requires_grad]
    return torch.autograd.grad(sum(tracked), leaves) if tracked else []


def check(mesh, function, whole, placement, stays_sharded):
    leaves = [each.clone().requires_grad_() for each in whole]
    if isinstance(placement, Partial):
        parts = [DTensor.from_local(each / 2, mesh, [placement]) for each in whole]
    else:
        parts = [distribute_tensor(each, mesh, [placement]) for each in whole]
    with CommDebugMode() as communication:
        function(*parts)
    assert (communication.get_total_counts() == 0) == stays_sharded
    actual, expected = (
        listed(function(*(p.requires_grad_() for p in parts))),
        listed(function(*leaves)),
    )
    assert all(
        r.placements[0].is_shard() == (stays_sharded and placement.is_shard()) for r in actual
    )
    assert_same_bytes([each.full_tensor() for each in actual], expected)
    actual_grads = gradients([each.full_tensor() for each in actual], parts)
    for one, other in zip(actual_grads, gradients(expected, leaves), strict=True):
        torch.testing.assert_close(one.full_tensor(), other)


def check_parameters(mesh):
    """A sharded weight is gathered, and its gradient sums over every rank's rows."""
    x, gamma = tensor(5, 6), GAMMA.clone().requires_grad_()
    expected = gradients(npu.npu_rms_norm(x, gamma)[:1], gamma)[0]
    for weight in (distribute_tensor(gamma, mesh, [Shard(0)]), gamma):
        y, _ = npu.npu_rms_norm(distribute_tensor(x, mesh, [Shard(0)]), weight)
        (grad,) = gradients([y.full_tensor()], weight)
        torch.testing.assert_close(
            grad.full_tensor() if isinstance(grad, DTensor) else grad, expected
        )


def check_a_sequence_parallel_layer(mesh):
    """A sharded residual meets a row-parallel layer's partial output, eagerly and compiled."""
    module, x1, x2 = foothill.torch.AddRmsNormQuant(6), tensor(4, 6), tensor(4, 6, seed=1)
    parts = distribute_tensor(x1, mesh, [Shard(0)]), DTensor.from_local(x2 / 2, mesh, [Partial()])
    for function in (module, torch.compile(module, fullgraph=True, backend="aot_eager")):
        results = function(*parts)
        assert [each.placements for each in results] == [(Shard(0),)] * 2
        assert_same_bytes([each.full_tensor() for each in results], module(x1, x2))


def check_products(mesh):
    """Every rank gives the verdict for the whole tensor, even one with an empty shard."""
    volume = distribute_tensor(tensor(1, 1, 2, 2, 2), mesh, [Shard(0)])
    with foothill.product("a2"):
        assert foothill.upsample_nearest3d(volume, 3).shape == (1, 1, 3, 3, 3)
    compiled = torch.compile(foothill.upsample_nearest3d, fullgraph=True, backend="aot_eager")
    for function in (foothill.upsample_nearest3d, compiled):
        with foothill.product("200i"), refused("200i"):
            function(volume, 3)


def check_a_flattened_sequence_shard(mesh):
    whole = tensor(3, 4, 6)
    rows = distribute_tensor(whole, mesh, [Shard(1)]).view(12, 6)
    for function in (foothill.exp_segsum, foothill.norm):
        with CommDebugMode() as communication:
            result = function(rows)
        assert communication.get_total_counts() == 0
        assert_same_bytes(result.full_tensor(), function(whole.view(12, 6)))


def main(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    for function, shapes, free in CASES:
        whole = [tensor(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        check(mesh, function, whole, Replicate(), True)
        check(mesh, function, whole, Partial(), False)
        for dim in range(whole[0].ndim):
            check(mesh, function, whole, Shard(dim), dim in free)
    check_parameters(mesh)
    check_a_sequence_parallel_layer(mesh)
    check_products(mesh)
    check_a_flattened_sequence_shard(mesh)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
